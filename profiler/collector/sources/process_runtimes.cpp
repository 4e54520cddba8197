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
  // With `prefers_copy`, words of a stack that has been copied are those of the copy.
  explicit OtherMemory(stacks::StackMemory& memory, bool prefers_copy = false)
      : Memory(false), memory_(memory), prefers_copy_(prefers_copy) {}

 private:
  const char* fetch(uintptr_t address, size_t size) override {
    if (prefers_copy_ && size == sizeof word_ && memory_.load(address, word_))
      return reinterpret_cast<const char*>(&word_);
    bytes_.resize(std::max({bytes_.size(), size, size_t{1}}));
    return memory_.read(address, bytes_.data(), size) ? bytes_.data() : nullptr;
  }

  stacks::StackMemory& memory_;
  const bool prefers_copy_;
  uintptr_t word_ = 0;
  std::vector<char> bytes_;
};

bool unwinds_own_code(uint8_t language) {
  return runtimes::language_of(language)->source == runtimes::Language::kInUnwoundCode;
}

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

ProcessRuntimes::ProcessRuntimes(CodeMap& code, const std::string& process_name, Notes& notes, bool is_on)
    : code_(code), process_name_(process_name), notes_(notes), is_on_(is_on) {
  if (is_on) code.unwind_generated = std::bind_front(&ProcessRuntimes::leave_generated_code, this);
}

const runtimes::Recognition& ProcessRuntimes::runtime_in(uint16_t module, runtimes::Memory& memory) {
  static constexpr runtimes::Recognition kNothing;
  if (const auto known = by_module_.find(module); known != by_module_.end()) return known->second;
  const PlacedModule* placed = code_.module(module);
  if (placed == nullptr || placed->module->elf() == nullptr || placed->module->is_plain_code)
    return by_module_[module];
  // A process that has ended, or may not be read, says nothing about its runtime. Nor does a part of the file
  // that is mapped once more, as V8 does with its built-in code.
  const char* header = memory.view(placed->start, SELFMAG);
  if (header == nullptr) return kNothing;
  if (std::memcmp(header, ELFMAG, SELFMAG) != 0) return by_module_[module];
  Host host(*placed, *this);
  const runtimes::Recognition found = runtimes::recognise(host, memory);
  placed->module->is_plain_code = found.language == 0;
  if (found.language != 0 && found.runtime == nullptr)
    note_unknown_runtime(notes_, found.language, found.version, process_name_);
  if (found.runtime != nullptr && unwinds_own_code(found.language)) with_code_.push_back(found.runtime);
  return by_module_[module] = found;
}

std::optional<bool> ProcessRuntimes::leave_generated_code(cpu::Registers& frame, stacks::StackMemory& memory,
                                                          std::vector<StackFrame>& frames) {
  OtherMemory other(memory, true);
  if (with_code_.empty()) {
    for (const uint16_t module : code_.take_all_modules()) runtime_in(module, other);
  }
  for (runtimes::Runtime* runtime : with_code_) {
    if (!runtime->has_code_at(frame.ip(), other)) continue;
    runtimes::Position position{cpu::FrameState::of(frame), frame.interrupted};
    const auto keep = [&](const StackFrame& shown) {
      frames.push_back(shown);
      return true;
    };
    if (!runtime->leave_code(position, other, keep)) return false;
    frame = cpu::Registers::of_frame(position.frame.ip, position.frame.sp, position.frame.fp, false);
    return true;
  }
  return std::nullopt;
}

std::optional<uint32_t> ProcessRuntimes::add(const runtimes::Function& function) {
  buffer::FunctionRow::Bytes row;
  return rows_.intern(std::string(buffer::FunctionRow::pack(language_, function, row)));
}

std::string_view ProcessRuntimes::add_frames(pid_t own_tid, uintptr_t& hint, stacks::StackMemory& memory,
                                             WalkedStack& stack, Moment moment) {
  static runtimes::Workspace room;
  stack.scripts.clear();
  stack.lacks_scripts = stack.has_scripts_in_frames = false;
  if (!is_on_) return {};
  if (rows_.size() > kMostRememberedFunctions) {
    rows_ = {};
    ++epoch_;
  }
  OtherMemory live(memory);
  OtherMemory copied(memory, true);
  const runtimes::Thread thread{0, own_tid, stack.frames, stack.end == stacks::WalkEnd::kRoot, hint, true};
  std::vector<uint16_t> modules;
  for (const StackFrame& native : stack.frames) {
    if (std::ranges::count(modules, native.module) == 0) modules.push_back(native.module);
  }
  // A walk that has failed in generated code has not come to its runtime.
  for (const auto& [module, found] : by_module_) {
    if (!thread.reached_root && found.runtime != nullptr && unwinds_own_code(found.language) &&
        std::ranges::count(modules, module) == 0)
      modules.push_back(module);
  }
  for (const uint16_t module : modules) {
    const auto [runtime, version, language] = runtime_in(module, live);
    if (runtime == nullptr) continue;
    stack.has_scripts_in_frames = runtimes::language_of(language)->source != runtimes::Language::kInOwnStack;
    OtherMemory& other = stack.has_scripts_in_frames ? copied : live;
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
