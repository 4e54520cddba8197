#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gyre::json {

// Many strings in one allocation.
class StringTable {
 public:
  uint32_t add(std::string_view text) {
    bytes_.append(text);
    ends_.push_back(bytes_.size());
    return size() - 1;
  }
  std::string_view operator[](uint32_t index) const {
    return {bytes_.data() + ends_[index], bytes_.data() + ends_[index + 1]};
  }
  uint32_t size() const { return ends_.size() - 1; }

 private:
  std::string bytes_;
  std::vector<uint64_t> ends_{0};
};

}  // namespace gyre::json
