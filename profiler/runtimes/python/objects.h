#pragma once

#include <span>
#include <string_view>

#include "profiler/runtimes/python/layout.h"

namespace gyre::runtimes::python {

// Reads Python objects that other threads may change or free meanwhile. Every read is checked, and what
// cannot be read counts as a null pointer or as empty text.
class ObjectReader {
 public:
  // The text that a function returns is in `text`, until the next call.
  ObjectReader(const Layout& layout, Memory& memory, std::span<char> text)
      : layout_(layout), memory_(memory), text_(text) {}

  uintptr_t word(uintptr_t address);
  std::string_view string(uintptr_t object);
  // Only an attribute that the instance has by itself, with a name of up to 15 bytes.
  uintptr_t attribute(uintptr_t object, std::string_view name);

  // The name of a frame's function without its class, if it is one of the `threading` module.
  std::string_view threading_function(uintptr_t frame);
  uintptr_t first_argument(uintptr_t frame);

 private:
  struct Entries {
    uintptr_t first_key;  // each key is followed by its value
    uint64_t count, size;
  };

  Entries entries_of(uintptr_t keys);
  uintptr_t in_dictionary(uintptr_t dictionary, std::string_view name);
  uintptr_t in_table(uintptr_t keys, uintptr_t values, std::string_view name);

  const Layout& layout_;
  Memory& memory_;
  std::span<char> text_;
};

}  // namespace gyre::runtimes::python
