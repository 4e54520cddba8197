#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "profiler/runtimes/python/layout.h"

namespace gyre::runtimes::python {

// Where a str object has its characters.
struct Characters {
  uintptr_t address;
  uint64_t count;
  uint32_t width;  // 1, 2 or 4 bytes
};

// `header` is a view of the object's first `layout.string.ascii_data` bytes. Empty if they make no sense.
inline std::optional<Characters> characters_of(const Layout& layout, Memory& memory, uintptr_t object,
                                               const char* header) {
  const uint32_t state = field<uint32_t>(header, layout.string.state) >> layout.string.kind_shift;
  const bool is_compact = (state & 8) != 0;
  const bool is_ascii = (state & 16) != 0;
  Characters found{object + (is_compact && is_ascii ? layout.string.ascii_data : layout.string.data),
                   field(header, layout.string.length), state & 7};
  if (found.width != 1 && found.width != 2 && found.width != 4) return std::nullopt;
  // An instance of a subclass of str has a pointer in place of its characters.
  if (!is_compact && !memory.read(found.address, found.address)) return std::nullopt;
  return found;
}

// As bits of a type's flags.
enum class Builtin : uint32_t { kBytes = 1 << 27, kString = 1 << 28, kType = 1U << 31 };

bool is_instance(const Layout& layout, Memory& memory, uintptr_t object, Builtin type);

enum class Keep : uint8_t { kStart, kEnd };

// Converts a str object to UTF-8 in `out`, and keeps one end of it if it does not fit. Every read is checked.
std::optional<std::string_view> read_string(const Layout& layout, Memory& memory, uintptr_t object,
                                            std::span<char> out, Keep keep);

}  // namespace gyre::runtimes::python
