#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "profiler/buffer/profile_entry.h"

namespace gyre::buffer {

// A stack of a thread's open labels, or of its open spans, with copies of their text.
//
// Only the owning thread changes it. That thread's signal handlers may read it at any moment, and may push
// and pop in pairs. The collector reads a copy while the thread is blocked. Zeroed memory is an empty stack.
class LabelStack {
 public:
  static constexpr uint32_t kMaxDepth = 512;
  static constexpr uint32_t kTextBytes = 16 << 10;
  static constexpr uint32_t kSlack = 32;

  struct Label {
    uint64_t anchor;  // a label's stack pointer, or a span's start time
    uint32_t line;
    std::string_view name;
    std::string_view category;
  };

  // A label that does not fit is counted but not stored, so that pops still match their pushes.
  [[gnu::always_inline]] void push(const Label& label) {
    push(label.anchor, label.line, label.name.size(), label.category.size(), [&](char* out) {
      copy(label.name, out);
      copy(label.category, out + label.name.size());
    });
  }

  // `write(out)` must copy the name and then the category to `out`. It may write up to kSlack bytes past
  // their end.
  template <class Write>
  [[gnu::always_inline]] void push(uint64_t anchor, uint32_t line, size_t name_size, size_t category_size,
                                   Write write) {
    const uint32_t depth = depth_.load(std::memory_order_relaxed);
    const bool all_are_stored = depth == ready_.load(std::memory_order_relaxed);
    // The depth is raised first. A signal handler that pushes meanwhile then sees an unfinished row, and
    // stores nothing.
    depth_.store(depth + 1, std::memory_order_relaxed);
    if (depth >= kMaxDepth || !all_are_stored) return;
    const uint32_t offset = depth == 0 ? 0 : rows_[depth - 1].end();
    if (offset + name_size + category_size > kTextBytes) return;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    rows_[depth] = {anchor, line, static_cast<uint16_t>(offset), static_cast<uint16_t>(name_size),
                    static_cast<uint16_t>(category_size)};
    write(text_ + offset);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ready_.store(depth + 1, std::memory_order_relaxed);
  }

  void pop() {
    const uint32_t depth = depth_.load(std::memory_order_relaxed);
    if (depth == 0) return;
    if (ready_.load(std::memory_order_relaxed) == depth) ready_.store(depth - 1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    depth_.store(depth - 1, std::memory_order_relaxed);
  }

  void clear() { depth_ = ready_ = 0; }

  // The number of labels that are stored, outermost first.
  uint32_t size() const { return std::min(ready_.load(std::memory_order_relaxed), kMaxDepth); }
  bool top_is_stored() const { return size() > 0 && size() == depth_.load(std::memory_order_relaxed); }

  Label operator[](uint32_t index) const {
    const Row& row = rows_[index];
    if (row.end() > kTextBytes) return {row.anchor, 0, "", ""};
    const char* name = text_ + row.offset;
    return {row.anchor, row.line, {name, row.name_size}, {name + row.name_size, row.category_size}};
  }

  // A reader in another process needs only this many leading bytes of the object to call `size`.
  static constexpr size_t kHeadBytes = 8;

 private:
  struct Row {
    uint64_t anchor;
    uint32_t line;
    uint16_t offset;
    uint16_t name_size;
    uint16_t category_size;

    uint32_t end() const { return offset + name_size + category_size; }
  };

  [[gnu::always_inline]] static void copy(std::string_view text, char* out) {
    for_each_word(
        text, [&](uint64_t word) { std::memcpy(std::exchange(out, out + sizeof word), &word, sizeof word); });
  }

  std::atomic<uint32_t> depth_;
  std::atomic<uint32_t> ready_;
  Row rows_[kMaxDepth];
  char text_[kTextBytes + kSlack];
};

}  // namespace gyre::buffer
