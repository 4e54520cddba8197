#pragma once

#include "profiler/heap/memory/blocks.h"

// malloc leaves its links behind in the memory that it hands out, and its addresses in registers and on
// stacks. They would pass for references, hide leaks and cut chains short. These tell them by their shape.
namespace gyre::heap::glibc {

// Whether `value`, which points into `target`, is the address of the next chunk. That is the block's last
// word, by which a thread hardly ever holds one.
bool is_chunk_address(const Heap& heap, const Block& target, uint64_t value);

// Whether the word at `address` in `owner`, which points into `target`, is a link of a former free chunk.
bool is_leftover_link(const MemoryCopy& memory, const Heap& heap, const Block& owner, uint64_t address,
                      const Block& target);

// Which blocks are the buffers of stdio streams. They are never cleared, and hold only the stream's bytes.
std::vector<bool> find_stdio_buffers(const MemoryCopy& memory, const Heap& heap, AddressRange c_library);

}  // namespace gyre::heap::glibc
