#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gyre::runtimes {

// The memory of the process that a runtime lives in, for the length of one walk. It is either the walker's
// own process or another. A view is valid until the next call.
class Memory {
 public:
  // The bytes at `address`, or null if they cannot all be read. It never faults, whatever the address. The
  // first view of a page costs a system call.
  const char* view(uintptr_t address, size_t size) {
    const uintptr_t offset = address - window_start_;
    if (offset < window_size_ && size <= window_size_ - offset) [[likely]]
      return window_ + offset;
    return fetch(address, size);
  }

  // The same for memory that the walked thread is known to keep alive, which costs nothing in its own
  // process. The caller must have checked the chain of references that leads from the thread to the address.
  const char* view_held(uintptr_t address, size_t size) {
    return is_own_ ? reinterpret_cast<const char*>(address) : view(address, size);
  }

  template <class T>
  bool read(uintptr_t address, T& value) {
    const char* bytes = view(address, sizeof value);
    if (bytes != nullptr) std::memcpy(&value, bytes, sizeof value);
    return bytes != nullptr;
  }

  // 0 if it cannot be read.
  template <class T = uintptr_t>
  T at(uintptr_t address) {
    T value{};
    read(address, value);
    return value;
  }

 protected:
  explicit Memory(bool is_own) : is_own_(is_own) {}
  ~Memory() = default;

  virtual const char* fetch(uintptr_t address, size_t size) = 0;

  // Lets `view` serve this range from `bytes`, without a call of `fetch`.
  void set_window(uintptr_t start, size_t size, const char* bytes) {
    window_start_ = start;
    window_size_ = size;
    window_ = bytes;
  }

 private:
  uintptr_t window_start_ = 0;
  size_t window_size_ = 0;
  const char* window_ = nullptr;
  bool is_own_;
};

// A member of a structure that has been viewed.
template <class T = uintptr_t>
T field(const char* object, size_t offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

}  // namespace gyre::runtimes
