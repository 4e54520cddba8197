#include "profiler/symbols/jitdump.h"

#include "profiler/symbols/bytes.h"
#include "profiler/symbols/perf_map.h"

namespace gyre::symbols {
namespace {

constexpr uint32_t kMagic = 0x4A695444;
constexpr uint64_t kCycleCounterTimes = 1;
constexpr uint64_t kMaxRecordPrefix = 1 << 20;  // of a longer record, the rest is skipped
// V8 gives the addresses of lines as they will be in the file that `perf inject` makes of the code.
constexpr uint64_t kV8LineBias = 0x40;

enum RecordType : uint32_t { kLoad = 0, kMove = 1, kDebugInfo = 2 };

struct FileHeader {
  uint32_t magic, version, size, machine, padding, pid;
  uint64_t time, flags;
};
struct RecordHeader {
  uint32_t type, size;
  uint64_t time;
};
struct Load {  // followed by a name and the code
  uint32_t pid, tid;
  uint64_t mapping, address, size, index;
};
struct Move {
  uint32_t pid, tid;
  uint64_t mapping, old_address, new_address, size, index;
};
struct DebugInfo {
  uint64_t address, count;
};
struct Line {  // followed by the name of a file
  uint64_t address;
  uint32_t line, discriminator;
};

std::string_view string_at(std::string_view bytes, size_t offset) {
  return bytes.substr(offset, bytes.find('\0', offset) - offset);
}

void add_lines(std::string_view record, uint64_t count, JitFunction& function) {
  const uint64_t bias = function.tier.empty() ? 0 : kV8LineBias;
  std::string_view file;
  size_t position = sizeof(DebugInfo);
  for (uint64_t i = 0; i < count; ++i) {
    const auto row = load<Line>(record, position);
    if (!row) break;
    std::string_view name = string_at(record, position + sizeof(Line));
    position += sizeof(Line) + name.size() + 1;
    if (name != "\xff") file = name.starts_with("file://") ? name.substr(7) : name;  // 0xff: as before
    if (function.file.empty()) {
      function.file = file;
      function.line = row->line;
    }
    function.lines.emplace_back(row->address - bias, file == function.file ? row->line : 0);
  }
  std::ranges::stable_sort(function.lines, {}, [](const auto& row) { return row.first; });
}

void move_code(const Move& move, int64_t time, CodeTimeline& code) {
  const auto old = code.remove(move.old_address, time);
  if (!old) return;
  auto moved = std::make_shared<JitFunction>(*old);
  for (auto& [address, line] : moved->lines) address += move.new_address - move.old_address;
  code.put({move.new_address, move.new_address + move.size}, std::move(moved), time);
}

}  // namespace

uint64_t JitdumpReader::read(std::string_view bytes, uint64_t offset, int64_t time, CodeTimeline& code) {
  uint64_t position = 0;
  if (offset == 0) {
    const auto header = load<FileHeader>(bytes);
    if (!header) return 0;
    damaged_ = header->magic != kMagic || header->size < sizeof(FileHeader);
    has_monotonic_times_ = (header->flags & kCycleCounterTimes) == 0;
    position = header->size;
  }
  while (const auto header = load<RecordHeader>(bytes, position)) {
    damaged_ |= header->size < sizeof(RecordHeader);
    const uint64_t needed = std::min<uint64_t>(header->size, kMaxRecordPrefix);
    if (damaged_ || bytes.size() - position < needed) break;
    const std::string_view record = bytes.substr(position, needed).substr(sizeof(RecordHeader));
    const int64_t when = has_monotonic_times_ ? std::min<uint64_t>(header->time, time) : time;
    if (header->type == kLoad) load_code(record, when, code);
    if (header->type == kDebugInfo) debug_record_ = record;
    if (const auto move = load<Move>(record); move && header->type == kMove) move_code(*move, when, code);
    position += header->size;
  }
  return damaged_ ? bytes.size() : position;
}

void JitdumpReader::load_code(std::string_view record, int64_t time, CodeTimeline& code) {
  const auto loaded = load<Load>(record);
  if (!loaded) return;
  auto function = std::make_shared<JitFunction>(parse_jit_name(string_at(record, sizeof(Load))));
  if (const auto info = load<DebugInfo>(debug_record_); info && info->address == loaded->address) {
    add_lines(debug_record_, info->count, *function);
    debug_record_.clear();
  }
  code.put({loaded->address, loaded->address + loaded->size}, std::move(function), time);
}

}  // namespace gyre::symbols
