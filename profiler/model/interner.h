#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

namespace gyre::model {

// A table that holds each value once, and numbers them in order of arrival.
template <class Value>
class Interner {
 public:
  uint32_t intern(const Value& value) {
    const auto [place, is_new] = indices_.try_emplace(value, values_.size());
    if (is_new) values_.push_back(value);
    return place->second;
  }

  const Value& operator[](uint32_t index) const { return values_[index]; }
  const std::vector<Value>& values() const { return values_; }
  uint32_t size() const { return values_.size(); }

  // Not counting what the values own.
  size_t bytes() const {
    return values_.capacity() * sizeof(Value) +
           indices_.capacity() * (sizeof(std::pair<Value, uint32_t>) + 1);
  }

  // From now on a value may be added a second time.
  void forget_indices() { indices_ = {}; }

  // Keeps the values, and gives up the means to add more.
  void freeze() {
    forget_indices();
    values_.shrink_to_fit();
  }

 private:
  std::vector<Value> values_;
  absl::flat_hash_map<Value, uint32_t> indices_;
};

}  // namespace gyre::model
