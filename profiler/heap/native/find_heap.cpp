#include "profiler/heap/native/find_heap.h"

#include "platform/text.h"
#include "profiler/heap/allocators/glibc_heap.h"
#include "profiler/heap/allocators/jemalloc.h"
#include "profiler/heap/allocators/mimalloc.h"
#include "profiler/heap/allocators/tcmalloc.h"
#include "profiler/heap/typing/reachable_blocks.h"

namespace gyre::heap {
namespace {

// Between the blocks of an unknown allocator lie freed ones, so no mapping that holds a block is a root.
Heap heap_of_record(const ProcessImage& image, const BlockRecord& record) {
  std::vector<Block> blocks;
  blocks.reserve(record.blocks.size());
  for (const BlockRecord::Entry& entry : record.blocks) blocks.push_back({entry.address, entry.size});
  Heap heap{.blocks = Blocks(std::move(blocks)), .territory = {}, .arenas = {}, .has_exact_sizes = true};
  for (AddressRange range : mappings_around(heap.blocks, image.mappings)) {
    if (const Module* before = image.modules.find(range.start))
      range.start = before->range().end;  // its .bss
    if (range.start < range.end) heap.territory.push_back(range);
  }
  return heap;
}

// A stripped program may have one of these linked in with no sign of it, so each is looked for. mimalloc 3
// has too plain a shape for that.
std::optional<Heap> walk_known_allocators(const ProcessImage& image,
                                          const std::vector<ThreadMemory>& threads) {
  std::optional<Heap> heap = jemalloc::walk_heap(image.memory, image.modules, threads);
  if (!heap) heap = tcmalloc::walk_heap(image.memory, image.modules);
  return heap ? std::move(heap)
              : mimalloc::walk_heap(image.memory, image.mappings, image.other_malloc.module != nullptr);
}

Heap walk_allocators(const ProcessImage& image, const std::vector<ThreadMemory>& threads, ProgramTypes& types,
                     bool settles, std::vector<std::string>& warnings) {
  const Module* other = image.other_malloc.module;
  const bool uses_glibc = image.allocator && (image.allocator->in_use || other == nullptr);
  Heap heap = uses_glibc ? glibc::walk_heap(image.memory, image.mappings, *image.allocator, threads) : Heap();
  std::string problem = other == nullptr ? "has no heap that gyre understands"
                                         : fmt::format("uses the malloc of {}, which gyre cannot read",
                                                       printable(other->name()));
  try {
    if (auto known = walk_known_allocators(image, threads)) {
      heap.merge(std::move(*known));
      return heap;
    }
    if (uses_glibc && other == nullptr) return heap;
  } catch (const InconsistentHeap& inconsistency) {
    if (!settles) throw;
    problem = fmt::format("has an allocator that gyre cannot read ({})", inconsistency.what());
  }

  Heap reachable = find_blocks_by_types(image.memory, image.mappings, image.modules, threads, heap, types);
  if (reachable.blocks.size() > 0) {
    warnings.push_back(fmt::format(
        "{} {}, so its blocks are those that types lead to: leaked blocks and those behind a void* are "
        "missing, and a plain array counts as its first element",
        image.name, problem));
    heap.merge(std::move(reachable));
  } else if (uses_glibc) {
    warnings.push_back(
        fmt::format("{} {}, so only blocks that come from glibc's are listed", image.name, problem));
  } else {
    fail(
        "{} {}, and no debug information leads to its blocks; start it under gyre with GYRE_ALLOC=all, which "
        "records "
        "the blocks of any allocator",
        image.name, problem);
  }
  return heap;
}

}  // namespace

Heap find_heap(const ProcessImage& image, const std::vector<ThreadMemory>& threads, ProgramTypes& types,
               bool settles, std::vector<std::string>& warnings) {
  const Module* other = image.other_malloc.module;
  const bool uses_record = image.record && image.record->complete && (other != nullptr || !image.allocator);
  Heap heap = uses_record ? heap_of_record(image, *image.record)
                          : walk_allocators(image, threads, types, settles, warnings);
  // The variables of an allocator that is not understood may point to any block.
  if (other != nullptr && !other->is_program() && (uses_record || heap.is_partial))
    heap.territory.push_back(other->range());
  return heap;
}

}  // namespace gyre::heap
