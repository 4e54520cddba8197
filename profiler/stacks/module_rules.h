#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <string>

#include "platform/cpu/frame_rule.h"
#include "platform/cpu/instruction_cache.h"
#include "profiler/stacks/go_rules.h"
#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/elf/unwind_table.h"

namespace gyre::stacks {

class CallFrameTable;

// The unwind rules of one executable or library, for all the processes that load it. They come from its file:
// from Go's table, from .eh_frame, from .debug_frame in the file or in its debug file, or else from its
// instructions. Each is read when it is first needed. Addresses are the file's own. For one thread at a time.
class ModuleRules {
 public:
  // What is known of the frames that are at one address.
  struct Site {
    enum Source : uint8_t {
      kTable,         // there is one rule, and it needs no check
      kSignalStub,    // the same, and no call precedes the address
      kCertainCode,   // the first rule has been read off a plain path to a return
      kDoubtfulCode,  // the rules are guesses, and there may be none
    };

    std::vector<cpu::FrameRule> rules;  // the likeliest first
    Source source = kTable;
    bool is_complete = true;  // otherwise `complete_site` can find more rules
    // The address is one to return to, but no call has left it: makecontext or the like has put it at the
    // bottom of a new stack.
    bool is_planted = false;
    std::optional<GoSite> go = {};  // in the place of the rules
  };

  // `elf` and `go_table`, which may be null, must outlive this. `path` and `root` are for finding its debug
  // file: see find_debug_file.
  ModuleRules(const symbols::ElfFile& elf, std::string path, std::string root,
              const symbols::GoTable* go_table = nullptr);
  ~ModuleRules();

  // `ip` is a return address, unless `interrupted`. The result lasts until `trim` is called.
  const Site& site(uint64_t ip, bool interrupted);
  const Site& complete_site(uint64_t ip, bool interrupted);
  // Reads .eh_frame now, and not at the first site.
  void read_table() { eh_frame(); }
  // Forgets the sites if there are very many.
  void trim();

  // Null unless the module has Go code.
  GoRules* go() { return go_ ? &*go_ : nullptr; }

  // Whether a call or a signal can have left `address` on a stack.
  bool may_return_to(uint64_t address);
  const symbols::ElfFile& elf() const { return elf_; }
  std::optional<symbols::AddressRange> function_at(uint64_t address);
  // The return addresses of the module's direct calls of the function at `address`. Empty for a large module.
  const std::vector<uint64_t>& calls_of(uint64_t address);
  // See cpu::least_frame_size. 0 if the function's start is not known.
  uint64_t least_frame_size(uint64_t address);

 private:
  // Reads the file's code through a window. Bytes past the end of a segment are zeros.
  class FileCode final : public AddressSpace {
   public:
    explicit FileCode(const symbols::ElfFile& elf) : elf_(elf) {}
    bool read(uintptr_t address, void* bytes, size_t size) override;
    bool find_module(uintptr_t, LoadedModule&) override { return false; }

   private:
    const symbols::ElfFile& elf_;
    uint64_t start_ = 0;
    symbols::Bytes window_;
  };
  using LazyTable = std::optional<std::unique_ptr<CallFrameTable>>;

  Site find_site(uint64_t ip, bool interrupted);
  std::optional<cpu::FrameRule> from_tables(uint64_t address);
  void read_instructions(Site& site, uint64_t ip, bool interrupted, bool is_thorough);
  const CallFrameTable* eh_frame();
  const CallFrameTable* debug_frame();

  const symbols::ElfFile& elf_;
  const std::string path_;
  const std::string root_;
  std::optional<GoRules> go_;
  LazyTable eh_frame_;
  LazyTable debug_frame_;
  std::optional<symbols::UnwindTable> function_starts_;
  FileCode code_{elf_};
  cpu::InstructionCache instructions_{code_};
  absl::node_hash_map<std::pair<uint64_t, bool>, Site> sites_;
  absl::node_hash_map<uint64_t, std::vector<uint64_t>> calls_;
  absl::flat_hash_map<uint64_t, bool> may_return_to_;
};

}  // namespace gyre::stacks
