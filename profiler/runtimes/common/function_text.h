#pragma once

#include <algorithm>

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes {

// Puts a function's name and then its file together in a Workspace. A name that is too long loses its end,
// and a file its start.
class FunctionText {
 public:
  FunctionText(Workspace& room, Memory& memory) : text_(room.text), memory_(memory) {}

  void add(std::string_view part) {
    const size_t room = (has_name_ ? Function::kMaxText : Function::kMaxName) - size_;
    if (has_name_ && part.size() > room) part.remove_prefix(part.size() - room);
    size_ = std::copy_n(part.data(), std::min(part.size(), room), text_ + size_) - text_;
  }
  // False if the bytes cannot be read.
  bool add(uintptr_t address, size_t size) {
    constexpr size_t kLongestText = 4096;
    const char* bytes = size <= kLongestText ? memory_.view(address, size) : nullptr;
    if (bytes != nullptr) add({bytes, size});
    return bytes != nullptr;
  }

  // The name so far, which the caller may change or cut.
  std::span<char> name() const { return {text_, has_name_ ? name_size_ : size_}; }
  void cut(size_t size) { size_ = size; }
  size_t size() const { return size_; }

  void end_name() {
    has_name_ = true;
    name_size_ = size_;
  }
  Function finish(uint32_t line, uint8_t tier = 0) const {
    return {{text_, name_size_}, {text_ + name_size_, size_ - name_size_}, line, tier};
  }

 private:
  char* const text_;
  Memory& memory_;
  size_t size_ = 0;
  size_t name_size_ = 0;
  bool has_name_ = false;
};

}  // namespace gyre::runtimes
