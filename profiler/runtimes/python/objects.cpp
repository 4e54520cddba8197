#include "profiler/runtimes/python/objects.h"

#include <algorithm>

#include "profiler/runtimes/python/strings.h"

namespace gyre::runtimes::python {
namespace {

// Bits of a type's flags, from 3.11 and from 3.13 on.
constexpr uint32_t kManagedDict = 1 << 4;
constexpr uint32_t kInlineValues = 1 << 2;
// Thread.__init__ sets the name before nearly all else, so this leaves room for a subclass's attributes.
constexpr uint64_t kMostAttributes = 128;

}  // namespace

uintptr_t ObjectReader::word(uintptr_t address) {
  uintptr_t value = 0;
  memory_.read(address, value);
  return value;
}

std::string_view ObjectReader::string(uintptr_t object) {
  return read_string(layout_, memory_, object, text_, Keep::kStart).value_or("");
}

uintptr_t ObjectReader::attribute(uintptr_t object, std::string_view name) {
  const uintptr_t type = word(object + layout_.object.type);
  const uintptr_t flags = word(type + layout_.type.flags);
  if (layout_.dict.managed == 0 || (flags & kManagedDict) == 0) {
    const auto offset = static_cast<int64_t>(word(type + layout_.type.dict));
    return offset > 0 ? in_dictionary(word(object + offset), name) : 0;
  }
  // An instance has only an array of values until something asks for its dictionary. 3.12 has one pointer for
  // both, which is one less than the address if it is that of the values.
  const uintptr_t managed = word(object - layout_.dict.managed);
  if (managed != 0 && managed % 2 == 0) return in_dictionary(managed, name);
  uintptr_t values = 0;
  if (layout_.minor == 11) {
    values = word(object - layout_.dict.managed - sizeof values);
  } else if (layout_.minor == 12) {
    values = managed != 0 ? managed + 1 : 0;
  } else if ((flags & kInlineValues) != 0) {
    values = object + word(type + layout_.type.size);
  }
  return values != 0 ? in_table(word(type + layout_.dict.shared_keys), values, name) : 0;
}

std::string_view ObjectReader::threading_function(uintptr_t frame) {
  const uintptr_t code = without_tags(word(frame + layout_.frame.code));
  const auto file = read_string(layout_, memory_, word(code + layout_.code.file), text_, Keep::kEnd);
  if (!file || !file->ends_with("/threading.py")) return {};
  std::string_view name = string(word(code + layout_.code.name));
  name.remove_prefix(name.rfind('.') + 1);
  return name;
}

uintptr_t ObjectReader::first_argument(uintptr_t frame) {
  return without_tags(word(frame + layout_.frame.locals));
}

// A PyDictKeysObject is a header, a hash table of indexes, and the entries in their order of insertion. An
// entry begins with a hash, except from 3.11 on in a table whose keys are all strings.
ObjectReader::Entries ObjectReader::entries_of(uintptr_t keys) {
  const uint64_t shape = word(keys + 8);
  if (layout_.minor < 11) {
    const uint64_t index_bytes = shape * (shape <= 0xff ? 1 : shape <= 0xffff ? 2 : 4);
    return {keys + 40 + index_bytes + 8, word(keys + 32), 24};
  }
  const uint64_t index_bytes = uint64_t{1} << (shape >> 8 & 63);
  const uint64_t hash_bytes = (shape >> 16 & 0xff) == 0 ? 8 : 0;
  return {keys + 32 + index_bytes + hash_bytes, word(keys + 24), hash_bytes + 16};
}

uintptr_t ObjectReader::in_dictionary(uintptr_t dictionary, std::string_view name) {
  const uintptr_t keys = dictionary + layout_.dict.keys;
  return in_table(word(keys), word(keys + sizeof keys), name);
}

// `values` is 0 if they are in the entries.
uintptr_t ObjectReader::in_table(uintptr_t keys, uintptr_t values, std::string_view name) {
  const Entries entries = entries_of(keys);
  for (uint64_t index = 0; index < std::min(entries.count, kMostAttributes); ++index) {
    const uintptr_t key = entries.first_key + index * entries.size;
    char text[16];
    if (read_string(layout_, memory_, word(key), text, Keep::kStart) != name) continue;
    return word(values != 0 ? values + layout_.dict.first_value + index * sizeof key : key + sizeof key);
  }
  return 0;
}

}  // namespace gyre::runtimes::python
