#include "profiler/symbols/jit/jitdump.h"

#include "profiler/symbols/base/bytes.h"
#include "profiler/symbols/jit/perf_map.h"

namespace gyre::symbols {
namespace {

constexpr uint32_t kMagic = 0x4A695444;
constexpr uint64_t kCycleCounterTimes = 1;
constexpr uint64_t kMaxRecordPrefix = 1 << 20;  // of a longer record, the rest is skipped
// V8 and LLVM add the size of an ELF header to the address of each line, since that is what precedes the code
// in the file that `perf inject` makes of it. Other runtimes give true addresses, and the format does not say
// which.
constexpr uint64_t kLineBias = 0x40;
constexpr std::string_view kSameFile = "\xff";  // in the place of the previous row's name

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
struct DebugRecord {
  uint64_t address, count;
};
struct Line {  // followed by the name of a file
  uint64_t address;
  uint32_t line, discriminator;
};

std::string_view string_at(std::string_view bytes, size_t offset) {
  return bytes.substr(offset, bytes.find('\0', offset) - offset);
}

// Node 20 writes stray memory, zeros included, in the place of a file's name. So a name ends at the first
// zero that is followed by an address in the code, or by no room for a row.
std::string_view file_name_at(std::string_view record, size_t start, AddressRange code) {
  size_t end = record.find('\0', start);
  while (end != std::string_view::npos) {
    const auto next = load<Line>(record, end + 1);
    if (!next || code.contains(next->address)) break;
    end = record.find('\0', end + 1);
  }
  return record.substr(start, end - start);
}

void add_lines(std::string_view record, uint64_t count, const Load& loaded, JitFunction& function) {
  const AddressRange code = {loaded.address, loaded.address + loaded.size + kLineBias + 1};
  std::string_view own_file;  // that of the first row; others belong to inlined calls
  bool in_own_file = true;
  size_t position = sizeof(DebugRecord);
  for (uint64_t i = 0; i < count; ++i) {
    const auto row = load<Line>(record, position);
    if (!row) break;
    position += sizeof(Line);
    const std::string_view file = file_name_at(record, position, code);
    if (i == 0) own_file = string_at(file, 0);
    if (i == 0 && function.file.empty() && function.tier.empty()) {
      function.file = own_file;
      function.line = row->line;
    }
    if (file != kSameFile) in_own_file = string_at(file, 0) == own_file;
    function.lines.emplace_back(row->address, in_own_file ? row->line : 0);
    position += file.size() + 1;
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
    const int64_t when = has_monotonic_times_ ? std::min<uint64_t>(header->time + clock_shift, time) : time;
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
  if (const auto info = load<DebugRecord>(debug_record_); info && info->address == loaded->address) {
    add_lines(debug_record_, info->count, *loaded, *function);
    debug_record_.clear();
    // One line in the first 0x40 bytes of any function shows that the runtime adds nothing.
    auto& lines = function->lines;
    has_true_line_addresses_ |= !lines.empty() && lines.front().first - loaded->address < kLineBias;
    for (auto& [address, line] : lines) address -= has_true_line_addresses_ ? 0 : kLineBias;
  }
  code.put({loaded->address, loaded->address + loaded->size}, std::move(function), time);
}

}  // namespace gyre::symbols
