#include "profiler/heap/allocators/tcmalloc.h"

// tcmalloc divides its memory into spans of pages, each of which is free, one large block, or cut into small
// blocks of one size class. A radix tree of two levels leads from a page to its span. A freed block is on one
// of three linked lists: its thread's, a batch in its class's central list, or its span's. The array of
// central lists is a global in which each knows its own index, which is how it is found without symbols.
namespace gyre::heap::tcmalloc {
namespace {

constexpr int kPageShift = 13;
constexpr int kLeafBits = 18;
constexpr int kRootBits = 17;
constexpr uint64_t kMostClasses = 128;
constexpr uint64_t kSpansAtOnce = 128 << 10;  // the bytes that are set aside for descriptors at a time

// Offsets in a central list.
constexpr uint64_t kCentralSize = 1216;
constexpr uint64_t kIndexField = 8;
constexpr uint64_t kSpanRings[] = {16, 64};  // of the spans that have no free block, and of the others
constexpr uint64_t kBatchesField = 128;
constexpr uint64_t kBatchCountField = 1152;
constexpr uint64_t kMostBatches = 64;
// Offsets in a span's descriptor, which begins with the number of its first page.
constexpr uint64_t kPagesField = 8;
constexpr uint64_t kNextField = 16;
constexpr uint64_t kPreviousField = 24;
constexpr uint64_t kFreeListField = 32;
constexpr uint64_t kStateField = 40;
// A thread's cache begins with one of these lists for each class.
constexpr uint64_t kThreadListSize = 32;
constexpr uint64_t kLengthField = 8;
constexpr uint64_t kBlockSizeField = 24;

struct Span {
  Span(const MemoryCopy& memory, uint64_t descriptor) {
    const uint64_t first = memory.word(descriptor);
    const uint64_t state = memory.word(descriptor + kStateField);
    range = {first << kPageShift, (first + memory.word(descriptor + kPagesField)) << kPageShift};
    free_list = memory.word(descriptor + kFreeListField);
    handed_out = state & 0xffff;
    size_class = state >> 16 & 0xff;
    is_free = (state >> 24 & 3) != 0;
  }

  AddressRange range;
  uint64_t free_list;
  uint64_t handed_out;
  uint64_t size_class;  // 0 for a large block
  bool is_free;
};

bool is_central_list(const MemoryCopy& memory, uint64_t list, uint64_t size_class) {
  return memory.word(list + kIndexField) == size_class && std::ranges::all_of(kSpanRings, [&](uint64_t ring) {
           return memory.word(memory.word(list + ring + kNextField) + kPreviousField) == list + ring;
         });
}

class Walk {
 public:
  Walk(const MemoryCopy& memory, AddressRange module, uint64_t central)
      : memory_(memory), module_(module), central_(central) {}

  Heap run() {
    read_class_sizes();
    const uint64_t tree = find_tree();
    std::vector<Block> blocks;
    memory_.for_each_word({tree, tree + (kWord << kRootBits)}, [&](uint64_t address, uint64_t leaf) {
      if (leaf != 0) read_leaf(leaf, (address - tree) / kWord << kLeafBits, blocks);
    });
    all_ = Blocks(std::move(blocks));
    unused_.resize(all_.size());
    for (const auto& [first, length] : span_lists_) mark_list(first, length);
    mark_batches();
    mark_thread_caches();

    metadata_.push_back({central_, central_ + kMostClasses * kCentralSize});
    metadata_.insert(metadata_.end(), spans_.begin(), spans_.end());
    return {all_.without(unused_), std::move(metadata_), {}};
  }

 private:
  // The table is of 32-bit numbers, and begins with 0, 8, 16 and 32.
  void read_class_sizes() {
    memory_.for_each_word(module_, [&](uint64_t address, uint64_t value) {
      if (!sizes_.empty() || (value != uint64_t{8} << 32 && value != (uint64_t{16} << 32 | 8))) return;
      const uint64_t table = value >> 32 == 8 ? address : address - 4;
      std::vector<uint64_t> sizes{memory_.number(table, 4)};
      while (sizes.size() < kMostClasses && memory_.number(table + sizes.size() * 4, 4) > sizes.back())
        sizes.push_back(memory_.number(table + sizes.size() * 4, 4));
      const uint64_t last = sizes.size() - 1;
      if (sizes[0] == 0 && last > kMostClasses / 4 && is_central_list(memory_, central(last), last))
        sizes_ = sizes;
    });
    if (sizes_.empty()) throw InconsistentHeap("tcmalloc's table of sizes is not found");
  }

  uint64_t central(uint64_t size_class) const { return central_ + size_class * kCentralSize; }

  // The tree's first level is a global too, and leads to any span that is on a central list.
  uint64_t find_tree() const {
    uint64_t span = 0;
    for (uint64_t size_class = 1; size_class < sizes_.size(); ++size_class) {
      for (const uint64_t ring : kSpanRings) {
        const uint64_t first = memory_.word(central(size_class) + ring + kNextField);
        if (first != central(size_class) + ring) span = first;
      }
    }
    const uint64_t page = memory_.word(span);
    uint64_t tree = 0;
    memory_.for_each_word(module_, [&](uint64_t address, uint64_t leaf) {
      const uint64_t start = address - (page >> kLeafBits) * kWord;
      if (leaf != 0 && memory_.word(leaf + page % (1 << kLeafBits) * kWord) == span &&
          module_.contains(start))
        tree = start;
    });
    if (span == 0 || tree == 0) throw InconsistentHeap("tcmalloc's map of pages is not found");
    return tree;
  }

  // The entries of the pages inside a span may be stale.
  void read_leaf(uint64_t leaf, uint64_t first_page, std::vector<Block>& blocks) {
    memory_.for_each_word({leaf, leaf + (kWord << kLeafBits)}, [&](uint64_t address, uint64_t descriptor) {
      const uint64_t start = (first_page + (address - leaf) / kWord) << kPageShift;
      if (descriptor == 0 || (!spans_.empty() && start < spans_.back().end)) return;
      const Span span(memory_, descriptor);
      if (span.range.start != start) return;
      if (span.range.end <= start || span.size_class >= sizes_.size()) fail_at(start);
      spans_.push_back(span.range);
      if (metadata_.empty() || !metadata_.back().contains(descriptor))
        metadata_.push_back({descriptor, descriptor + kSpansAtOnce});
      if (span.is_free) return;
      const uint64_t size = span.size_class == 0 ? span.range.size() : sizes_[span.size_class];
      const uint64_t count = span.range.size() / size;
      if (count > UINT16_MAX || (span.size_class != 0 && span.handed_out > count)) fail_at(start);
      for (uint64_t index = 0; index < count; ++index) blocks.push_back({start + index * size, size});
      if (span.size_class != 0) span_lists_.emplace_back(span.free_list, count - span.handed_out);
    });
  }

  [[noreturn]] static void fail_at(uint64_t address) {
    throw InconsistentHeap("tcmalloc's records of the memory at {:#x} do not add up", address);
  }

  void mark_list(uint64_t first, std::optional<uint64_t> length) {
    uint64_t count = 0;
    for (uint64_t address = first; address != 0; address = memory_.word(address), ++count) {
      const uint32_t block = all_.starting_at(address);
      if (block == kNone || unused_[block]) fail_at(address);
      unused_[block] = true;
    }
    if (count != length.value_or(count)) fail_at(first);
  }

  void mark_batches() {
    for (uint64_t size_class = 1; size_class < sizes_.size(); ++size_class) {
      const uint64_t batches = memory_.number(central(size_class) + kBatchCountField, 4);
      if (batches > kMostBatches) fail_at(central(size_class));
      for (uint64_t batch = 0; batch < batches; ++batch)
        mark_list(memory_.word(central(size_class) + kBatchesField + batch * 2 * kWord), std::nullopt);
    }
  }

  // Each of a cache's lists knows its size. Searching for that also finds the caches that a fork has left
  // behind.
  void mark_thread_caches() {
    bool has_found = false;
    const auto try_cache = [&](uint64_t address, uint64_t value) {
      if (static_cast<uint32_t>(value) != sizes_[1]) return;
      const uint64_t cache = address - kThreadListSize - kBlockSizeField;
      for (uint64_t size_class = 2; size_class < sizes_.size(); ++size_class) {
        if (memory_.number(cache + size_class * kThreadListSize + kBlockSizeField, 4) != sizes_[size_class])
          return;
      }
      has_found = true;
      for (uint64_t size_class = 1; size_class < sizes_.size(); ++size_class) {
        const uint64_t list = cache + size_class * kThreadListSize;
        mark_list(memory_.word(list), memory_.number(list + kLengthField, 4));
      }
    };
    uint64_t start = 0;
    for (const AddressRange& span : spans_)
      memory_.for_each_word({std::exchange(start, span.end), span.start}, try_cache);
    memory_.for_each_word({start, UINT64_MAX}, try_cache);
    if (!has_found) throw InconsistentHeap("the caches of tcmalloc's threads are not found");
  }

  const MemoryCopy& memory_;
  const AddressRange module_;
  const uint64_t central_;
  std::vector<uint64_t> sizes_;
  std::vector<AddressRange> spans_;
  std::vector<AddressRange> metadata_;
  std::vector<std::pair<uint64_t, uint64_t>> span_lists_;  // the first block of each, and its length
  Blocks all_;
  std::vector<bool> unused_;
};

}  // namespace

std::optional<Heap> walk_heap(const MemoryCopy& memory, const Modules& modules) {
  for (const auto& module : modules.all()) {
    uint64_t central = 0;
    memory.for_each_word(module->range(), [&](uint64_t address, uint64_t value) {
      const uint64_t list = address - kIndexField;
      if (value == 1 && is_central_list(memory, list, 1) && is_central_list(memory, list + kCentralSize, 2))
        central = list - kCentralSize;
    });
    if (central != 0) return Walk(memory, module->range(), central).run();
  }
  return std::nullopt;
}

}  // namespace gyre::heap::tcmalloc
