#include "profiler/runtimes/ruby/objects.h"

namespace gyre::runtimes::ruby {
namespace {

// An object begins with its flags and its class. The first of its own flags tells whether its contents are in
// it.
constexpr uint64_t kTypeMask = 0x1f, kString = 0x05, kArray = 0x07;
constexpr uint64_t kFirstOwnFlag = 1 << 13;

struct LineTable {
  uintptr_t entries, positions;
  uint32_t size;
  uintptr_t index;
};
constexpr size_t kLineEntrySize = 12;

// libgcc, which std::popcount would call, is not part of the library.
size_t count_bits(uint64_t bits) {
  size_t count = 0;
  for (; bits != 0; bits &= bits - 1) ++count;
  return count;
}

}  // namespace

bool Objects::add_string(uintptr_t string, FunctionText& text) const {
  const uint64_t flags = memory_.at(string);
  if ((flags & kTypeMask) != kString) return false;
  if ((flags & kFirstOwnFlag) != 0) return text.add(memory_.at(string + 24), memory_.at(string + 16));
  return is_3_1_ ? text.add(string + 16, flags >> 14 & 0x1f) : text.add(string + 24, memory_.at(string + 16));
}

// The path is one string, or that as it was given and then the absolute one, which may be nil.
std::optional<Function> Objects::function_of(const Body& body, Workspace& room) const {
  FunctionText text(room, memory_);
  if (!add_string(body.label, text)) return std::nullopt;
  text.end_name();
  const uint64_t flags = memory_.at(body.path);
  const uintptr_t items = (flags & kFirstOwnFlag) != 0 ? body.path + 16 : memory_.at(body.path + 32);
  const bool has_path = (flags & kTypeMask) == kArray
                            ? add_string(memory_.at(items + 8), text) || add_string(memory_.at(items), text)
                            : add_string(body.path, text);
  if (!has_path) return std::nullopt;
  return text.finish(static_cast<uint32_t>(is_3_1_ ? body.first_line >> 1 : body.first_line));
}

// How many entries begin at `position` or before. The first 54 answers are stored, in 7 bits each. For each
// further 512 positions there is the count before them, 7 counts of 9 bits for their parts, and a bit for
// each.
size_t Objects::rank_of(uintptr_t table, size_t position) const {
  constexpr size_t kStored = 54, kBlockSize = 80;
  if (position < kStored) return memory_.at(table + position / 9 * 8) >> position % 9 * 7 & 0x7f;
  position -= kStored;
  const uintptr_t block = table + kStored / 9 * 8 + position / 512 * kBlockSize;
  const size_t part = position % 512 / 64;
  const size_t before_part = part == 0 ? 0 : memory_.at(block + 8) >> (part - 1) * 9 & 0x1ff;
  return memory_.at<uint32_t>(block) + before_part +
         count_bits(memory_.at(block + 16 + part * 8) << (63 - position % 64));
}

uint32_t Objects::line_at(uintptr_t body_address, size_t position) const {
  const auto table = memory_.at<LineTable>(body_address + (is_3_1_ ? 120 : 112));
  const size_t index = table.size == 1 ? 0 : rank_of(table.index, position) - 1;
  return index < table.size ? std::max(memory_.at<int32_t>(table.entries + index * kLineEntrySize), 0) : 0;
}

}  // namespace gyre::runtimes::ruby
