#pragma once

#include <cstddef>
#include <cstdint>

namespace gyre::buffer {

// Lies in a private mapping of the library's that has addresses of the program's in it, such as the registers
// on a signal stack. A heap snapshot finds it by its first word, and takes nothing in the mapping for a root.
struct OwnMemory {
  static constexpr uint64_t check_at(uint64_t address) { return address ^ 0x9c5e'67f1'b3d2'a847; }

  void mark(const void* mapping, size_t size) {
    start = reinterpret_cast<uintptr_t>(mapping);
    end = start + size;
    check = check_at(reinterpret_cast<uintptr_t>(this));
  }

  uint64_t check;
  uint64_t start;
  uint64_t end;
};

}  // namespace gyre::buffer
