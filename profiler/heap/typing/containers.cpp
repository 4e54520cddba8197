#include "profiler/heap/typing/containers.h"

#include <bit>

namespace gyre::heap {
namespace {

constexpr uint64_t kLargestStorage = uint64_t{1} << 44;

class Reader {
 public:
  Reader(const MemoryCopy& memory, const Container& layout, uint64_t address, StorageCheck accepts,
         Contents& contents)
      : memory_(memory), layout_(layout), address_(address), accepts_(accepts), contents_(contents) {}

  bool read() {
    switch (layout_.kind) {
      case Container::kVector:
        return read_vector();
      case Container::kGnuString:
        return read_gnu_string();
      case Container::kLlvmString:
        return read_llvm_string();
      case Container::kGnuDeque:
        return read_gnu_deque();
      case Container::kLlvmDeque:
        return read_llvm_deque();
      case Container::kChain:
        return read_buckets() && read_chain() && has_stated_length();
      case Container::kGnuTree:
        return read_tree(kWord, 2 * kWord) && has_stated_length();
      case Container::kLlvmTree:
        return read_tree(2 * kWord, 0) && has_stated_length();
      case Container::kBuffer:
        return read_rust_buffer();
      case Container::kRustPointer:
        return read_counted_slice();
      case Container::kSwissTable:
        return read_swiss_table() && has_stated_length();
      case Container::kBTree:
        return read_btree() && has_stated_length();
      default:
        return false;
    }
  }

 private:
  uint64_t field(uint64_t offset) const { return memory_.number(address_ + offset); }
  bool has_stated_length() const {
    return layout_.length == Container::kAbsent || field(layout_.length) == contents_.entries;
  }

  bool add_storage(uint64_t address, uint64_t count, uint64_t size) {
    if (count > kLargestStorage / size || !accepts_({address, count * size})) return false;
    contents_.storage.push_back({address, count * size});
    return true;
  }

  void add_row(uint64_t address, uint64_t count) {
    if (count == 0) return;
    contents_.rows.push_back({address, count});
    contents_.entries += count;
  }

  // The entries begin at the index `first`, and wrap around.
  bool add_buffer(uint64_t start, uint64_t length, uint64_t capacity, uint64_t first = 0) {
    if (capacity == 0) return length == 0;
    if (length > capacity || first >= capacity || !add_storage(start, capacity, layout_.stride)) return false;
    const uint64_t before_end = std::min(length, capacity - first);
    add_row(start + first * layout_.stride, before_end);
    add_row(start, length - before_end);
    contents_.unused = (capacity - length) * layout_.stride;
    return true;
  }

  bool read_vector() {
    const uint64_t start = field(layout_.first);
    const uint64_t used = field(layout_.first + kWord) - start;
    const uint64_t room = field(layout_.first + 2 * kWord) - start;
    return used % layout_.stride == 0 && room % layout_.stride == 0 &&
           add_buffer(start, used / layout_.stride, room / layout_.stride);
  }

  // A short string lies in the object itself.
  bool read_gnu_string() {
    return field(0) == address_ + 2 * kWord || add_buffer(field(0), field(kWord) + 1, field(2 * kWord) + 1);
  }
  bool read_llvm_string() {
    return field(0) % 2 == 0 || add_buffer(field(2 * kWord), field(kWord) + 1, field(0) - 1);
  }

  // The entries of a deque are those from the index `first` up to `last` in its chunks, taken as one array.
  bool add_chunks(AddressRange table, uint64_t per_chunk, uint64_t first, uint64_t last) {
    const uint64_t capacity = table.size() / kWord * per_chunk;
    if (first > last || last > capacity) return false;
    for (uint64_t entry = table.start, start = 0; entry < table.end; entry += kWord, start += per_chunk) {
      const uint64_t chunk = memory_.word(entry);
      if (!add_storage(chunk, per_chunk, layout_.stride)) return false;
      const uint64_t from = std::clamp(first, start, start + per_chunk);
      add_row(chunk + (from - start) * layout_.stride, std::clamp(last, from, start + per_chunk) - from);
    }
    contents_.unused = (capacity - (last - first)) * layout_.stride;
    return true;
  }

  // After the table and its size come two iterators, each with its entry, its chunk's two ends, and its place
  // in the table.
  bool read_gnu_deque() {
    const auto word = [&](uint64_t index) { return field(layout_.table + index * kWord); };
    const AddressRange used{word(5), word(9) + kWord};
    if (!add_storage(word(0), word(1), kWord) || used.start < word(0) || used.start >= used.end ||
        used.end > word(0) + word(1) * kWord) {
      return false;
    }
    const uint64_t per_chunk = std::max<uint64_t>(512 / layout_.stride, 1);
    return add_chunks(used, per_chunk, (word(2) - word(3)) / layout_.stride,
                      (used.size() / kWord - 1) * per_chunk + (word(6) - word(7)) / layout_.stride);
  }

  // The table's start, its used part and its end; then the first index and the length.
  bool read_llvm_deque() {
    const auto word = [&](uint64_t index) { return field(index * kWord); };
    if (word(0) == 0) return word(5) == 0;
    const uint64_t per_chunk = layout_.stride < 256 ? 4096 / layout_.stride : 16;
    return word(0) <= word(1) && word(1) <= word(2) && word(2) <= word(3) &&
           add_storage(word(0), word(3) - word(0), 1) &&
           add_chunks({word(1), word(2)}, per_chunk, word(4), word(4) + word(5));
  }

  // libstdc++ keeps a single bucket in the table itself.
  bool read_buckets() {
    if (layout_.table == Container::kAbsent) return true;
    const uint64_t buckets = field(layout_.table);
    const uint64_t count = field(layout_.capacity);
    if (buckets == 0 || (count == 1 && buckets - address_ < 8 * kWord)) return true;
    contents_.unused = (count - std::min(count, field(layout_.length))) * kWord;
    return add_storage(buckets, count, kWord);
  }

  // A cycle is found by Brent's method: the node at each power of two is remembered.
  bool read_chain() {
    const uint64_t end = layout_.head == Container::kAbsent ? 0 : address_ + layout_.head;
    uint64_t remembered = 0;
    for (uint64_t node = field(layout_.first); node != end; node = memory_.word(node + layout_.link)) {
      if (node == remembered || !add_storage(node, 1, layout_.stride)) return false;
      add_row(node, 1);
      if (std::has_single_bit(contents_.entries)) remembered = node;
    }
    return true;
  }

  // Each node names its parent, so none can be reached twice.
  bool read_tree(uint64_t parent_offset, uint64_t children_offset) {
    std::vector<std::pair<uint64_t, uint64_t>> nodes_and_parents{
        {field(layout_.first), address_ + layout_.head}};
    while (!nodes_and_parents.empty()) {
      const auto [node, parent] = nodes_and_parents.back();
      nodes_and_parents.pop_back();
      if (node == 0) continue;
      const uint64_t left = memory_.word(node + children_offset);
      const uint64_t right = memory_.word(node + children_offset + kWord);
      if (memory_.word(node + parent_offset) != parent || (left == right && left != 0) ||
          !add_storage(node, 1, layout_.stride)) {
        return false;
      }
      add_row(node, 1);
      nodes_and_parents.insert(nodes_and_parents.end(), {{right, node}, {left, node}});
    }
    return true;
  }

  bool read_rust_buffer() {
    const uint64_t capacity = field(layout_.capacity);
    const uint64_t first = layout_.head == Container::kAbsent ? 0 : field(layout_.head);
    const uint64_t length = layout_.tail == Container::kAbsent
                                ? field(layout_.length)
                                : (field(layout_.tail) - first) & (capacity - 1);
    return add_buffer(field(layout_.first), length, capacity, first);
  }

  bool read_counted_slice() {
    const uint64_t length = field(layout_.length);
    if (length > kLargestStorage / layout_.stride) return false;
    add_row(field(layout_.first), length);
    return add_storage(field(layout_.first), layout_.element_offset + length * layout_.stride, 1);
  }

  // The entries lie below the control bytes, the first highest. A full one has a control byte below 128.
  bool read_swiss_table() {
    constexpr uint64_t kGroupSize = 16;
    const uint64_t control = field(layout_.first);
    const uint64_t buckets = field(layout_.capacity) + 1;
    if (buckets == 1) return true;
    if (!std::has_single_bit(buckets) || buckets > kLargestStorage / layout_.stride) return false;
    const uint64_t below = align_up(buckets * layout_.stride, kGroupSize);
    if (!add_storage(control - below, below + buckets + kGroupSize, 1)) return false;
    for (uint64_t index = 0; index < buckets; ++index) {
      if (memory_.number(control + index, 1) < 128) add_row(control - (index + 1) * layout_.stride, 1);
    }
    contents_.unused = (buckets - contents_.entries) * layout_.stride;
    return true;
  }

  // An inner node is a leaf followed by its children.
  bool read_btree() {
    constexpr uint64_t kMostKeys = 11;
    constexpr uint64_t kHighestTree = 20;
    if (field(layout_.first) == 0) return true;
    if (field(layout_.table) > kHighestTree) return false;
    std::vector<std::pair<uint64_t, uint64_t>> nodes_and_heights{
        {field(layout_.first), field(layout_.table)}};
    while (!nodes_and_heights.empty() && contents_.storage.size() <= field(layout_.length)) {
      const auto [node, height] = nodes_and_heights.back();
      nodes_and_heights.pop_back();
      const uint64_t keys = memory_.number(node + layout_.link, 2);
      if (keys > kMostKeys ||
          !add_storage(node, 1, layout_.stride + (height == 0 ? 0 : (kMostKeys + 1) * kWord)))
        return false;
      add_row(node, keys);
      contents_.unused += (kMostKeys - keys) * (layout_.key->size + layout_.element->size);
      for (uint64_t child = 0; height > 0 && child <= keys; ++child)
        nodes_and_heights.emplace_back(memory_.word(node + layout_.stride + child * kWord), height - 1);
    }
    return nodes_and_heights.empty();
  }

  const MemoryCopy& memory_;
  const Container& layout_;
  const uint64_t address_;
  const StorageCheck accepts_;
  Contents& contents_;
};

}  // namespace

bool read_container(const MemoryCopy& memory, const Container& layout, uint64_t address, StorageCheck accepts,
                    Contents& contents) {
  contents.storage.clear();
  contents.rows.clear();
  contents.entries = contents.unused = 0;
  return Reader(memory, layout, address, accepts, contents).read();
}

}  // namespace gyre::heap
