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

constexpr uint64_t kLongestPath = 4096;
// The function of a frame that is left out.
constexpr uint32_t kHidden = Names::kFirstTemporary - 1;

[[gnu::always_inline]] inline uint64_t mix(uint64_t first, uint64_t second) {
  const auto product = static_cast<unsigned __int128>(first ^ kMultiplier) * (second ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Text always follows an object's header, so for short text the last bytes of that are hashed too.
[[gnu::always_inline]] inline uint64_t hash_text(Memory& memory, uintptr_t address, size_t size) {
  constexpr size_t kStep = 16;
  const size_t padded = std::max(size, kStep);
  const char* bytes = memory.view_held(address + size - padded, padded);
  if (bytes == nullptr) return 0;
  uint64_t hash = size;
  for (size_t i = 0; i + kStep < padded; i += kStep) hash = mix(field(bytes, i), field(bytes, i + 8) ^ hash);
  return mix(field(bytes, padded - kStep), field(bytes, padded - 8) ^ hash);
}

size_t viewed_size(const Layout& layout) { return std::max(layout.code.instructions, layout.code.lines + 8); }

}  // namespace

[[gnu::always_inline]] inline CodeReader::Code CodeReader::fields_of(const char* object) const {
  const auto& at = layout_.code;
  return {.name = field(object, at.name),
          .file = field(object, at.file),
          .lines = field(object, at.lines),
          .first_line = field<uint32_t>(object, at.first_line),
          .serial = at.serial != 0 ? field<uint32_t>(object, at.serial) : 0};
}

// Where there is no serial number, the strings of a cached object are read without a check, so it must be
// alive. A freed object has no references, and the allocator's pointers lie over its count or its type.
[[gnu::always_inline]] inline bool CodeReader::is_alive(const char* object, uintptr_t type) const {
  return object != nullptr && field(object, layout_.object.type) == type &&
         (layout_.code.serial != 0 || field(object, 0) - 1 < UINT32_MAX);
}

[[gnu::always_inline]] inline uint64_t CodeReader::hash_string(uintptr_t string) {
  const char* header = memory_.view_held(string, layout_.string.ascii_data);
  if (header == nullptr) return 0;
  // Most names have been hashed by Python itself, which keeps that just after the length.
  if (const uint64_t own_hash = field(header, layout_.string.length + 8); own_hash != UINT64_MAX)
    return own_hash;
  const auto text = characters_of(layout_, memory_, string, header);
  if (!text) return 0;
  return hash_text(memory_, text->address, std::min(text->count, kLongestPath) * text->width);
}

[[gnu::always_inline]] inline uint64_t CodeReader::check_of(const Code& code, uintptr_t instruction,
                                                            uint64_t result, uint64_t table_bytes) {
  const uint64_t check = mix(instruction + epoch_, result) +
                         mix(code.name + std::rotl(code.lines, 32),
                             code.file + std::rotl(uint64_t{code.serial} << 32 | code.first_line, 8));
  if (layout_.code.serial != 0) return check;
  if (code.file != last_file_) last_file_hash_ = hash_string(last_file_ = code.file);
  const char* table = memory_.view_held(code.lines, layout_.bytes.data);
  const uint64_t table_size = table != nullptr ? field(table, layout_.object.size) : 0;
  const uint64_t lines =
      hash_text(memory_, code.lines + layout_.bytes.data, std::min(table_bytes, table_size));
  return check + lines + mix(last_file_hash_ + table_size, hash_string(code.name));
}

std::optional<std::span<Frame>> CodeReader::describe(std::span<Frame> frames, size_t doubtful) {
  const size_t size = viewed_size(layout_);
  const uintptr_t type = cache_.code_type.load(kRelaxed);
  bool has_hidden = false;
  for (size_t index = 0; index < frames.size(); ++index) {
    Frame& frame = frames[index];
    const uintptr_t code = code_of(frame);
    const uintptr_t instruction = instruction_of(frame);
    CodeCache::Entry& entry =
        cache_.entries[(code * 31 + instruction) * kMultiplier >> (64 - CodeCache::kIndexBits)];
    // Only an address that has been checked before is read unchecked, and only while the frame holds it.
    const char* object = entry.code.load(kRelaxed) != code || code == 0 ? nullptr
                         : index < doubtful                             ? memory_.view(code, size)
                                                                        : memory_.view_held(code, size);
    uint64_t result = entry.result.load(kRelaxed);
    if (!is_alive(object, type) ||
        check_of(fields_of(object), instruction, result, entry.table_bytes.load(kRelaxed)) !=
            entry.check.load(std::memory_order_acquire)) [[unlikely]] {
      const std::optional<uint64_t> found = read_and_remember(frame, entry);
      if (!found) return std::nullopt;
      result = *found;
    }
    frame.function = result >> 32;
    frame.line = static_cast<uint32_t>(result);
    has_hidden |= result >> 32 == kHidden;
  }
  if (!has_hidden) return frames;
  return frames.first(frames.size() - std::ranges::remove(frames, kHidden, &Frame::function).size());
}

// The address of PyCode_Type is no help, since the executable may have a copy of it that is used instead.
bool CodeReader::is_code_type(uintptr_t type) {
  if (type != 0 && type == cache_.code_type.load(kRelaxed)) return true;
  constexpr std::string_view kName("code", sizeof "code");
  uintptr_t name = 0;
  const char* text =
      memory_.read(type + layout_.type.name, name) ? memory_.view(name, kName.size()) : nullptr;
  if (text == nullptr || std::string_view(text, kName.size()) != kName) return false;
  cache_.code_type.store(type, kRelaxed);
  return true;
}

// In bytes from the first instruction. Empty if the frame has not begun to run.
std::optional<uint64_t> CodeReader::offset_of(const Frame& frame) {
  if (layout_.has_frame_objects()) {
    const auto last = static_cast<int32_t>(instruction_of(frame));
    if (last < 0) return std::nullopt;
    return layout_.minor == 9 ? last : last * kInstructionBytes;
  }
  uintptr_t first = code_of(frame) + layout_.code.instructions;
  // The copies are an array of pointers after its length.
  if (uintptr_t copies = 0; copy_index_of(frame) != 0 &&
                            !(memory_.read(code_of(frame) + layout_.code.copies, copies) &&
                              memory_.read(copies + 8 * (copy_index_of(frame) + uint64_t{1}), first))) {
    return std::nullopt;
  }
  uint64_t count = 0;
  memory_.read(code_of(frame) + layout_.object.size, count);
  const uint64_t offset = instruction_of(frame) - first;
  return offset / kInstructionBytes < count ? std::optional(offset) : std::nullopt;
}

// Returns what CodeCache::Entry::result holds. Every read is checked.
std::optional<uint64_t> CodeReader::read_and_remember(const Frame& frame, CodeCache::Entry& entry) {
  uintptr_t type = 0;
  if (!memory_.read(code_of(frame) + layout_.object.type, type) || !is_code_type(type)) return std::nullopt;
  const char* object = memory_.view(code_of(frame), viewed_size(layout_));
  if (!is_alive(object, type)) return std::nullopt;
  const Code code = fields_of(object);
  uint64_t table_size = 0;
  if (!is_instance(layout_, memory_, code.lines, Builtin::kBytes) ||
      !memory_.read(code.lines + layout_.object.size, table_size)) {
    return std::nullopt;
  }
  FoundLine found;
  if (const auto offset = offset_of(frame); offset && table_size > 0) {
    const size_t size = std::min(table_size, kLongestTable);
    const char* table = memory_.view(code.lines + layout_.bytes.data, size);
    if (table == nullptr) return std::nullopt;
    found = find_line(layout_.minor, {table, size}, *offset);
    if (found.bytes == kLongestTable) found.is_found = false;
  }
  // A module's first instruction is on line 0.
  const uint32_t line =
      found.is_found ? std::clamp<int64_t>(int64_t{code.first_line} + found.delta, 1, INT32_MAX) : 0;

  const std::span<char> text = room_.text;
  const auto name = read_string(layout_, memory_, code.name, text.first(Function::kMaxName), Keep::kStart);
  const auto file =
      name ? read_string(layout_, memory_, code.file, text.subspan(name->size()), Keep::kEnd) : std::nullopt;
  if (!name || !file) return std::nullopt;
  // The interpreter puts a frame of its own under an __init__ that it calls inline. That has no first line.
  const bool is_hidden = code.first_line == 0 && code.name == code.file;
  const auto function = is_hidden ? kHidden : names_.add({*name, *file, code.first_line});
  if (!function) return std::nullopt;
  const uint64_t result = uint64_t{*function} << 32 | line;
  if (*function >= Names::kFirstTemporary) return result;

  // Release: another thread that takes the function's id from here must also see the function's text.
  entry.check.store(check_of(code, instruction_of(frame), result, found.bytes), std::memory_order_release);
  entry.code.store(code_of(frame), kRelaxed);
  entry.result.store(result, kRelaxed);
  entry.table_bytes.store(found.bytes, kRelaxed);
  return result;
}

}  // namespace gyre::runtimes::python
