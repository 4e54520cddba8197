#include "profiler/runtimes/python/code_reader.h"

#include <algorithm>
#include <bit>

#include "profiler/runtimes/python/line_table.h"
#include "profiler/runtimes/python/strings.h"

namespace gyre::runtimes::python {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
constexpr uint64_t kInstructionBytes = 2;
// Lines beyond this much of a table are not looked up. It covers a function of some 8,000 lines.
constexpr uint64_t kLongestTable = 256 << 10;

uint64_t mix(uint64_t hash, uint64_t word) { return std::rotl((hash ^ word) * kMultiplier, 29); }

uint64_t hash_bytes(const char* bytes, size_t size) {
  uint64_t hash = size;
  if (bytes == nullptr) return hash;
  if (size < 8) {
    for (size_t i = 0; i < size; ++i) hash = hash << 8 | static_cast<uint8_t>(bytes[i]);
    return hash;
  }
  for (size_t i = 0; i + 8 < size; i += 8) hash = mix(hash, field(bytes, i));
  return mix(hash, field(bytes, size - 8));
}

size_t viewed_size(const Layout& layout) { return std::max(layout.code.instructions, layout.code.lines + 8); }

}  // namespace

// Where there is no serial number, the strings of a cached object are read without a check, so it must be
// alive. A freed object has no references, and the allocator's pointers lie over its count or its type.
[[gnu::always_inline]] inline bool CodeReader::load(const char* object, Code& code) const {
  if (object == nullptr) return false;
  const auto& at = layout_.code;
  code = {.type = field(object, layout_.object.type),
          .name = field(object, at.name),
          .file = field(object, at.file),
          .lines = field(object, at.lines),
          .copies = field(object, at.copies),
          .size = field(object, layout_.object.size),
          .first_line = field<uint32_t>(object, at.first_line),
          .serial = at.serial != 0 ? field<uint32_t>(object, at.serial) : 0};
  return at.serial != 0 || field(object, 0) - 1 < UINT32_MAX;
}

[[gnu::always_inline]] inline uint64_t CodeReader::hash_fields(const Code& code,
                                                               uintptr_t instruction) const {
  // Two chains are quicker than one.
  const uint64_t pointers = mix(mix(mix(code.type, code.name << 8), code.file), code.lines);
  return pointers + mix(mix(epoch_, instruction), uint64_t{code.serial} << 32 | code.first_line);
}

[[gnu::always_inline]] inline uint64_t CodeReader::hash_string(uintptr_t string) {
  const char* header = memory_.view_held(string, layout_.string.ascii_data);
  const auto text = header != nullptr ? characters_of(layout_, memory_, string, header) : std::nullopt;
  if (!text) return 0;
  const size_t size = std::min<uint64_t>(text->count, 8 * Function::kMaxText) * text->width;
  return hash_bytes(memory_.view_held(text->address, size), size);
}

[[gnu::always_inline]] inline uint64_t CodeReader::hash_text(const Code& code, uint64_t table_bytes) {
  if (layout_.code.serial != 0) return 0;
  if (code.file != last_file_) last_file_hash_ = hash_string(last_file_ = code.file);
  const char* table = memory_.view_held(code.lines, layout_.bytes.data);
  const uint64_t table_size = table != nullptr ? field(table, layout_.object.size) : 0;
  table_bytes = std::min(table_bytes, table_size);
  const uint64_t lines =
      hash_bytes(memory_.view_held(code.lines + layout_.bytes.data, table_bytes), table_bytes);
  return mix(mix(last_file_hash_ + table_size, hash_string(code.name)), lines);
}

bool CodeReader::describe(const Position& position, bool is_held, Frame& frame) {
  const uint64_t index =
      (position.code * 31 + position.instruction) * kMultiplier >> (64 - CodeCache::kIndexBits);
  CodeCache::Entry& entry = cache_.entries[index];
  const uint64_t sequence = entry.sequence.load(std::memory_order_acquire);
  const uint64_t address = entry.code.load(kRelaxed);
  const uint64_t fields = entry.fields.load(kRelaxed);
  const uint64_t text = entry.text.load(kRelaxed);
  const uint64_t table_bytes = entry.table_bytes.load(kRelaxed);
  const uint64_t result = entry.result.load(kRelaxed);
  std::atomic_thread_fence(std::memory_order_acquire);
  if (address != position.code || address == 0 || sequence % 2 != 0 ||
      entry.sequence.load(kRelaxed) != sequence)
    return read_and_remember(position, entry, frame);

  // Only addresses that have been checked before are read unchecked, and only while the frame holds them.
  const size_t size = viewed_size(layout_);
  Code code;
  if (!load(is_held ? memory_.view_held(address, size) : memory_.view(address, size), code)) return false;
  if (hash_fields(code, position.instruction) != fields || hash_text(code, table_bytes) != text)
    return read_and_remember(position, entry, frame);
  frame.function = result >> 32;
  frame.line = static_cast<uint32_t>(result);
  return true;
}

// The address of PyCode_Type is no help, since the executable may have a copy of it that is used instead.
bool CodeReader::is_code_type(uintptr_t type) {
  constexpr std::string_view kName("code", sizeof "code");
  uintptr_t name = 0;
  const char* text =
      memory_.read(type + layout_.type.name, name) ? memory_.view(name, kName.size()) : nullptr;
  return text != nullptr && std::string_view(text, kName.size()) == kName;
}

// In bytes from the first instruction. Empty if the frame has not begun to run.
std::optional<uint64_t> CodeReader::offset_of(const Position& position, const Code& code) {
  if (layout_.has_frame_objects()) {
    const auto last = static_cast<int32_t>(position.instruction);
    if (last < 0) return std::nullopt;
    return layout_.minor == 9 ? last : last * kInstructionBytes;
  }
  uintptr_t first = position.code + layout_.code.instructions;
  // The copies are an array of pointers after its length.
  if (position.copy_index != 0 && !memory_.read(code.copies + 8 * (position.copy_index + uint64_t{1}), first))
    return std::nullopt;
  const uint64_t offset = position.instruction - first;
  return offset / kInstructionBytes < code.size ? std::optional(offset) : std::nullopt;
}

bool CodeReader::read_and_remember(const Position& position, CodeCache::Entry& entry, Frame& frame) {
  Code code;
  uint64_t table_size = 0;
  if (!load(memory_.view(position.code, viewed_size(layout_)), code) || !is_code_type(code.type) ||
      !is_instance(layout_, memory_, code.lines, Builtin::kBytes) ||
      !memory_.read(code.lines + layout_.object.size, table_size)) {
    return false;
  }
  FoundLine found;
  if (const auto offset = offset_of(position, code); offset && table_size > 0) {
    const size_t size = std::min(table_size, kLongestTable);
    const char* table = memory_.view(code.lines + layout_.bytes.data, size);
    if (table == nullptr) return false;
    found = find_line(layout_.minor, {table, size}, *offset);
    if (found.bytes == kLongestTable) found.is_found = false;
  }
  // A module's first instruction is on line 0.
  frame.line = found.is_found ? std::clamp<int64_t>(int64_t{code.first_line} + found.delta, 1, INT32_MAX) : 0;

  const std::span<char> text = room_.text;
  const auto name = read_string(layout_, memory_, code.name, text.first(Function::kMaxName), Keep::kStart);
  const auto file =
      name ? read_string(layout_, memory_, code.file, text.subspan(name->size()), Keep::kEnd) : std::nullopt;
  if (!name || !file) return false;
  // The interpreter puts a frame of its own under an __init__ that it calls inline. That has no first line.
  const bool is_hidden = code.first_line == 0 && code.name == code.file;
  const auto function = is_hidden ? kHidden : names_.add({*name, *file, code.first_line});
  if (!function) return false;
  frame.function = *function;
  if (frame.function >= Names::kFirstTemporary) return true;

  const uint64_t text_hash = hash_text(code, found.bytes);
  uint64_t sequence = entry.sequence.load(kRelaxed);
  if (sequence % 2 != 0 || !entry.sequence.compare_exchange_strong(sequence, sequence + 1)) return true;
  entry.code.store(position.code, kRelaxed);
  entry.fields.store(hash_fields(code, position.instruction), kRelaxed);
  entry.text.store(text_hash, kRelaxed);
  entry.table_bytes.store(found.bytes, kRelaxed);
  entry.result.store(uint64_t{frame.function} << 32 | frame.line, kRelaxed);
  entry.sequence.store(sequence + 2, std::memory_order_release);
  return true;
}

}  // namespace gyre::runtimes::python
