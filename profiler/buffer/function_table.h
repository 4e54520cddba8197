#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "profiler/buffer/profile_entry.h"
#include "profiler/runtimes/interface/runtime.h"

namespace gyre::buffer {

// A function of a language runtime as one run of bytes: this header, its name and its file. The channel, the
// records and the collector's history all keep it in this form.
struct FunctionRow {
  static constexpr size_t kMaxBytes = kMaxDynamicString;
  static constexpr int kLanguageBits = 5;
  using Bytes = char[kMaxBytes];

  static std::string_view pack(uint8_t language, const runtimes::Function& function, Bytes& out) {
    const FunctionRow header{
        static_cast<uint16_t>(sizeof header + function.name.size() + function.file.size()),
        static_cast<uint8_t>(function.tier << kLanguageBits | language),
        static_cast<uint8_t>(function.name.size()), function.line};
    std::memcpy(out, &header, sizeof header);
    std::ranges::copy(function.file, std::ranges::copy(function.name, out + sizeof header).out);
    return {out, header.size};
  }

  // `row` may be anything.
  static runtimes::Function unpack(std::string_view row) {
    FunctionRow header{};
    if (row.size() < sizeof header) return {};
    std::memcpy(&header, row.data(), sizeof header);
    row.remove_prefix(sizeof header);
    const std::string_view name(row.data(), std::min<size_t>(header.name_size, row.size()));
    row.remove_prefix(name.size());
    return {name, row, header.line, static_cast<uint8_t>(header.language >> kLanguageBits)};
  }
  static uint8_t language_of(std::string_view row) {
    return row.size() < sizeof(FunctionRow)
               ? 0
               : row[offsetof(FunctionRow, language)] & ((1 << kLanguageBits) - 1);
  }

  uint16_t size;     // of the whole row
  uint8_t language;  // and the tier above it
  uint8_t name_size;
  uint32_t line;
};
static_assert(sizeof(FunctionRow) + runtimes::Function::kMaxText <= FunctionRow::kMaxBytes &&
              runtimes::Function::kMaxName <= UINT8_MAX);

// The functions of language runtimes that have appeared in a stack, by id. Rows are never removed, so an id
// keeps its meaning after the function is freed or the process is killed. Any number of threads may add.
class FunctionTable {
 public:
  static constexpr size_t kWords = (4 << 20) / 8;

  // Returns the new row's id, which is its first word, or nothing if the table is full.
  std::optional<uint32_t> add(std::string_view row) {
    const size_t words = (row.size() + 7) / 8;
    const uint64_t first = used_.fetch_add(words, std::memory_order_relaxed);
    if (first > kWords - words) return std::nullopt;
    std::memcpy(&words_[first], row.data(), row.size());
    return first;
  }

  // Points into the table. Empty if there is no such row.
  std::string_view find(uint32_t id) const {
    if (id >= kWords) return {};
    const auto size = static_cast<uint16_t>(words_[id]);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // the check below must use the copy
    if (size > FunctionRow::kMaxBytes || size > (kWords - id) * 8) return {};
    return {reinterpret_cast<const char*>(&words_[id]), size};
  }

  // The same for a table and its copies, in which ids mean the same.
  uint64_t epoch() const { return epoch_; }
  void begin(uint64_t epoch) { epoch_ = epoch; }

  void copy_from(const FunctionTable& other) {
    const uint64_t used = std::min<uint64_t>(other.used_, kWords);
    std::memcpy(words_, other.words_, used * 8);
    used_ = used;
    epoch_ = other.epoch_;
  }

 private:
  std::atomic<uint64_t> used_;
  uint64_t epoch_;
  uint64_t words_[kWords];
};

}  // namespace gyre::buffer
