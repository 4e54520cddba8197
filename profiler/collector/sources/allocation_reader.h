#pragma once

#include "platform/unique_fd.h"
#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/record_reader.h"
#include "profiler/collector/history/allocations.h"
#include "profiler/collector/notes.h"
#include "profiler/collector/sources/record_decoder.h"

namespace gyre::collector {

// Follows one process's AllocationRecord, whose words may be anything. It keeps the blocks that have been
// freed. Those that are live stay in the record until a file needs them, so no limit on the history can
// make it forget them.
class AllocationReader {
 public:
  // Null, with a note, unless `file` is a sealed record.
  static std::shared_ptr<AllocationReader> open(UniqueFd file, LiveProcess& process, const Settings& settings,
                                                Notes& notes);
  AllocationReader(UniqueFd file, LiveProcess& process, const Settings& settings, Notes& notes);
  ~AllocationReader() { record_.unmap(); }

  // Takes in what has been freed, and adds to the track of live bytes.
  void poll(History& history, int64_t now);
  // A new file begins, which has a peak of its own.
  void begin_window(int64_t time);
  // All that a file needs whose window ends at `to`.
  std::shared_ptr<const Allocations> capture(RecordDecoder& decoder, int64_t to);
  // Each live block by itself, as it was sampled, for a heap snapshot.
  std::shared_ptr<const Allocations> list_live_blocks(RecordDecoder& decoder);
  bool has_every_block() const;

 private:
  struct Rows {
    size_t first;
    size_t end;
  };
  struct Site {
    uint64_t bytes = 0;  // of its unlogged blocks, as last seen
    uint64_t blocks = 0;
    uint32_t freeing_site = 0;  // of the last block that was logged
    pid_t tid = 0;
    // Of those that were live at `peak_time`.
    uint64_t bytes_at_peak = 0;
    uint64_t blocks_at_peak = 0;
    int64_t peak_time = 0;
  };

  template <class Visit>
  void for_each_live_block(Visit visit);
  Lifetime weigh(Lifetime lifetime) const;
  pid_t outer_id(uint32_t tid) const;
  Rows written_rows(size_t table, size_t row_bytes, Rows claimed) const;
  int64_t peak_time() const;
  template <class Visit>
  void drain_log(int64_t window_end, Visit visit);
  void keep_freed(const Lifetime& lifetime, int64_t window_end);
  void know_all_sites();
  std::vector<Lifetime> read_turnover();
  void keep_turnover(const std::vector<Lifetime>& turnover, int64_t until, int64_t window_end);
  void restore_peak(std::vector<Lifetime>& lifetimes, int64_t peak, int64_t window_end);
  void name_stacks(RecordDecoder& decoder, Allocations& allocations);
  void record_levels(History& history, int64_t now);
  void take_notes();

  const UniqueFd file_;
  LiveProcess& process_;
  const uint64_t distance_;
  Notes& notes_;
  buffer::AllocationRecord record_;
  std::optional<buffer::RecordReader> log_reader_;
  Lifetimes freed_;  // with sites for stacks
  std::vector<Site> sites_;
  uint32_t modules_placed_ = 0;
  bool has_read_executable_ = false;
  int64_t window_start_ = 0;
  int64_t last_poll_;
  int64_t last_turnover_;
  int64_t next_trim_ = 0;
  Level last_level_{};
};

}  // namespace gyre::collector
