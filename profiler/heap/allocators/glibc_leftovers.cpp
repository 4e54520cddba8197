#include "profiler/heap/allocators/glibc_leftovers.h"

#include <cstddef>
#include <cstdio>

#include "profiler/heap/allocators/glibc_arena.h"

namespace gyre::heap::glibc {
namespace {

// A free chunk has a pair of links, and a large one two pairs.
constexpr uint64_t kLinkBytes = 4 * kWord;

bool has_plausible_size(const MemoryCopy& memory, uint64_t chunk) {
  const uint64_t head = head_of(memory, chunk);
  return (head & (kAlignment - 1) & ~kNonMainArena) == kPreviousInUse && head > kSmallestChunk &&
         head >> 32 == 0;
}

// Whether a header is left at `chunk`, inside a block: its size leads to another, or to where a top ended.
bool is_former_chunk(const MemoryCopy& memory, const Heap& heap, uint64_t chunk) {
  if (!has_plausible_size(memory, chunk) || heap.blocks.starting_at(chunk + kHeader) != kNone) return false;
  const uint64_t next = chunk + size_of(memory, chunk);
  return next % kPage == 0 || has_plausible_size(memory, next) || memory.word(next) == size_of(memory, chunk);
}

bool is_chunk_or_bin(const Heap& heap, uint64_t value) {
  if (const uint32_t block = heap.blocks.find(value); block != kNone) {
    return is_chunk_address(heap, heap.blocks[block], value);
  }
  return std::ranges::any_of(heap.arenas, [&](const AddressRange& arena) { return arena.contains(value); });
}

// Mixed with a low address, as in a program that is not position-independent, the link of a fast bin or a
// cache still points into the heap, at random.
bool is_former_safe_link(const MemoryCopy& memory, const Heap& heap, uint64_t address) {
  const uint64_t link = link_at(memory, address, Links::kMixed);
  return address % kAlignment == 0 && link % kAlignment == 0 && memory.has(link) &&
         is_former_chunk(memory, heap, address - kHeader);
}

}  // namespace

bool is_chunk_address(const Heap& heap, const Block& target, uint64_t value) {
  return !heap.arenas.empty() && value != target.address && value % kAlignment == 0 &&
         value + kWord == target.address + target.size;
}

bool is_leftover_link(const MemoryCopy& memory, const Heap& heap, const Block& owner, uint64_t address,
                      const Block& target) {
  const uint64_t value = memory.word(address);
  if (heap.arenas.empty() || value == target.address) return false;
  if (is_former_safe_link(memory, heap, address)) return true;
  if (value % kAlignment != 0) return false;

  // What was a chunk's address may by now be anywhere in a block.
  const uint64_t pair = address / kAlignment * kAlignment;
  const bool in_former_chunk = is_former_chunk(memory, heap, pair - kHeader);
  const bool among_links = address - owner.address < kLinkBytes || in_former_chunk ||
                           is_former_chunk(memory, heap, pair - 2 * kHeader);
  const bool is_chunk = is_chunk_address(heap, target, value);
  const bool partner_is_link = is_chunk_or_bin(heap, memory.word(address ^ kWord));
  return in_former_chunk ? is_chunk || partner_is_link : among_links && is_chunk && partner_is_link;
}

// A FILE begins with a magic number, and has the two ends of its buffer further on.
std::vector<bool> find_stdio_buffers(const MemoryCopy& memory, const Heap& heap, AddressRange c_library) {
  constexpr uint16_t kMagic = 0xfbad;
  std::vector<bool> is_buffer(heap.blocks.size());
  const auto try_file = [&](uint64_t file, uint64_t flags) {
    if (static_cast<uint16_t>(flags >> 16) != kMagic) return;
    const uint32_t buffer = heap.blocks.starting_at(memory.word(file + offsetof(FILE, _IO_buf_base)));
    if (buffer == kNone) return;
    const uint64_t end = memory.word(file + offsetof(FILE, _IO_buf_end));
    const Block& block = heap.blocks[buffer];
    if (block.address + block.size - end < kSmallestChunk) is_buffer[buffer] = true;
  };
  memory.for_each_word(c_library, try_file);
  for (const Block& block : heap.blocks.all()) try_file(block.address, memory.word(block.address));
  return is_buffer;
}

}  // namespace gyre::heap::glibc
