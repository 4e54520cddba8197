#include "profiler/heap/typing/roots.h"

#include <map>
#include <set>

#include "profiler/buffer/own_memory.h"
#include "profiler/heap/allocators/glibc_leftovers.h"
#include "profiler/symbols/elf/demangle.h"

namespace gyre::heap {
namespace {

// In a stripped module each pointer is a root of its own, until this many in a row make a table.
constexpr int kLongestUnnamedRow = 32;
constexpr uint64_t kWidestTableRow = 256;
constexpr uint64_t kLinkMapSize = 1200;

std::string variable_name(std::string_view symbol) {
  return symbols::demangle(std::string(symbol.substr(0, symbol.find('@'))));
}

std::string thread_name(const ThreadState* thread) {
  return thread == nullptr ? "an ended thread" : fmt::format("thread {} ({})", thread->tid, thread->name);
}

class RootFinder {
 public:
  RootFinder(const MemoryCopy& memory, const Modules& modules, const Heap& heap, ProgramTypes& types)
      : memory_(memory), modules_(modules), heap_(heap), types_(types), claimed_(heap.territory) {
    for_each_unclaimed([&](AddressRange range) {
      memory_.for_each_word(range, [&](uint64_t address, uint64_t value) {
        if (value == buffer::OwnMemory::check_at(address))
          gyres_memory_.push_back({memory_.word(address + kWord), memory_.word(address + 2 * kWord)});
        if (value != 0 && value % kPage == 0 && is_link_map(address)) link_maps_.insert(address);
      });
    });
    claimed_.insert(claimed_.end(), gyres_memory_.begin(), gyres_memory_.end());
  }

  void scan_thread(const ThreadMemory& thread) {
    claimed_.push_back(thread.stack);
    claimed_.push_back(thread.locals);
    scan_locals(thread);
    if (thread.state == nullptr) return;
    scan_stack(*thread.state, thread.stack);
    // While a thread takes a sample, the program's registers are on gyre's signal stack.
    for (const AddressRange& range : gyres_memory_) {
      if (range.contains(thread.state->lowest_live)) scan_stack(*thread.state, range);
    }
    const std::vector<uint64_t>& registers = thread.state->registers;
    for (size_t i = 0; i < registers.size(); ++i) {
      if (!is_held_by_thread(registers[i])) continue;
      add(RootKind::kRegisters, thread_name(thread.state) + ": registers", "a register", i, registers[i]);
    }
  }

  // Call it after the threads.
  void scan_the_rest(const std::vector<proc::Mapping>& mappings) {
    for_each_unclaimed([&](AddressRange range) {
      for_each_pointer(range, [&](uint64_t address, uint64_t value) {
        if (heap_.blocks.find(address) != kNone) return;  // an allocator's pool may be a global
        if (Module* module = modules_.find(address); module != nullptr && module->has_loaded(address))
          return add_global(*module, address, value);
        add_other(*proc::find_mapping(mappings, address), address, value);
      });
    });
  }

  std::vector<Root> finish() {
    std::ranges::stable_sort(roots_, {}, &Root::kind);
    return std::move(roots_);
  }

 private:
  template <class Visit>
  void for_each_unclaimed(Visit visit) {
    std::ranges::sort(claimed_, {}, &AddressRange::start);
    uint64_t start = 0;
    for (const AddressRange& range : claimed_) {
      visit(AddressRange{start, range.start});
      start = std::max(start, range.end);
    }
    visit(AddressRange{start, UINT64_MAX});
  }

  // The loader's record of a module begins with its bias, its name and its dynamic section.
  bool is_link_map(uint64_t address) const {
    const uint64_t bias = memory_.word(address);
    const Module* module = modules_.find(bias);
    return module != nullptr && module->bias() == bias &&
           module->range().contains(memory_.word(address + 2 * kWord));
  }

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

  Root& root(RootKind kind, const std::string& name, const std::string& holder) {
    const auto [entry, added] = index_of_root_.try_emplace({kind, name}, roots_.size());
    if (added) roots_.push_back({kind, name, holder});
    last_root_ = entry->second;
    return roots_[last_root_];
  }

  void add(RootKind kind, const std::string& name, const std::string& holder, uint64_t index,
           uint64_t value) {
    root(kind, name, holder);
    add_to_last_root(index, value);
  }

  void add_variable(Root& root, Variable variable) {
    last_variable_ = variable.range();
    if (root.holder.find(variable.name) != std::string::npos && root.kind != RootKind::kStack)
      variable.name = {};
    root.variables.push_back(variable);
  }

  void add_to_last_root(uint64_t index, uint64_t value) {
    roots_[last_root_].pointers.push_back({static_cast<uint32_t>(index), value});
  }

  void scan_locals(const ThreadMemory& thread) {
    const auto program =
        std::ranges::find_if(modules_.all(), [](const auto& each) { return each->is_program(); });
    const uint64_t programs_locals =
        program == modules_.all().end() ? 0 : (*program)->thread_locals_of(memory_, thread.control_block);
    // The variables of a thread that has ended are dead, but glibc still uses its descriptor.
    const AddressRange live = thread.state == nullptr ? thread.descriptor() : thread.locals;
    for_each_pointer(live, [&](uint64_t address, uint64_t value) {
      if (last_variable_.contains(address)) return;
      const auto typed = thread.state == nullptr ? std::nullopt : types_.thread_local_at(thread, address);
      const auto variable =
          programs_locals == 0 ? std::nullopt : (*program)->thread_local_at(address - programs_locals);
      const std::string holder = variable ? variable_name(variable->symbol)
                                 : typed  ? std::string(typed->name)
                                          : "thread-local data";
      if (typed)
        return add_variable(root(RootKind::kThreadLocal, thread_name(thread.state) + ": " + holder, holder),
                            *typed);
      add(thread.state == nullptr ? RootKind::kOtherMemory : RootKind::kThreadLocal,
          thread_name(thread.state) + ": " + holder, holder, (address - live.start) / kWord, value);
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
    const std::set<uint64_t> typed = add_locals(thread, stack);
    for_each_pointer(stack, [&](uint64_t address, uint64_t value) {
      if (!is_held_by_thread(value) || typed.contains(address)) return;
      const auto above = frames.upper_bound(address);
      const bool known = above != frames.begin() && (above != frames.end() || thread.frames_complete);
      const std::string& function = function_at(known ? std::prev(above)->second->address : 0);
      const uint64_t start = known ? std::prev(above)->first : stack.start;
      add(RootKind::kStack, thread_name(&thread) + ": " + function, function, (address - start) / kWord,
          value);
    });
  }

  // Returns the addresses of the pointers in them.
  std::set<uint64_t> add_locals(const ThreadState& thread, AddressRange stack) {
    std::set<uint64_t> pointers;
    for (size_t frame = 0; frame < thread.frames.size(); ++frame) {
      if (!stack.contains(thread.frames[frame].sp)) continue;
      for (const Variable& local : types_.locals_of(thread, frame)) {
        bool has_new_pointer = local.is_in_register && heap_.blocks.find(local.address) != kNone;
        if (stack.contains(local.address) && local.range().end <= stack.end)
          for_each_pointer(local.range(), [&](uint64_t address, uint64_t) {
            has_new_pointer |= pointers.insert(address).second;
          });
        if (!has_new_pointer) continue;
        const std::string& function = function_at(thread.frames[frame].address);
        add_variable(root(RootKind::kStack, thread_name(&thread) + ": " + function, function), local);
      }
    }
    return pointers;
  }

  const std::string& function_at(uint64_t code) {
    const auto [entry, added] = functions_.try_emplace(code, "an unknown function");
    if (Module* module = added ? modules_.find(code) : nullptr)
      entry->second = module->frames_at(code).front().function;
    return entry->second;
  }

  void add_global(Module& module, uint64_t address, uint64_t value) {
    if (module.is_gyre() || last_variable_.contains(address)) return;
    const auto variable = module.variable_at(address);
    if (const auto typed = types_.global_at(address)) {
      const std::string name = variable ? variable_name(variable->symbol) : std::string(typed->name);
      last_global_ = unnamed_row_ = 0;
      return add_variable(root(RootKind::kGlobal, name, name), *typed);
    }
    if (variable) {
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
    const auto link_map = link_maps_.upper_bound(address - kLinkMapSize);
    const bool is_loaders = (link_map != link_maps_.end() && *link_map <= address) || is_link_map(value);
    const std::string name = is_loaders             ? "the dynamic loader"
                             : mapping.path.empty() ? "anonymous memory"
                                                    : mapping.path;
    add(RootKind::kOtherMemory, name, name, (address - mapping.start) / kWord, value);
    last_global_ = 0;
    unnamed_row_ = 0;
  }

  const MemoryCopy& memory_;
  const Modules& modules_;
  const Heap& heap_;
  ProgramTypes& types_;
  std::vector<AddressRange> gyres_memory_;
  std::set<uint64_t> link_maps_;
  AddressRange last_variable_;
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
                             const Heap& heap, ProgramTypes& types) {
  RootFinder finder(memory, modules, heap, types);
  for (const ThreadMemory& thread : threads) finder.scan_thread(thread);
  finder.scan_the_rest(mappings);
  return finder.finish();
}

}  // namespace gyre::heap
