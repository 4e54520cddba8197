#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace gyre::symbols {

// A buffer for a part of a file. A zero follows it, so that a string in it always ends, and a large
// one goes back to the system when it is freed.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(size_t size);  // zeroed; empty if there is no memory for it
  Bytes(Bytes&& other) noexcept { *this = std::move(other); }
  Bytes& operator=(Bytes&& other) noexcept;
  ~Bytes();

  // A view of the file, which changes with it. Read it under a MappingGuard.
  static Bytes map(int file, uint64_t offset, size_t size);

  char* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }
  const char* string_at(size_t offset) const { return offset < size_ ? data_ + offset : ""; }

  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }

 private:
  bool reserve_pages(size_t size);

  char* data_ = nullptr;
  size_t size_ = 0;
  std::span<char> pages_;  // empty if it is from the heap
};

// The T at `offset`, if all of it is there.
template <class T>
std::optional<T> load(std::string_view bytes, size_t offset = 0) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

}  // namespace gyre::symbols
