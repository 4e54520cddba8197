#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "profiler/heap/memory/modules.h"

// glibc's malloc from 2.28 on, found by the shape of its data and not by symbols.
//
// A chunk begins with the size of the one before (if that is free) and its own size and flags. The
// program's block follows, and reaches into the first word of the next chunk.
namespace gyre::heap::glibc {

inline constexpr uint64_t kHeader = 2 * kWord;
inline constexpr uint64_t kAlignment = 16;
inline constexpr uint64_t kSmallestChunk = 32;
inline constexpr uint64_t kPreviousInUse = 1;
inline constexpr uint64_t kMmapped = 2;
inline constexpr uint64_t kNonMainArena = 4;
inline constexpr uint64_t kFlags = 7;

inline uint64_t head_of(const MemoryCopy& memory, uint64_t chunk) { return memory.word(chunk + kWord); }
inline uint64_t size_of(const MemoryCopy& memory, uint64_t chunk) { return head_of(memory, chunk) & ~kFlags; }

// How a fast bin or a thread's cache stores its links. From 2.32 on, each is mixed with its own address.
enum class Links : uint8_t { kMixed, kPlain };
inline constexpr Links kKindsOfLinks[] = {Links::kMixed, Links::kPlain};

inline uint64_t link_at(const MemoryCopy& memory, uint64_t address, Links links) {
  return memory.word(address) ^ (links == Links::kMixed ? address >> 12 : 0);
}

// Where the fields of one `malloc_state` are. Up to 2.42 the fast bins come before `top`; later there are
// none.
struct Arena {
  static constexpr int kBins = 127;

  uint64_t address;  // its lock and its flags
  uint64_t top;

  AddressRange fast_bins() const { return {std::min(address + 2 * kWord, top), top}; }
  // The address of a chunk whose links would lie where the bin's do.
  uint64_t bin(int index) const { return top + index * 2 * kWord; }
  uint64_t next() const { return bin(kBins) + 4 * kWord; }
  uint64_t attached_threads() const { return next() + 2 * kWord; }
  uint64_t system_memory() const { return next() + 3 * kWord; }
  uint64_t end() const { return next() + 5 * kWord; }
};

using WordReader = std::function<uint64_t(uint64_t address)>;

// The main arena and then the others. Throws InconsistentHeap if they do not form a ring.
std::vector<Arena> all_arenas(const Arena& main, const WordReader& word);

// What is known of the allocator before the process is paused.
struct Allocator {
  Arena main_arena;
  bool in_use;
  AddressRange module;  // the C library, or a statically linked program
  AddressRange code;    // of malloc and its kin, with a margin
};

// Empty if the process has no glibc, or one of an unknown layout.
std::optional<Allocator> find_allocator(pid_t tid, const std::vector<proc::Mapping>& mappings,
                                        const Modules& modules);

// The same for a process that has ended, of which `memory` has all. `code` is left empty.
std::optional<Allocator> find_allocator(const MemoryCopy& memory, const Modules& modules);

bool is_any_arena_locked(pid_t tid, const Arena& main);

}  // namespace gyre::heap::glibc
