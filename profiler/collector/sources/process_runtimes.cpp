#include "profiler/collector/sources/process_runtimes.h"

#include "profiler/collector/sources/script_frames.h"
#include "profiler/runtimes/languages.h"
#include "profiler/symbols/elf/dynamic_symbols.h"

namespace gyre::collector {
namespace {

// A program that makes functions without end has them forgotten at this many.
constexpr uint32_t kMostRememberedFunctions = 10'000;

class OtherMemory final : public runtimes::Memory {
 public:
  explicit OtherMemory(stacks::StackMemory& memory) : Memory(false), memory_(memory) {}

 private:
  const char* fetch(uintptr_t address, size_t size) override {
    bytes_.resize(std::max({bytes_.size(), size, size_t{1}}));
    return memory_.read(address, bytes_.data(), size) ? bytes_.data() : nullptr;
  }

  stacks::StackMemory& memory_;
  std::vector<char> bytes_;
};

}  // namespace

class ProcessRuntimes::Host final : public runtimes::Host {
 public:
  Host(const PlacedModule& placed, ProcessRuntimes& owner)
      : elf_(*placed.module->elf()), symbols_(elf_), start_(placed.start), owner_(owner) {}

  runtimes::Range module() const override { return {start_, in_process(elf_.end_address())}; }

  std::optional<runtimes::Range> find(const char* name) const override {
    const auto symbol = symbols_.find(name);
    if (!symbol) return std::nullopt;
    return runtimes::Range{in_process(symbol->st_value), in_process(symbol->st_value + symbol->st_size)};
  }

  void* allocate(size_t size) override {
    return owner_.allocations_.emplace_back(std::calloc(1, size), std::free).get();
  }

 private:
  uintptr_t in_process(uint64_t address) const { return start_ + address - elf_.first_address(); }

  const symbols::ElfFile& elf_;
  const symbols::DynamicSymbols symbols_;
  const uintptr_t start_;
  ProcessRuntimes& owner_;
};

const runtimes::Recognition& ProcessRuntimes::runtime_in(uint16_t module, runtimes::Memory& memory) {
  static constexpr runtimes::Recognition kNothing;
  if (const auto known = by_module_.find(module); known != by_module_.end()) return known->second;
  const PlacedModule* placed = code_.module(module);
  if (placed == nullptr || placed->module->elf() == nullptr) return by_module_[module];
  Host host(*placed, *this);
  const runtimes::Recognition found = runtimes::recognise(host, memory);
  if (found.language != 0 && found.runtime == nullptr) {
    // A process that has ended, or may not be read, says nothing about its runtime's version.
    if (memory.view(placed->start, 1) == nullptr) return kNothing;
    note_unknown_runtime(notes_, found.language, found.version, process_name_);
  }
  return by_module_[module] = found;
}

std::optional<uint32_t> ProcessRuntimes::add(const runtimes::Function& function) {
  buffer::FunctionRow::Bytes row;
  return rows_.intern(std::string(buffer::FunctionRow::pack(language_, function, row)));
}

std::string_view ProcessRuntimes::add_frames(pid_t own_tid, uintptr_t& hint, stacks::StackMemory& memory,
                                             WalkedStack& stack, Moment moment) {
  static runtimes::Workspace room;
  stack.scripts.clear();
  stack.lacks_scripts = false;
  if (!is_on_) return {};
  if (rows_.size() > kMostRememberedFunctions) {
    rows_ = {};
    ++epoch_;
  }
  OtherMemory other(memory);
  const runtimes::Thread thread{0, own_tid, stack.frames, stack.end == stacks::WalkEnd::kRoot, hint, true};
  std::vector<uint16_t> tried;
  for (const StackFrame& native : stack.frames) {
    if (std::ranges::count(tried, native.module) > 0) continue;
    tried.push_back(native.module);
    const auto [runtime, version, language] = runtime_in(native.module, other);
    if (runtime == nullptr) continue;
    language_ = language;
    const runtimes::Walk walk = runtime->walk(thread, other, *this, room);
    if (moment == Moment::kLater && walk.is_partial) {
      stack.lacks_scripts = true;
      return walk.thread_name;
    }
    for (const runtimes::Frame& frame : walk.frames) {
      const uintptr_t sp =
          frame.native < stack.frames.size() ? stack.frames[frame.native].sp : UINTPTR_MAX - 1;
      stack.scripts.push_back({sp, rows_[frame.function], frame.line});
    }
    stack.lacks_scripts = walk.is_lost || walk.is_cut;
    // A stack gets the frames of one runtime, the first that has any.
    if (!walk.frames.empty() || walk.is_lost) return walk.thread_name;
  }
  return {};
}

std::optional<ProcessRuntimes::Wait> ProcessRuntimes::explain_wait(pid_t tid,
                                                                   const runtimes::Sleeper& sleeper) const {
  for (const auto& [module, found] : by_module_) {
    const PlacedModule* placed = found.runtime != nullptr ? code_.module(module) : nullptr;
    if (placed == nullptr) continue;
    auto memory = stacks::StackMemory::of_thread(tid);
    OtherMemory other(memory);
    char text[runtimes::Function::kMaxName];
    const runtimes::Wait wait = found.runtime->explain_wait(sleeper, other, text);
    if (wait.kind == runtimes::Wait::kUnknown) continue;
    return Wait{found.runtime, wait.kind, wait.object,
                wait.object - placed->start < placed->module->identity().size,
                std::string(wait.joined_thread)};
  }
  return std::nullopt;
}

std::optional<runtimes::LockOwner> ProcessRuntimes::Wait::read_owner(pid_t tid) const {
  auto memory = stacks::StackMemory::of_thread(tid);
  OtherMemory other(memory);
  return runtime->owner_of(object, other);
}

}  // namespace gyre::collector
