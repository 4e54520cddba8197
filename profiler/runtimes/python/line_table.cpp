#include "profiler/runtimes/python/line_table.h"

namespace gyre::runtimes::python {
namespace {

constexpr uint64_t kInstructionBytes = 2;

// 3.9 has pairs of bytes: how far the next line begins after the last, and the signed step to its number.
FoundLine in_starts(std::string_view table, uint64_t offset) {
  FoundLine found;
  for (uint64_t start = 0; found.bytes + 2 <= table.size();) {
    start += static_cast<uint8_t>(table[found.bytes]);
    const auto step = static_cast<int8_t>(table[found.bytes + 1]);
    found.bytes += 2;
    if (start > offset) break;
    found.delta += step;
  }
  return found;
}

// 3.10 has pairs of bytes too: the length of a run of instructions, and the signed step to its line.
FoundLine in_runs(std::string_view table, uint64_t offset) {
  constexpr int8_t kNoLine = -128;
  FoundLine found;
  uint64_t end = 0;
  for (; end <= offset && found.bytes + 2 <= table.size(); found.bytes += 2) {
    end += static_cast<uint8_t>(table[found.bytes]);
    if (const auto step = static_cast<int8_t>(table[found.bytes + 1]); step != kNoLine) found.delta += step;
  }
  found.is_found = end > offset;
  return found;
}

// Six bits in each byte, from the lowest, while bit 6 is set. The number's lowest bit is its sign.
int32_t take_signed(std::string_view table, uint32_t& next) {
  constexpr int kMostBits = 24;
  uint32_t bits = 0;
  for (int shift = 0; shift < kMostBits && next < table.size(); shift += 6) {
    const auto byte = static_cast<uint8_t>(table[next++]);
    bits |= (byte & 63U) << shift;
    if ((byte & 64) == 0) break;
  }
  const auto size = static_cast<int32_t>(bits >> 1);
  return (bits & 1) != 0 ? -size : size;
}

// From 3.11 on, an entry begins with the only byte in it that has bit 7 set. That byte has the entry's form
// in bits 3 to 6, and the number of its instructions less one in bits 0 to 2.
FoundLine in_locations(std::string_view table, uint64_t offset) {
  enum Form : uint8_t { kSameLine = 10, kNextLine, kLineAfterNext, kNoColumns, kLong };
  FoundLine found;
  uint32_t delta = 0;  // unsigned, so that a corrupt table cannot overflow it
  uint64_t end = 0;
  while (end <= offset && found.bytes < table.size()) {
    const auto head = static_cast<uint8_t>(table[found.bytes++]);
    if ((head & 128) == 0) continue;
    end += kInstructionBytes * ((head & 7) + 1);
    const int form = head >> 3 & 15;
    if (form == kNextLine || form == kLineAfterNext) delta += form - kSameLine;
    if (form == kNoColumns || form == kLong) delta += take_signed(table, found.bytes);
  }
  found.delta = static_cast<int32_t>(delta);
  found.is_found = end > offset;
  return found;
}

}  // namespace

FoundLine find_line(uint32_t minor_version, std::string_view table, uint64_t offset) {
  if (minor_version == 9) return in_starts(table, offset);
  return minor_version == 10 ? in_runs(table, offset) : in_locations(table, offset);
}

}  // namespace gyre::runtimes::python
