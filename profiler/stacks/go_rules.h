#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "platform/cpu/unwind_rule.h"
#include "profiler/symbols/go/go_table.h"

namespace gyre::stacks {

// What Go's table says of the frames that are at one address.
struct GoSite {
  enum Kind : uint8_t {
    kPlain,
    kRoot,
    kForeign,   // the table does not describe its frame
    kInjected,  // a signal handler has made it look as if the interrupted code had called it
    // Those that follow may have moved the stack pointer, mostly to the thread's system stack.
    kSwitch,     // and comes back to its caller
    kDeparture,  // and has parted from the goroutine, which may be running on another thread by now
    kCallToC,
    kCallFromC,  // to the goroutine's stack
  };

  Kind kind = kPlain;
  int32_t size = 0;                            // without the return address
  uint64_t function = 0;                       // where it begins
  std::optional<cpu::UnwindRule> c_call = {};  // for kCallToC
};

// The unwind rules of one module's Go code. Addresses are the file's own.
class GoRules {
 public:
  GoRules(const symbols::ElfFile& elf, const symbols::GoTable& table) : elf_(elf), table_(table) {}

  // Nothing unless `address` is in Go code.
  std::optional<GoSite> site(uint64_t address) const;
  // The function that the direct call before `return_address` calls, or 0.
  uint64_t callee_before(uint64_t return_address) const;
  // A function without a frame leaves its caller out of the chain of frame pointers. This finds an address in
  // that caller, given the chain's next return address, or else an address in the closure that `function` was
  // told to call. 0 unless the function that these point to does call `function`.
  uint64_t skipped_caller(uint64_t function, uint64_t next_return, uint64_t closure);
  // Where `function` returns to, if its caller returns to `next_return`; or 0. Of several calls in that
  // caller it takes the first, since the frame is the same at each.
  uint64_t return_address_between(uint64_t function, uint64_t next_return) const;

 private:
  using Function = std::optional<symbols::GoTable::Function>;

  std::vector<uint64_t> returns_in(const Function& caller, uint64_t function) const;
  uint64_t call_in(const Function& caller, uint64_t function) const;

  const symbols::ElfFile& elf_;
  const symbols::GoTable& table_;
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, uint64_t>, uint64_t> skipped_callers_;
};

}  // namespace gyre::stacks
