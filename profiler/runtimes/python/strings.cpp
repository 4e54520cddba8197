#include "profiler/runtimes/python/strings.h"

#include <algorithm>

namespace gyre::runtimes::python {
namespace {

// Returns the number of bytes.
size_t encode(uint32_t character, char (&bytes)[4]) {
  // Python keeps each byte of a file's name that is not valid UTF-8 as one of these surrogates.
  const bool is_raw_byte = character >= 0xdc80 && character <= 0xdcff;
  if (character < 0x80 || is_raw_byte) {
    bytes[0] = static_cast<char>(character);
    return 1;
  }
  const size_t size = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i > 0; --i, character >>= 6)
    bytes[i] = static_cast<char>(0x80 | (character & 63));
  bytes[0] = static_cast<char>(0xf00 >> size | character);
  return size;
}

}  // namespace

bool is_instance(const Layout& layout, Memory& memory, uintptr_t object, Builtin type) {
  uintptr_t own_type = 0;
  uint32_t flags = 0;
  return memory.read(object + layout.object.type, own_type) &&
         memory.read(own_type + layout.type.flags, flags) && (flags & static_cast<uint32_t>(type)) != 0;
}

std::optional<std::string_view> read_string(const Layout& layout, Memory& memory, uintptr_t object,
                                            std::span<char> out, Keep keep) {
  if (!is_instance(layout, memory, object, Builtin::kString)) return std::nullopt;
  const char* header = memory.view(object, layout.string.ascii_data);
  const auto text = header != nullptr ? characters_of(layout, memory, object, header) : std::nullopt;
  if (!text) return std::nullopt;
  const size_t count = std::min(text->count, out.size());
  if (count == 0) return "";
  const bool from_end = keep == Keep::kEnd;
  const char* data =
      memory.view(text->address + (from_end ? text->count - count : 0) * text->width, count * text->width);
  if (data == nullptr) return std::nullopt;
  size_t used = 0;
  for (size_t done = 0; done < count; ++done) {
    const size_t index = from_end ? count - 1 - done : done;
    char bytes[4];
    const size_t size = encode(text->width == 1   ? field<uint8_t>(data, index)
                               : text->width == 2 ? field<uint16_t>(data, 2 * index)
                                                  : field<uint32_t>(data, 4 * index),
                               bytes);
    if (used + size > out.size()) break;
    char* place = &out[from_end ? out.size() - used - size : used];
    for (size_t i = 0; i < size; ++i) place[i] = bytes[i];
    used += size;
  }
  return std::string_view(out.data() + (from_end ? out.size() - used : 0), used);
}

}  // namespace gyre::runtimes::python
