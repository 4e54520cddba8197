#include "profiler/heap/native/left_record.h"

#include <ranges>

#include "profiler/buffer/allocation_record.h"

namespace gyre::heap {
namespace {

using buffer::AllocationRecord;

constexpr size_t kEntriesAt = AllocationRecord::kSitesAt + AllocationRecord::Sites::kBytes;
constexpr size_t kMostEntries = 1024;

// The record's file, through the process's mappings of it.
class RecordFile {
 public:
  RecordFile(pid_t tid, const std::vector<proc::Mapping>& mappings) : tid_(tid) {
    std::ranges::copy_if(mappings, std::back_inserter(mappings_), [](const proc::Mapping& each) {
      return each.path.starts_with("/memfd:gyre-allocations");
    });
  }

  // Empty unless one mapping has all of them.
  template <class Row>
  std::vector<Row> read(uint64_t offset, size_t count) const {
    for (const proc::Mapping& mapping : mappings_) {
      if (offset < mapping.offset ||
          offset - mapping.offset + count * sizeof(Row) > mapping.end - mapping.start)
        continue;
      std::vector<Row> rows(count);
      proc::read_memory(tid_, mapping.start + offset - mapping.offset,
                        {reinterpret_cast<char*>(rows.data()), count * sizeof(Row)});
      return rows;
    }
    return {};
  }

 private:
  pid_t tid_;
  std::vector<proc::Mapping> mappings_;
};

std::vector<BlockRecord::Call> calls_of(const RecordFile& file, const Modules& modules, uint32_t site) {
  std::vector<BlockRecord::Call> calls;
  const auto rows =
      file.read<buffer::SiteRow>(AllocationRecord::kSitesAt + site * sizeof(buffer::SiteRow), 1);
  if (rows.empty()) return calls;
  const uint64_t offset = kEntriesAt + rows[0].first_entry * sizeof(buffer::ProfileEntry);
  for (const auto entry :
       file.read<buffer::ProfileEntry>(offset, std::min<size_t>(rows[0].entry_count, kMostEntries))) {
    if (entry.tag() != buffer::Tag::kLocation) continue;
    const auto has_it = [&](const auto& each) {
      return entry.offset_from(each->range().start) < each->range().size();
    };
    const auto module = std::ranges::find_if(modules.all(), has_it);
    if (module == modules.all().end() || (*module)->is_gyre()) continue;
    const uint64_t start = (*module)->range().start;
    const std::vector<symbols::SourceFrame> frames = (*module)->frames_at(start + entry.offset_from(start));
    if (calls.empty() && frames.front().function.starts_with("operator new")) continue;
    for (const symbols::SourceFrame& frame : std::views::reverse(frames))
      calls.push_back({frame.function, frame.file, frame.line});
  }
  return calls;
}

}  // namespace

std::optional<BlockRecord> read_left_record(pid_t tid, const std::vector<proc::Mapping>& mappings,
                                            const Modules& modules) {
  const RecordFile file(tid, mappings);
  const auto header = file.read<buffer::AllocationHeader>(0, 1);
  if (header.empty() || !header[0].outlasts_recording) return std::nullopt;
  BlockRecord record{.blocks = {}, .calls_of = std::bind_front(calls_of, file, std::cref(modules))};
  for (const buffer::BlockRow& row :
       file.read<buffer::BlockRow>(AllocationRecord::kBlocksAt, header[0].blocks_used)) {
    if (row.address != 0) record.blocks.push_back({row.address, row.size, row.site});
  }
  return record;
}

}  // namespace gyre::heap
