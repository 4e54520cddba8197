#pragma once

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes {

inline uint64_t hash_of(std::initializer_list<uint64_t> words) {
  uint64_t hash = 0x243f6a8885a308d3;
  for (const uint64_t word : words) {
    const auto product = static_cast<unsigned __int128>(hash ^ word) * 0x9e3779b97f4a7c15;
    hash = static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  }
  return hash;
}

// What places in a runtime's code have turned out to be, shared by all threads. Zeroed memory is an empty
// cache. A key is a hash of all that tells the place from one which may later have its address. An entry is
// checked against its key and its own words, so one that two threads have written at once is not used.
class FrameCache {
 public:
  struct Value {
    uint32_t function;
    uint32_t line;
    uint64_t extra;
  };

  std::optional<Value> find(uint64_t key) const {
    const Entry& entry = entries_[key % std::size(entries_)];
    const uint64_t place = entry.place.load(std::memory_order_acquire);
    const uint64_t extra = entry.extra.load(std::memory_order_relaxed);
    if (entry.check.load(std::memory_order_relaxed) != hash_of({key, place, extra})) return std::nullopt;
    return Value{static_cast<uint32_t>(place >> 32), static_cast<uint32_t>(place), extra};
  }

  void add(uint64_t key, const Value& value) {
    if (value.function >= Names::kFirstTemporary) return;
    Entry& entry = entries_[key % std::size(entries_)];
    const uint64_t place = uint64_t{value.function} << 32 | value.line;
    entry.check.store(hash_of({key, place, value.extra}), std::memory_order_relaxed);
    entry.extra.store(value.extra, std::memory_order_relaxed);
    entry.place.store(place, std::memory_order_release);
  }

 private:
  struct Entry {
    std::atomic<uint64_t> check;
    std::atomic<uint64_t> place;
    std::atomic<uint64_t> extra;
  };

  Entry entries_[1 << 14];
};

}  // namespace gyre::runtimes
