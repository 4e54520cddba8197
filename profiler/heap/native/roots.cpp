#include "profiler/heap/native/roots.h"

#include <map>

#include "profiler/heap/native/glibc_leftovers.h"
#include "profiler/symbols/elf/demangle.h"

namespace gyre::heap {
namespace {

// In a stripped module each pointer is a root of its own, until this many in a row make a table.
constexpr int kLongestUnnamedRow = 32;
constexpr uint64_t kWidestTableRow = 256;

std::string variable_name(std::string_view symbol) {
  return symbols::demangle(std::string(symbol.substr(0, symbol.find('@'))));
}

std::string thread_name(const ThreadState* thread) {
  return thread == nullptr ? "an ended thread" : fmt::format("thread {} ({})", thread->tid, thread->name);
}

class RootFinder {
 public:
  RootFinder(const MemoryCopy& memory, const Modules& modules, const Heap& heap)
      : memory_(memory), modules_(modules), heap_(heap), claimed_(heap.territory) {}

  void scan_thread(const ThreadMemory& thread) {
    claimed_.push_back(thread.stack);
    claimed_.push_back(thread.locals);
    scan_locals(thread);
    if (thread.state == nullptr) return;
    scan_stack(*thread.state, thread.stack);
    const std::vector<uint64_t>& registers = thread.state->registers;
    for (size_t i = 0; i < registers.size(); ++i) {
      if (!is_held_by_thread(registers[i])) continue;
      add(RootKind::kRegisters, thread_name(thread.state) + ": registers", "a register", i, registers[i]);
    }
  }

  // Call it after the threads.
  void scan_the_rest(const std::vector<proc::Mapping>& mappings) {
    std::ranges::sort(claimed_, {}, &AddressRange::start);
    uint64_t start = 0;
    const auto scan_until = [&](uint64_t end) {
      for_each_pointer({start, end}, [&](uint64_t address, uint64_t value) {
        if (heap_.blocks.find(address) != kNone) return;  // an allocator's pool may be a global
        if (Module* module = modules_.find(address)) return add_global(*module, address, value);
        add_other(*proc::find_mapping(mappings, address), address, value);
      });
    };
    for (const AddressRange& range : claimed_) {
      scan_until(range.start);
      start = std::max(start, range.end);
    }
    scan_until(UINT64_MAX);
  }

  std::vector<Root> finish() {
    std::ranges::stable_sort(roots_, {}, &Root::kind);
    return std::move(roots_);
  }

 private:
  template <class Visit>
  void for_each_pointer(AddressRange range, Visit visit) const {
    memory_.for_each_word(range, [&](uint64_t address, uint64_t value) {
      if (heap_.blocks.find(value) != kNone) visit(address, value);
    });
  }

  bool is_held_by_thread(uint64_t value) const {
    const uint32_t block = heap_.blocks.find(value);
    return block != kNone && !glibc::is_chunk_address(heap_, heap_.blocks[block], value);
  }

  void add(RootKind kind, const std::string& name, const std::string& holder, uint64_t index,
           uint64_t value) {
    const auto [entry, added] = index_of_root_.try_emplace({kind, name}, roots_.size());
    if (added) roots_.push_back({kind, name, holder});
    last_root_ = entry->second;
    add_to_last_root(index, value);
  }

  void add_to_last_root(uint64_t index, uint64_t value) {
    roots_[last_root_].pointers.push_back({static_cast<uint32_t>(index), value});
  }

  void scan_locals(const ThreadMemory& thread) {
    const auto program =
        std::ranges::find_if(modules_.all(), [](const auto& each) { return each->is_program(); });
    const uint64_t first = thread.state == nullptr ? thread.control_block : thread.locals.start;
    for_each_pointer({first, thread.locals.end}, [&](uint64_t address, uint64_t value) {
      // The program's own variables end where the control block begins.
      std::optional<Module::Variable> variable;
      if (program != modules_.all().end()) {
        variable =
            (*program)->thread_local_at(address - thread.control_block + (*program)->thread_local_size());
      }
      const std::string holder = variable ? variable_name(variable->symbol) : "thread-local data";
      add(thread.state == nullptr ? RootKind::kOtherMemory : RootKind::kThreadLocal,
          thread_name(thread.state) + ": " + holder, holder, (address - first) / kWord, value);
    });
  }

  void scan_stack(const ThreadState& thread, AddressRange stack) {
    // On a coroutine's or a signal's stack, nothing says how much of the thread's own is live.
    if (stack.contains(thread.lowest_live)) stack.start = thread.lowest_live;
    std::map<uint64_t, const StackFrame*> frames;
    for (const StackFrame& frame : thread.frames) {
      const bool innermost = &frame == thread.frames.data();
      if (stack.contains(frame.sp)) frames[innermost ? stack.start : frame.sp] = &frame;
    }
    for_each_pointer(stack, [&](uint64_t address, uint64_t value) {
      if (!is_held_by_thread(value)) return;
      const auto above = frames.upper_bound(address);
      const bool known = above != frames.begin() && (above != frames.end() || thread.frames_complete);
      const std::string& function = function_at(known ? std::prev(above)->second->address : 0);
      const uint64_t start = known ? std::prev(above)->first : stack.start;
      add(RootKind::kStack, thread_name(&thread) + ": " + function, function, (address - start) / kWord,
          value);
    });
  }

  const std::string& function_at(uint64_t code) {
    const auto [entry, added] = functions_.try_emplace(code, "an unknown function");
    if (Module* module = added ? modules_.find(code) : nullptr) entry->second = module->function_at(code);
    return entry->second;
  }

  void add_global(Module& module, uint64_t address, uint64_t value) {
    if (module.is_gyre()) return;
    if (const auto variable = module.variable_at(address)) {
      const uint64_t index = (address - variable->range.start) / kWord;
      unnamed_row_ = 0;
      if (std::exchange(last_global_, variable->range.start) == variable->range.start) {
        return add_to_last_root(index, value);
      }
      const std::string name = variable_name(variable->symbol);
      return add(RootKind::kGlobal, name, name, index, value);
    }
    unnamed_row_ = address - std::exchange(last_unnamed_, address) <= kWidestTableRow ? unnamed_row_ + 1 : 1;
    if (unnamed_row_ > kLongestUnnamedRow) return add_to_last_root((address - last_global_) / kWord, value);
    last_global_ = address;
    add(RootKind::kGlobal, module.place_name(address), module.place_name(address), 0, value);
  }

  void add_other(const proc::Mapping& mapping, uint64_t address, uint64_t value) {
    const std::string name = mapping.path.empty() ? "anonymous memory" : mapping.path;
    add(RootKind::kOtherMemory, name, name, (address - mapping.start) / kWord, value);
    last_global_ = 0;
    unnamed_row_ = 0;
  }

  const MemoryCopy& memory_;
  const Modules& modules_;
  const Heap& heap_;
  std::vector<AddressRange> claimed_;  // scanned already, or never to be
  std::vector<Root> roots_;
  std::map<std::pair<RootKind, std::string>, size_t> index_of_root_;
  std::map<uint64_t, std::string> functions_;
  size_t last_root_ = 0;
  uint64_t last_global_ = 0;
  uint64_t last_unnamed_ = 0;
  int unnamed_row_ = 0;
};

}  // namespace

std::vector<Root> find_roots(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                             const Modules& modules, const std::vector<ThreadMemory>& threads,
                             const Heap& heap) {
  RootFinder finder(memory, modules, heap);
  for (const ThreadMemory& thread : threads) finder.scan_thread(thread);
  finder.scan_the_rest(mappings);
  return finder.finish();
}

}  // namespace gyre::heap
