#include "profiler/heap/memory/thread_memory.h"

#include <map>
#include <utility>

#include "platform/cpu/thread_layout.h"

// glibc puts a thread's control block and thread-local variables at the end of its stack's mapping.
namespace gyre::heap {
namespace {

using cpu::kControlBlockSize;

// From a control block to the end of the stack that holds it, with any alignment.
const uint64_t kFurthestStackEnd = 2 * kPage;
// What glibc keeps for the variables of libraries that are loaded later, at most.
constexpr uint64_t kSpareLocals = 16 << 10;
constexpr uint64_t kMostModules = 1 << 16;

// The start and size of the stack that glibc notes in a control block. Their place differs by version. The
// first thread has no start, and an address in its stack for a size.
std::optional<AddressRange> noted_stack(const MemoryCopy& memory, uint64_t block, uint64_t storage_end,
                                        AddressRange first_stack) {
  const uint64_t reach = storage_end - kControlBlockSize - block + kFurthestStackEnd;
  for (uint64_t field = block; field < block + kControlBlockSize; field += kWord) {
    const uint64_t start = memory.word(field);
    const uint64_t size = memory.word(field + kWord);
    if (start >= kPage && start < block && size < start && start + size - block - 1 < reach &&
        start + size > block + kControlBlockSize / 2) {
      return AddressRange{start, start + size};
    }
  }
  for (uint64_t field = block; field < block + kControlBlockSize; field += kWord) {
    if (memory.word(field) == 0 && first_stack.contains(memory.word(field + kWord))) return first_stack;
  }
  return std::nullopt;
}

// The table has its length before it, and an entry of two words for each module.
uint64_t lowest_local(const MemoryCopy& memory, uint64_t block, uint64_t table, uint64_t floor) {
  uint64_t lowest = block;
  for (uint64_t module = std::min(memory.word(table - 2 * kWord), kMostModules); module > 0; --module) {
    const uint64_t variables = memory.word(table + module * 2 * kWord);
    if (variables >= floor) lowest = std::min(lowest, variables);
  }
  return lowest;
}

std::map<uint64_t, ThreadMemory> find_control_blocks(const MemoryCopy& memory, AddressRange first_stack,
                                                     uint64_t most_locals) {
  std::map<uint64_t, ThreadMemory> found;
  const auto try_block = [&](uint64_t block, uint64_t value) {
    const uint64_t table = cpu::dtv_of(memory, block, value);
    if (table == 0 || table == block || !memory.has(table)) return;
    const uint64_t descriptor = cpu::descriptor_of(memory, block);
    auto [floor, end] = cpu::thread_storage_bounds(descriptor, most_locals);
    const auto stack = descriptor == 0 ? std::nullopt : noted_stack(memory, descriptor, end, first_stack);
    if (!stack) return;
    if (stack->contains(block)) floor = std::max(floor, stack->start);
    ThreadMemory& thread =
        found[block] = {nullptr, block, *stack, {lowest_local(memory, descriptor, table, floor), end}};
    if (stack->contains(block)) thread.locals.end = std::exchange(thread.stack.end, thread.locals.start);
  };
  memory.for_each_word({0, UINT64_MAX}, try_block, cpu::kControlBlockAlignment);
  return found;
}

AddressRange part_of_locals(const ThreadMemory& thread, bool is_lower) {
  const uint64_t border = std::min(thread.control_block + cpu::kBorderOfVariables, thread.locals.end);
  return is_lower ? AddressRange{thread.locals.start, border} : AddressRange{border, thread.locals.end};
}

}  // namespace

AddressRange ThreadMemory::variables() const { return part_of_locals(*this, cpu::kAreVariablesBelow); }
AddressRange ThreadMemory::descriptor() const { return part_of_locals(*this, !cpu::kAreVariablesBelow); }

ThreadState ThreadState::of_stopped(pid_t tid, std::string name, const TracedRegisters& registers,
                                    const std::vector<uint64_t>& vector_words) {
  ThreadState state{tid, std::move(name), registers.sp(), registers.thread_pointer(), registers.general(), {},
                    {}};
  // In a system call, the vector registers and the red zone hold only leftovers.
  if (registers.system_call() < 0) {
    state.registers.insert(state.registers.end(), vector_words.begin(), vector_words.end());
    state.lowest_live -= cpu::kRedZone;
  }
  return state;
}

std::vector<ThreadMemory> locate_threads(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                                         const Modules& modules, const std::vector<ThreadState>& states) {
  const auto first = std::ranges::find(mappings, "[stack]", &proc::Mapping::path);
  const AddressRange first_stack =
      first == mappings.end() ? AddressRange() : AddressRange{first->start, first->end};
  uint64_t most_locals = kSpareLocals;
  for (const auto& module : modules.all()) most_locals += module->thread_local_size();
  auto by_block = find_control_blocks(memory, first_stack, most_locals);

  std::vector<ThreadMemory> threads;
  bool all_known = true;
  for (const ThreadState& state : states) {
    const auto own = state.thread_pointer != 0 ? by_block.find(state.thread_pointer)
                                               : std::ranges::find_if(by_block, [&](const auto& entry) {
                                                   return entry.second.stack.contains(state.lowest_live);
                                                 });
    if (own == by_block.end()) {
      threads.push_back(
          {&state, 0, first_stack.contains(state.lowest_live) ? first_stack : AddressRange(), {}});
      all_known = all_known && state.thread_pointer != 0;
      continue;
    }
    threads.push_back(own->second);
    threads.back().state = &state;
    by_block.erase(own);
  }
  // A thread that sleeps on a coroutine's stack may own any of the others.
  if (!all_known) return threads;
  for (const auto& [block, ended] : by_block) {
    if (ended.stack.start != first_stack.start) threads.push_back(ended);
  }
  return threads;
}

}  // namespace gyre::heap
