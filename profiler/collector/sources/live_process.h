#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <optional>

#include "profiler/buffer/ledger.h"
#include "profiler/collector/history/history.h"
#include "profiler/collector/settings/settings.h"
#include "profiler/collector/sources/process_runtimes.h"
#include "profiler/collector/sources/process_waits.h"

namespace gyre::collector {

// A number for a new ProcessInfo or ThreadInfo.
uint64_t next_serial();

struct SeenWait;

// Whether a thread has a span open, or has never had one.
enum class SpanState : uint8_t { kUnused, kOutside, kInside };

// What is known of a thread, whichever source has found it out.
struct LiveThread {
  // Empty if the thread is gone, has not run yet, or the kernel keeps no counts.
  std::optional<proc::SchedulerCounts> scheduler_counts();
  // The start of a file in the thread's folder of /proc. `file` stays open if descriptors are plentiful,
  // which makes the next read several times cheaper.
  std::string read_kept(UniqueFd& file, std::string_view name) const;

  std::shared_ptr<ThreadInfo> info;
  bool is_wanted = true;             // by GYRE_THREADS
  bool has_clock = false;            // the library samples it
  bool switches_often = false;       // so often that a perf event on it would slow it down
  bool is_sampled_outside = false;   // then the library's CPU samples of it are dropped
  bool refuses_stops = false;        // so it gets no samples from outside, if perf is refused
  uintptr_t label_stack = 0;         // an address in the process, or 0
  int64_t last_sampled = 0;          // when the collector last read a CPU sample of it
  int64_t last_deep_sample = 0;      // and one with a very deep stack
  int64_t last_seen = 0;             // when it was last seen to be alive
  int64_t counted_as_unsampled = 0;  // the start of the last recording that counted it so
  SpanState span_state = SpanState::kUnused;
  std::shared_ptr<SeenWait> last_wait;  // which may be over
  UniqueFd schedstat;
  pid_t own_tid = 0;           // 0 until it is known: see LiveProcess::own_id_of
  uintptr_t runtime_hint = 0;  // a cache: see runtimes::Thread
  std::string kernel_name;     // its `comm`, which is its name too unless a runtime has one for it
  bool has_runtime_name = false;
};

// One program that one process of the recording runs, with its threads and its code. It ends when the process
// does, or runs another program.
// Threads are known by the ids that the process itself sees, which differ in a pid namespace. Until it
// has a channel, they are known by those that the collector sees.
class LiveProcess {
 public:
  LiveProcess(const Settings& settings, ModuleCache& cache, pid_t pid, int64_t start);

  // What the library has said of the program's command line, its CPU clocks or a child.
  struct Statement {
    buffer::EventKind kind;
    pid_t id;
    int64_t time;
    uint64_t value;
    uint64_t size;
    std::string text;
  };

  pid_t pid() const { return info->pid; }

  // The program has loaded the library. `clock_shift` is what has to be added to its CLOCK_MONOTONIC.
  void join(pid_t own_pid, int64_t clock_shift);
  // For all its threads, and those to come.
  void set_sampled_outside(bool is_on);

  // By the id that the collector sees. Null if it is not known.
  LiveThread* find_thread(pid_t tid);
  // The id that a thread sees and writes into locks, also in a process with no channel. And the reverse.
  pid_t own_id_of(LiveThread& thread) const;
  LiveThread* find_by_own_id(pid_t own_tid);
  // Makes it if it is new.
  LiveThread& thread(pid_t own_tid, int64_t time);
  LiveThread& main_thread() { return thread(own_pid, info->start); }
  // These two are about the kernel's name.
  void rename(LiveThread& thread, std::string name) const;
  void read_name(LiveThread& thread) const;
  // It hides the kernel's name from then on, except that of the main thread, which is the process's.
  void set_runtime_name(LiveThread& thread, std::string_view name) const;

  // Fills in the script frames of a stack whose native frames have just been walked, and takes the runtime's
  // name for the thread.
  void add_script_frames(LiveThread& thread, stacks::StackMemory& memory, WalkedStack& stack,
                         ProcessRuntimes::Moment moment);

  // Makes it if it is new. From then on `watch_code` reads the process's JIT maps.
  GeneratedCode& generated_code();
  // Whether it writes a perf map or a jitdump file.
  bool has_map_of_code();
  // Takes hold of the files that the process has mapped, if that is due, and reads what its JIT has written.
  void watch_code(int64_t now, bool is_recording);

  // A time that the process reports, kept within its life.
  int64_t plausible(int64_t time, int64_t now) const {
    return std::clamp(time, info->start, std::max(now, info->start));
  }
  // A CPU time that the process reports of itself or its children, or 0 if it cannot be true.
  int64_t believable(uint64_t cpu_time) const;
  bool is_leaving() const { return leaving_since != INT64_MAX; }

  const std::shared_ptr<ProcessInfo> info;
  pid_t own_pid;
  ModuleFiles files;
  absl::node_hash_map<pid_t, LiveThread> threads;
  int64_t leaving_since = INT64_MAX;  // once it is in exec or exit, /proc no longer tells of this program
  CodeMap code;
  ProcessRuntimes runtimes;
  ProcessWaits waits;
  int64_t next_file_check = 0;
  bool has_sent_library = false;  // since the last of those
  uint32_t modules_unloaded = 0;
  uint64_t gyre_resident_bytes = 0;  // the part of its resident memory that is gyre's
  bool has_channel = false;
  bool is_tracked = false;            // perf tells of each child that it has
  bool is_slowed_by_tracker = false;  // since ProcessTree last looked
  bool is_sampled_outside = false;    // as a whole
  bool has_sampled_outside = false;   // any of its threads is, or has been
  int64_t cpu_time = 0;               // its clock at the present poll; negative if it is gone
  int64_t sampled_cpu_time = 0;       // that all its samples stand for
  std::vector<Statement> statements;  // until the process's account takes them

 private:
  pid_t outer_id(pid_t own_tid);

  const Settings& settings_;
  int64_t clock_shift_ = 0;
  std::optional<int64_t> cpu_time_at_file_check_;
};

}  // namespace gyre::collector
