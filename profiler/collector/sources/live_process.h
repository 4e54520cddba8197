#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <optional>

#include "platform/system/perf_clock.h"
#include "platform/trace/remote_unwinder.h"
#include "profiler/buffer/channel.h"
#include "profiler/buffer/invitation.h"
#include "profiler/collector/history/history.h"
#include "profiler/collector/settings.h"
#include "profiler/collector/sources/module_files.h"

namespace gyre::collector {

// What /proc/PID/task/TID/schedstat says. It is the same as long as the thread has not run.
struct SchedulerCounts {
  int64_t running = 0;
  int64_t queued = 0;
  int64_t slices = 0;

  bool operator==(const SchedulerCounts&) const = default;
};

// See WaitSampler.
struct WaitState {
  UniqueFd schedstat;
  UniqueFd call;
  SchedulerCounts counts;
  int64_t polled = 0;  // 0 before the first poll of a recording
  int64_t next_poll = 0;
  int64_t seen_blocked = 0;  // when the current or the last wait was first seen
  int64_t unplaced = 0;      // time off the CPU that no wait has been seen for yet
  bool is_counted_as_unsampled = false;

  bool is_blocked = false;
  int64_t start = 0;  // of the part of the wait that is not in the history yet
  std::vector<buffer::ProfileEntry> stack;
  Frame leaf{Frame::kWait};
  Span::Kind kind = Span::kWait;
};

struct LiveThread {
  std::shared_ptr<ThreadInfo> info;
  bool is_wanted = true;      // by GYRE_THREADS
  bool is_named = false;      // by the program, and not after its creator
  bool has_clock = false;     // the library knows of it
  uintptr_t label_stack = 0;  // in the process
  std::vector<Snapshot::OpenSpan> open_spans;

  bool has_run = false;  // a sample has come in this recording
  bool perf_was_tried = false;
  bool perf_is_barred = false;
  PerfClocks::Clock perf_clock;

  WaitState wait;
  // Since the last census.
  int64_t cpu_time_at_census = -1;
  bool was_sampled = false;
  bool is_counted_as_lost = false;
};

class AllocationReader;

// A process that has joined the recording, until it ends or runs another program.
// Threads are known by the ids that the process itself sees, which differ in a pid namespace.
class LiveProcess {
 public:
  // `descriptors` are those of the hello. Throws an Error unless the first is a sealed channel.
  LiveProcess(const Settings& settings, ModuleCache& cache, pid_t pid, const buffer::Hello& hello,
              std::vector<UniqueFd> descriptors);

  pid_t pid() const { return info->pid; }

  // Makes it if it is new.
  LiveThread& thread(pid_t own_tid, int64_t time);
  LiveThread& main_thread() { return thread(own_pid, info->start); }
  void rename(LiveThread& thread, std::string name) const;

  // By an id in the channel's table, and by one of `unwinder`'s. Null if there is no such module.
  const PlacedModule* module(uint16_t id);
  const PlacedModule* remote_module(uint16_t id);
  RemoteUnwinder& unwinder();
  GeneratedCode& generated_code();

  // A time that the process reports, kept within its life.
  int64_t plausible(int64_t time, int64_t now) const {
    return std::clamp(time, info->start, std::max(now, info->start));
  }
  void reply(uint64_t ticket, int error) const;

  // On the ring's first lap, has the kernel make the pages for so many more words, to spare the handler that.
  void prepare_ring(uint64_t words);

 private:
  struct Unmap {
    size_t size;
    void operator()(char* memory) const;
  };

  static std::unique_ptr<char, Unmap> map_channel(const std::vector<UniqueFd>& descriptors,
                                                  size_t ring_bytes);
  pid_t outer_id(pid_t own_tid);

  const Settings& settings_;
  const int64_t clock_shift_;
  std::unique_ptr<char, Unmap> memory_;
  std::vector<PlacedModule> modules_;
  std::vector<PlacedModule> remote_modules_;
  std::unique_ptr<RemoteUnwinder> unwinder_;
  uint32_t modules_unloaded_ = 0;
  uint64_t words_prepared_ = 0;

 public:
  const std::shared_ptr<ProcessInfo> info;
  const pid_t own_pid;
  const buffer::Channel channel;
  buffer::RecordReader ring_reader;
  buffer::RecordReader ledger_reader;
  ModuleFiles files;
  absl::node_hash_map<pid_t, LiveThread> threads;
  std::shared_ptr<AllocationReader> allocations;  // or null

  bool is_leaving = false;  // it is in exec or exit, and /proc no longer tells of this program
  bool waits_are_forbidden = false;
  int64_t next_census = 0;
  int64_t next_file_check = 0;
  // Already in the history.
  uint64_t samples_lost = 0;
  uint64_t markers_lost = 0;
  uint32_t children_lost = 0;

  struct Gauge {
    uint64_t value = 0;
    int64_t recorded = 0;
    int64_t next_read = 0;
  };
  Gauge rss;
  Gauge uss;
};

}  // namespace gyre::collector
