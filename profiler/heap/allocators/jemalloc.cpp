#include "profiler/heap/allocators/jemalloc.h"

#include <bit>
#include <map>
#include <numeric>
#include <set>

// jemalloc divides its memory into extents, each of which is free, one large block, or a slab of small blocks
// of one size class with a bitmap of the free ones. A radix tree leads from a page to its
// extent. Each thread remembers the tree's leaves that it has used, which is how the tree is found without
// symbols. A freed block first goes onto a stack in its thread's cache, and its slab counts it as used.
namespace gyre::heap::jemalloc {
namespace {

// The shape of the tree follows from what jemalloc was built for: addresses of 48 or 57 bits, and a size of
// page. That may be larger than the kernel's, as in the builds for Arm that have to run on any kernel.
struct Shape {
  uint64_t page;
  int bits;  // of a page's number at each level
  int levels;
  uint64_t entry_size;  // in a leaf

  uint64_t fan_out() const { return uint64_t{1} << bits; }
  // The bytes that an entry stands for, at this many levels above the leaves.
  uint64_t span(int height) const { return page << bits * height; }
};
constexpr Shape kShapes[] = {
    {4 << 10, 18, 2, 8}, {4 << 10, 15, 3, 16}, {64 << 10, 16, 2, 8}, {16 << 10, 17, 2, 8}};
// An entry of one word has the size class above the descriptor's address, and in its lowest bit whether the
// extent is a slab. One of two words has those in the second, with four other bits between them.
constexpr int kClassShift = 48, kClassShiftInSecondWord = 5;
constexpr uint64_t kExtentMask = (uint64_t{1} << kClassShift) - 64;
constexpr uint64_t kClassOfFreeExtents = 200;  // or more
// Offsets in an extent's descriptor, which begins with a word of bit-fields.
constexpr uint64_t kAddressField = 8;
constexpr uint64_t kSizeField = 16;
constexpr uint64_t kBitmapField = 64;
constexpr uint64_t kDescriptorSize = 128;
constexpr uint64_t kMetadataAlignment = 2 << 20;
constexpr uint64_t kCacheBinSize = 24;

struct Extent {
  uint64_t descriptor;
  uint64_t address;  // a large block may begin inside its first page
  AddressRange pages;
  uint64_t size_class;
  bool is_slab;
};

// What differs between versions and builds.
struct Build {
  int free_count_shift;
  uint64_t quantum;  // the smallest step between size classes
};
constexpr Build kBuilds[] = {{28, 16}, {28, 8}, {26, 16}, {26, 8}};

std::vector<uint64_t> class_sizes(uint64_t quantum) {
  std::vector<uint64_t> sizes{8, 16};
  while (sizes.size() < kClassOfFreeExtents)
    sizes.push_back(sizes.back() + std::max(quantum, std::bit_floor(sizes.back()) / 4));
  return sizes;
}

// Empty unless the leaf's entry at `entry` is that of an extent which begins with `page`.
std::optional<Extent> extent_at(const MemoryCopy& memory, const Shape& shape, uint64_t entry, uint64_t page) {
  const uint64_t first = memory.word(entry);
  const uint64_t descriptor = first & kExtentMask;
  const uint64_t address = memory.word(descriptor + kAddressField);
  if (address / shape.page * shape.page != page) return std::nullopt;
  const AddressRange pages{page, page + memory.word(descriptor + kSizeField) / shape.page * shape.page};
  const bool is_compact = shape.entry_size == kWord;
  const uint64_t flags = is_compact ? first : memory.number(entry + kWord, 4);
  return Extent{descriptor, address, pages, flags >> (is_compact ? kClassShift : kClassShiftInSecondWord),
                (flags & 1) != 0};
}

// A node of the tree, and the first address that it stands for.
using Nodes = std::map<uint64_t, uint64_t>;

void add_extents_of_leaf(const MemoryCopy& memory, const Shape& shape, uint64_t leaf, uint64_t first_page,
                         std::vector<Extent>& extents) {
  memory.for_each_word(
      {leaf, leaf + shape.fan_out() * shape.entry_size}, [&](uint64_t address, uint64_t value) {
        if (value == 0 || (address - leaf) % shape.entry_size != 0) return;
        if (const auto extent = extent_at(memory, shape, address,
                                          first_page + (address - leaf) / shape.entry_size * shape.page))
          extents.push_back(*extent);
      });
}

Nodes remembered_leaves(const MemoryCopy& memory, const Shape& shape,
                        const std::vector<ThreadMemory>& threads) {
  Nodes leaves;
  for (const ThreadMemory& thread : threads) {
    memory.for_each_word(thread.locals, [&](uint64_t address, uint64_t first_page) {
      if (first_page == 0 || first_page % shape.span(1) != 0) return;
      const uint64_t leaf = memory.word(address + kWord);
      if (leaf == 0 || leaves.contains(leaf)) return;
      std::vector<Extent> extents;
      add_extents_of_leaf(memory, shape, leaf, first_page, extents);
      if (!extents.empty()) leaves[leaf] = first_page;
    });
  }
  return leaves;
}

// The roots, which are globals. A program and a library may each have a jemalloc of their own.
Nodes find_trees(const MemoryCopy& memory, const Modules& modules, const Shape& shape,
                 const std::vector<ThreadMemory>& threads) {
  Nodes nodes = remembered_leaves(memory, shape, threads);
  for (int height = 1; height < shape.levels && !nodes.empty(); ++height) {
    Nodes parents;
    const auto add_parents_in = [&](AddressRange range) {
      memory.for_each_word(range, [&](uint64_t address, uint64_t value) {
        const auto child = value == 0 ? nodes.end() : nodes.find(value);
        if (child == nodes.end()) return;
        const uint64_t index = child->second / shape.span(height) % shape.fan_out();
        if (range.contains(address - index * kWord))
          parents[address - index * kWord] = child->second - index * shape.span(height);
      });
    };
    if (height + 1 < shape.levels) add_parents_in({0, UINT64_MAX});
    for (size_t index = 0; height + 1 == shape.levels && index < modules.all().size(); ++index)
      add_parents_in(modules.all()[index]->range());
    nodes = std::move(parents);
  }
  return nodes;
}

// Empty unless every extent agrees with `build`.
std::optional<std::vector<Block>> used_blocks(const MemoryCopy& memory, const std::vector<Extent>& extents,
                                              const Build& build, uint64_t page) {
  const std::vector<uint64_t> sizes = class_sizes(build.quantum);
  std::vector<Block> blocks;
  for (const Extent& extent : extents) {
    // The tree may keep the class of an extent that has been freed. Its descriptor has it just below the
    // count.
    const uint64_t bits = memory.word(extent.descriptor);
    if (std::max(extent.size_class, bits >> (build.free_count_shift - 8) & 0xff) >= kClassOfFreeExtents)
      continue;
    const uint64_t size = sizes[extent.size_class];
    const uint64_t room = extent.pages.size();
    if (!extent.is_slab) {
      if (extent.size_class == 0 || room <= sizes[extent.size_class - 1] || room > size + page)
        return std::nullopt;
      blocks.push_back({extent.address, std::min(size, extent.pages.end - extent.address)});
      continue;
    }
    if (room != std::lcm(size, page)) return std::nullopt;
    uint64_t free = 0;
    for (uint64_t index = 0; index < room / size; ++index) {
      const bool is_free = (memory.word(extent.descriptor + kBitmapField + index / 8) >> index % 64 & 1) != 0;
      if (!is_free) blocks.push_back({extent.address + index * size, size});
      free += is_free ? 1 : 0;
    }
    // The count has one bit more than a page's worth of the smallest class needs.
    if (free != (bits >> build.free_count_shift) % (2 * page / sizes[0])) return std::nullopt;
  }
  return blocks;
}

// The part of its stack that a bin of a thread's cache has filled. Empty unless there is a bin at `bin`, and
// another after it whose stack is the next in memory. In 5.3 a bin has the top of its stack, a counter, and
// the low bits of three addresses: the low-water mark, the full stack's top, and the empty one's. In 5.2 it
// has the low-water mark, the number of blocks, a counter, and the stack's end.
std::optional<AddressRange> filled_stack(const MemoryCopy& memory, uint64_t bin) {
  const auto new_bin = [&](uint64_t at) -> std::optional<AddressRange> {
    const uint64_t top = memory.word(at);
    const auto below_empty = [&](uint64_t address) {
      return static_cast<uint16_t>(memory.number(at + 20, 2) - address);
    };
    const uint16_t filled = below_empty(top);
    const bool is_sound = top != 0 && (top | filled) % kWord == 0 &&
                          below_empty(memory.number(at + 16, 2)) <= filled &&
                          filled <= below_empty(memory.number(at + 18, 2));
    return is_sound ? std::optional(AddressRange{top, top + filled}) : std::nullopt;
  };
  const auto old_bin = [&](uint64_t at) -> std::optional<AddressRange> {
    const uint64_t count = memory.number(at + 4, 4);
    const uint64_t end = memory.word(at + 16);
    const bool is_sound = end != 0 && end % kWord == 0 && count <= UINT16_MAX &&
                          static_cast<uint32_t>(memory.number(at, 4) + 1) <= count + 1;
    return is_sound ? std::optional(AddressRange{end - count * kWord, end}) : std::nullopt;
  };
  const auto in_a_row = [&](const auto& read_bin) -> std::optional<AddressRange> {
    const auto own = read_bin(bin);
    const auto is_before = [](const auto& one, const auto& other) {
      return one && other && one->end <= other->start && other->end - one->end - 1 < UINT16_MAX;
    };
    const auto before = read_bin(bin - kCacheBinSize);
    const auto after = read_bin(bin + kCacheBinSize);
    const bool has_row = (is_before(own, after) && is_before(after, read_bin(bin + 2 * kCacheBinSize))) ||
                         (is_before(before, own) && is_before(read_bin(bin - 2 * kCacheBinSize), before));
    return has_row ? own : std::nullopt;
  };
  const auto stack = in_a_row(new_bin);
  return stack ? stack : in_a_row(old_bin);
}

// Leaves out the blocks in the threads' caches, and those that hold the caches' stacks.
Blocks without_cached(const MemoryCopy& memory, const Blocks& blocks,
                      const std::vector<ThreadMemory>& threads) {
  std::vector<bool> unused(blocks.size());
  for (const ThreadMemory& thread : threads) {
    memory.for_each_word(thread.locals, [&](uint64_t bin, uint64_t) {
      if (memory.word(bin + 2 * kWord) == 0) return;
      const auto stack = filled_stack(memory, bin);
      // A thread that has ended has emptied its bins and freed their stacks, unless a fork has left it
      // behind.
      if (!stack || (stack->size() == 0 && thread.state == nullptr)) return;
      std::vector<uint32_t> cached;
      for (uint64_t entry = stack->start; entry < stack->end; entry += kWord) {
        cached.push_back(blocks.starting_at(memory.word(entry)));
        if (cached.back() == kNone || blocks[cached.back()].size != blocks[cached.front()].size) return;
      }
      for (const uint32_t block : cached) unused[block] = true;
      const uint32_t own = blocks.find(stack->end - 1);
      if (own != kNone && blocks[own].size > kShapes[0].page) unused[own] = true;
    });
  }
  return blocks.without(unused);
}

// Descriptors come from aligned mappings that begin with their own size.
AddressRange metadata_around(const MemoryCopy& memory, uint64_t descriptor) {
  constexpr uint64_t kLargest = 1 << 30;
  for (uint64_t start = descriptor / kMetadataAlignment * kMetadataAlignment; descriptor - start < kLargest;
       start -= kMetadataAlignment) {
    const uint64_t size = memory.word(start);
    if (size % kMetadataAlignment == 0 && size <= kLargest && start + size > descriptor)
      return {start, start + size};
  }
  return {descriptor, descriptor + kDescriptorSize};
}

std::vector<AddressRange> territory_of(const MemoryCopy& memory, const std::vector<Extent>& extents) {
  std::vector<AddressRange> territory;
  std::set<uint64_t> seen;
  for (const Extent& extent : extents) {
    if (!territory.empty() && territory.back().end == extent.pages.start) {
      territory.back().end = extent.pages.end;
    } else {
      territory.push_back(extent.pages);
    }
  }
  for (const Extent& extent : extents) {
    if (seen.contains(extent.descriptor / kMetadataAlignment)) continue;
    territory.push_back(metadata_around(memory, extent.descriptor));
    if (territory.back().size() > kDescriptorSize) seen.insert(extent.descriptor / kMetadataAlignment);
  }
  return territory;
}

Heap walk_tree(const MemoryCopy& memory, const Shape& shape, uint64_t root,
               const std::vector<ThreadMemory>& threads) {
  std::vector<std::pair<uint64_t, uint64_t>> nodes{{root, 0}};  // in order of what they stand for
  for (int height = shape.levels - 1; height > 0; --height) {
    for (const std::pair<uint64_t, uint64_t>& node : std::exchange(nodes, {})) {
      memory.for_each_word(
          {node.first, node.first + shape.fan_out() * kWord}, [&](uint64_t address, uint64_t child) {
            if (child != 0)
              nodes.emplace_back(child, node.second + (address - node.first) / kWord * shape.span(height));
          });
    }
  }
  std::vector<Extent> extents;
  for (const auto& [leaf, first_page] : nodes) add_extents_of_leaf(memory, shape, leaf, first_page, extents);
  for (const Build& build : kBuilds) {
    if (auto used = used_blocks(memory, extents, build, shape.page))
      return {without_cached(memory, Blocks(std::move(*used)), threads), territory_of(memory, extents), {}};
  }
  throw InconsistentHeap("the sizes and counts of jemalloc's {} extents do not add up", extents.size());
}

}  // namespace

std::optional<Heap> walk_heap(const MemoryCopy& memory, const Modules& modules,
                              const std::vector<ThreadMemory>& threads) {
  std::optional<Heap> heap;
  for (const Shape& shape : kShapes) {
    for (const auto& [root, first_page] : find_trees(memory, modules, shape, threads))
      (heap ? *heap : heap.emplace()).merge(walk_tree(memory, shape, root, threads));
    if (heap) break;
  }
  return heap;
}

}  // namespace gyre::heap::jemalloc
