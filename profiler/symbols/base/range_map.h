#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gyre::symbols {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return address >= start && address < end; }
  uint64_t size() const { return end - start; }
};

// Values by address range: add them all, `sort`, then `find`. Where ranges overlap, the one that
// starts last wins, and among those that start together, the one that was added first.
template <class Value>
class RangeMap {
 public:
  struct Entry {
    AddressRange range;
    Value value;
    size_t enclosing;  // the entry to try next for an address past this one's end
  };

  void add(AddressRange range, Value value) {
    if (range.start < range.end) entries_.push_back({range, value, kNone});
  }

  void sort() {
    std::ranges::reverse(entries_);
    std::ranges::stable_sort(entries_, {}, start_of);
    for (size_t i = 1; i < entries_.size(); ++i) {
      entries_[i].enclosing = first_reaching(i - 1, entries_[i].range.end);
    }
  }

  const Entry* find(uint64_t address) const {
    const auto after = std::ranges::upper_bound(entries_, address, {}, start_of);
    if (after == entries_.begin()) return nullptr;
    const size_t index = first_reaching(after - entries_.begin() - 1, address);
    return index == kNone ? nullptr : &entries_[index];
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  static uint64_t start_of(const Entry& entry) { return entry.range.start; }

  size_t first_reaching(size_t index, uint64_t address) const {
    while (index != kNone && entries_[index].range.end <= address) index = entries_[index].enclosing;
    return index;
  }

  std::vector<Entry> entries_;
};

}  // namespace gyre::symbols
