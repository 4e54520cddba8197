#include "profiler/heap/allocators/glibc_arena.h"

#include "platform/cpu/code_search.h"
#include "profiler/heap/memory/blocks.h"

namespace gyre::heap::glibc {
namespace {

// From the start of an arena to its `top`, with fast bins and without.
constexpr uint64_t kTopOffsets[] = {96, 8};
constexpr size_t kMostArenas = 1 << 16;
constexpr uint64_t kMostThreads = 1 << 22;

// Functions further apart than this are in different sections.
constexpr uint64_t kLargestCodeGap = 16 << 10;
// For the helpers at either end that never name the main arena.
constexpr uint64_t kCodeMargin = 4 << 10;

WordReader live_reader(pid_t tid) { return std::bind_front(proc::read_value<uint64_t>, tid); }

std::optional<std::vector<Arena>> ring_of(const Arena& main, const WordReader& word) {
  std::vector<Arena> arenas{main};
  for (uint64_t next = word(main.next()); next != main.address; next = word(arenas.back().next())) {
    // Every other arena follows the short header of a heap, which points to it.
    if (next == 0 || word(next / kPage * kPage) != next || arenas.size() == kMostArenas) return std::nullopt;
    arenas.push_back({next, next + (main.top - main.address)});
  }
  return arenas;
}

// Every bin is a ring and so has links, and the last one is never used and links to itself.
bool has_bins(const MemoryCopy& memory, const Arena& arena) {
  for (int index = 0; index < Arena::kBins; ++index) {
    if (memory.word(arena.bin(index) + kHeader) == 0) return false;
  }
  return memory.word(arena.attached_threads()) < kMostThreads;
}

std::optional<Arena> find_main_arena(const MemoryCopy& memory, AddressRange data, const WordReader& live) {
  constexpr Arena kAtZero{0, 0};
  std::optional<Arena> found;
  memory.for_each_word(data, [&](uint64_t address, uint64_t value) {
    for (const uint64_t top_offset : kTopOffsets) {
      if (value == address - kHeader) {  // the last bin?
        const uint64_t top = value - kAtZero.bin(Arena::kBins - 1);
        if (const Arena arena{top - top_offset, top}; has_bins(memory, arena) && ring_of(arena, live))
          found = arena;
      } else if (const Arena unused{value, value + top_offset}; unused.next() == address) {
        if (memory.word(unused.top) == 0 && memory.word(unused.attached_threads()) == 1) found = unused;
      }
    }
  });
  return found;
}

// The main arena is private to malloc's source file, so the code that names it is that file's.
AddressRange code_that_uses(pid_t tid, const std::vector<proc::Mapping>& mappings, const Arena& arena) {
  std::vector<uint64_t> uses;
  for (const proc::Mapping& mapping : mappings) {
    if (!mapping.executable) continue;
    std::vector<char> code(mapping.end - mapping.start);
    proc::read_memory(tid, mapping.start, code);
    const auto found = cpu::find_address_loads(code, mapping.start, arena.address, arena.end());
    uses.insert(uses.end(), found.begin(), found.end());
  }
  if (uses.empty()) return {};
  size_t first = uses.size() / 2;
  size_t last = first;
  while (first > 0 && uses[first] - uses[first - 1] < kLargestCodeGap) --first;
  while (last + 1 < uses.size() && uses[last + 1] - uses[last] < kLargestCodeGap) ++last;
  return {uses[first] - kCodeMargin, uses[last] + kCodeMargin};
}

std::optional<Allocator> find_in(const Module& module, pid_t tid, std::vector<proc::Mapping> mappings) {
  const AddressRange range = module.range();
  std::erase_if(mappings,
                [&](const proc::Mapping& each) { return !range.contains(each.start) || each.inode == 0; });
  MemoryCopy memory;
  memory.take(tid, mappings);
  const auto arena = find_main_arena(memory, range, live_reader(tid));
  if (!arena) return std::nullopt;
  return Allocator{*arena, memory.word(arena->top) != 0, range, code_that_uses(tid, mappings, *arena)};
}

// Of several C libraries, the program's own was loaded first, and so lies highest.
std::vector<const Module*> possible_homes(const Modules& modules) {
  std::vector<const Module*> homes;
  for (const auto& module : modules.all()) {
    const std::string& name = module->name();
    if (name.starts_with("libc.so") || name.starts_with("libc-") || module->is_program())
      homes.insert(homes.begin(), module.get());
  }
  return homes;
}

}  // namespace

std::vector<Arena> all_arenas(const Arena& main, const WordReader& word) {
  auto arenas = ring_of(main, word);
  if (!arenas) throw InconsistentHeap("the list of arenas is broken");
  return std::move(*arenas);
}

std::optional<Allocator> find_allocator(pid_t tid, const std::vector<proc::Mapping>& mappings,
                                        const Modules& modules) {
  for (const Module* module : possible_homes(modules)) {
    if (auto allocator = find_in(*module, tid, mappings)) return allocator;
  }
  return std::nullopt;
}

std::optional<Allocator> find_allocator(const MemoryCopy& memory, const Modules& modules) {
  const WordReader word = [&](uint64_t address) { return memory.word(address); };
  for (const Module* module : possible_homes(modules)) {
    if (const auto arena = find_main_arena(memory, module->range(), word))
      return Allocator{*arena, memory.word(arena->top) != 0, module->range(), {}};
  }
  return std::nullopt;
}

bool is_any_arena_locked(pid_t tid, const Arena& main) {
  const WordReader word = live_reader(tid);
  const auto arenas = ring_of(main, word);
  return !arenas || std::ranges::any_of(*arenas, [&](const Arena& arena) {
    return static_cast<uint32_t>(word(arena.address)) != 0;
  });
}

}  // namespace gyre::heap::glibc
