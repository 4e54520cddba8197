#pragma once

#include <deque>

#include "platform/unique_fd.h"
#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/record_reader.h"
#include "profiler/collector/history/allocations.h"
#include "profiler/collector/sources/channel_source.h"

namespace gyre::collector {

// What the allocation readers of one recording have in common.
struct AllocationPool {
  // A reader may keep this many lifetimes, however many others there are.
  static constexpr size_t kLeastLifetimes = 500;

  bool keeps_totals() const { return !settings.listen_address.empty(); }
  size_t share_count() const { return std::max<size_t>(shares.use_count() - 1, 1); }

  const Settings& settings;
  // Drains the rings. A capture can take a second, and calls this every few milliseconds.
  std::function<void()> keep_draining;
  // The budgets of memory are divided among the readers that hold a copy of this.
  std::shared_ptr<char> shares = std::make_shared<char>();
};

// Follows one process's AllocationRecord, whose words may be anything. It keeps the blocks that have been
// freed. Those that are live stay in the record until a file needs them, so no limit on the history can
// make it forget them.
class AllocationReader : public Source {
 public:
  // Null, with a note, unless `file` is a sealed record. Its stacks have the module ids of `channel`.
  static std::shared_ptr<AllocationReader> open(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                                ChannelSource& channel, AllocationPool& pool, UniqueFd file);
  AllocationReader(SourceContext& context, std::shared_ptr<LiveProcess> process, ChannelSource& channel,
                   AllocationPool& pool, UniqueFd file);
  ~AllocationReader() override { record_.unmap(); }

  // Takes in what has been freed, and adds to the track of live bytes.
  void drain() override;
  void end_process() override;

  // A new file begins, which has a peak of its own.
  void begin_window(int64_t time);
  // All that a file needs whose window ends at `to`. Null, with a note, if there is no memory for it.
  std::shared_ptr<const Allocations> capture(int64_t to);
  // Each live block by itself, as it was sampled, for a heap snapshot.
  std::shared_ptr<const Allocations> list_live_blocks();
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

  using Visit = std::function<void(const Lifetime&)>;
  static constexpr uint64_t kUnbelievableBytes = uint64_t{1} << 50;

  template <class Item>
  static Item& grown_to_hold(std::deque<Item>& items, size_t index) {
    if (index >= items.size()) items.resize(index + 1);
    return items[index];
  }

  size_t lifetime_budget() const;
  Lifetime weigh(Lifetime lifetime) const;
  pid_t outer_id(uint32_t tid) const;
  Rows written_rows(size_t table, size_t row_bytes, Rows claimed) const;
  int64_t peak_time() const;
  void drain_log(const Visit& visit);
  void keep_freed(const Lifetime& lifetime, int64_t window_end);
  void know_all_sites();
  std::vector<Lifetime> read_turnover();
  void keep_turnover(const std::vector<Lifetime>& turnover, int64_t until, int64_t window_end);
  void record_levels(int64_t now);
  void take_notes();

  // In allocation_capture.cpp.
  void for_each_live_block(const Visit& visit);
  std::vector<ModuleAddress> site_of_block_at(uintptr_t address);
  void restore_peak(std::vector<Lifetime>& lifetimes, int64_t peak, int64_t window_end);
  std::vector<Lifetime> take_growth(std::deque<Blocks> live, int64_t time);
  void fit_stacks(std::vector<Lifetime>& lifetimes);
  void copy_stacks(Allocations& allocations);
  void release_pages();
  void pause();

  const UniqueFd file_;
  ChannelSource& channel_;
  AllocationPool& pool_;
  std::shared_ptr<char> share_;
  const uint64_t distance_;
  buffer::AllocationRecord record_;
  std::optional<buffer::RecordReader> log_reader_;
  Lifetimes freed_;  // with sites for stacks
  size_t site_count_ = 0;
  std::deque<Site> sites_;  // up to the last that has freed anything
  // By site, if the pool keeps totals: all that it has freed, less all that has been reported as its growth.
  std::deque<Blocks> unreported_;
  bool is_capturing_ = false;
  uint32_t sites_with_modules_ = 0;  // the modules of so many have been placed
  bool has_read_executable_ = false;
  int64_t window_start_ = 0;
  int64_t last_poll_;
  int64_t last_turnover_;
  int64_t next_trim_ = 0;
  Level last_level_{};
};

}  // namespace gyre::collector
