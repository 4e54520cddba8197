#pragma once

#include "profiler/runtimes/common/frame_cache.h"
#include "profiler/runtimes/common/function_text.h"
#include "profiler/runtimes/hotspot/code_cache.h"

namespace gyre::runtimes::hotspot {

// The indices of Language::tiers.
enum Tier : uint8_t { kInterpreted, kC1, kC2, kInlined, kNative, kStub };

constexpr std::string_view kFileOfStubs = "<jvm>";

// What a method at some place, or a stub, has to do with waiting.
enum class Role : uint8_t { kNone, kOfJdk, kEntersMonitor, kParks, kAwaits };

// One frame of Java's.
struct Place {
  uint32_t function;
  uint32_t line;
  Role role;
  uint32_t callers_scope;  // in a compiled method, where the scope is that this one is inlined in; or 0
};

// Names the methods of one walk. All that it reads may be garbage.
class MethodReader {
 public:
  MethodReader(const Layout& layout, FrameCache& cache, Memory& memory, Names& names, Workspace& room,
               uintptr_t collections)
      : layout_(layout),
        cache_(cache),
        memory_(memory),
        names_(names),
        room_(room),
        epoch_(names.epoch()),
        collections_(collections) {}

  // `bytecode` is an address, and is the last that the interpreter has stored unless `is_current`.
  std::optional<Place> interpreted(uintptr_t method, uintptr_t bytecode, bool is_current);
  // The innermost method at `address`. It is the next place that HotSpot has noted, if this one is no call.
  std::optional<Place> compiled(const Blob& blob, uintptr_t address);
  std::optional<Place> scope(const Blob& blob, uint32_t offset);
  std::optional<Place> stub(const Blob& blob);

 private:
  template <class Read>
  std::optional<Place> remembered(uint64_t key, Read read);
  std::optional<Place> read_method(uintptr_t method, int64_t index, Tier tier);
  bool add_symbol(uintptr_t symbol, FunctionText& text);
  std::pair<uint32_t, uint32_t> lines_of(uintptr_t const_method, int64_t index);
  uint32_t scope_at(const Blob& blob, uintptr_t address);
  uint32_t take_number(uintptr_t& address);

  const Layout& layout_;
  FrameCache& cache_;
  Memory& memory_;
  Names& names_;
  Workspace& room_;
  const uint64_t epoch_;
  const uintptr_t collections_;
};

}  // namespace gyre::runtimes::hotspot
