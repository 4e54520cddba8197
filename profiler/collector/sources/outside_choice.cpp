#include "profiler/collector/sources/outside_choice.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "platform/signal_safe/signal_mask.h"
#include "profiler/symbols/go/go_module.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

struct Allowance {
  int64_t cpu_time;
  int64_t time;
};
// What a program may use before it has mapped the library, and then before it has joined.
constexpr Allowance kToMapLibrary{2 * kMillisecond, 200 * kMillisecond};
constexpr Allowance kToJoin{20 * kMillisecond, 1000 * kMillisecond};
// What a new thread may use before the library tells of it, and one with its signal blocked before it is let
// in.
constexpr Allowance kToRegister{kMillisecond, 200 * kMillisecond};
constexpr Allowance kToUnblock{12 * kMillisecond, INT64_MAX};
// A thread with a very deep stack sends few samples, and is long in gyre's handler, with its signals blocked.
constexpr int64_t kSilenceAfterDeepSample = 500 * kMillisecond;

// Blocked threads are looked for each time that a process has used this much more than its samples stand for.
constexpr int64_t kUnexplainedBetweenLooks = 12 * kMillisecond;
constexpr int64_t kLookPeriodForEachThread = kMillisecond / 2;

struct Use {
  bool exceeds(const Use& before, const Allowance& allowance) const {
    return cpu_time - before.cpu_time >= allowance.cpu_time || time - before.time >= allowance.time;
  }

  int64_t cpu_time;
  int64_t time;
};

// A thread that the library may not be sampling.
struct Suspect {
  Use since;
  int64_t cpu_time = since.cpu_time;  // at the last look
  int looks = 0;                      // before which it had run on
};

// How many looks must find the thread running with a signal held up, or 0 if this one does not. gyre's own
// handler blocks every signal, even those that glibc keeps, and can be a tenth of a thread's time.
int looks_to_prove_block(std::string_view status) {
  constexpr int kLooksPastHandler = 5;
  const SignalMask blocked = proc::bits_in(status, "SigBlk");
  if (proc::state_in(status) != 'R' || (proc::bits_in(status, "SigPnd") & blocked) == 0) return 0;
  return (blocked | signal_bit(SIGKILL) | signal_bit(SIGSTOP)) == kAllSignals ? kLooksPastHandler : 1;
}

// Without cgo, Go installs its signal handlers by bare system calls. They replace the library's unseen, and
// so even its first thread, which has a clock, sends no samples.
bool replaces_handlers(const UniqueFd& executable) {
  constexpr size_t kMostAnswers = 1024;
  static absl::flat_hash_map<std::tuple<dev_t, ino_t, int64_t>, bool> answers;
  struct stat status {};
  if (fstat(executable.get(), &status) != 0) return false;
  const std::tuple file(status.st_dev, status.st_ino, clock::from_timespec(status.st_ctim));
  if (const auto known = answers.find(file); known != answers.end()) return known->second;
  const auto elf = symbols::ElfFile::open(UniqueFd(fcntl(executable.get(), F_DUPFD_CLOEXEC, 0)));
  if (elf == nullptr) return false;
  if (answers.size() == kMostAnswers) answers.clear();
  return answers[file] = symbols::is_go_without_cgo(*elf);
}

class OutsideChoice : public Source {
 public:
  using Source::Source;

  void drain() override;
  void poll(int64_t now) override;
  void end_process() override;

 private:
  bool may_still_join(int64_t now);
  bool needs_look_at_threads(int64_t cpu_time);
  void look_at_threads(int64_t now);

  std::optional<Use> start_;
  bool has_library_ = false;
  bool has_chosen_ = false;
  bool has_read_program_ = false;

  absl::flat_hash_map<pid_t, Suspect> suspects_;  // by the ids that the collector sees
  absl::flat_hash_set<pid_t> chosen_;
  int64_t cpu_time_ = 0;
  int64_t unexplained_ = 0;
  int64_t last_look_ = 0;
  int64_t next_look_ = 0;
};

bool OutsideChoice::may_still_join(int64_t now) {
  if (context_.settings.mode == Mode::kOutside) return false;
  const Use use{process_.cpu_time, now};
  if (!start_) start_ = use;
  if (!has_library_) {
    const std::string maps = proc::read(process_.pid(), "maps").value_or("");
    has_library_ = maps.find("libgyre.so") != std::string::npos;
    // The kernel maps the vDSO after the loader. Only glibc's loader would load the library.
    // Before glibc 2.34, its file is named after the release.
    const auto has = [&](const char* name) { return maps.find(name) != std::string::npos; };
    if (has("[vdso]") && !has("/ld-linux") && !has("/ld-2.")) return false;
  }
  return !use.exceeds(*start_, has_library_ ? kToJoin : kToMapLibrary);
}

bool OutsideChoice::needs_look_at_threads(int64_t cpu_time) {
  if (!suspects_.empty()) return true;
  if (std::exchange(cpu_time_, cpu_time) == cpu_time) return false;
  const int64_t unexplained = cpu_time - process_.sampled_cpu_time;
  unexplained_ = std::min(unexplained_, unexplained);
  if (unexplained - unexplained_ > kUnexplainedBetweenLooks) {
    unexplained_ = unexplained;
    return true;
  }
  const size_t known = std::ranges::count_if(process_.threads, [](const auto& entry) {
    return entry.second.has_clock || entry.second.is_sampled_outside;
  });
  return proc::thread_count(process_.pid()) > known;
}

void OutsideChoice::look_at_threads(int64_t now) {
  const auto earlier_suspects = std::exchange(suspects_, {});
  const auto earlier_chosen = std::exchange(chosen_, {});
  absl::flat_hash_map<pid_t, LiveThread*> known;
  for (auto& [own_tid, thread] : process_.threads) known[thread.info->tid] = &thread;

  for (const pid_t tid : proc::threads(process_.pid())) {
    if (earlier_chosen.contains(tid)) chosen_.insert(tid);
    LiveThread* thread = known[tid];
    const bool has_clock = thread != nullptr && thread->has_clock;
    if (chosen_.contains(tid) || (thread != nullptr && thread->info->end != 0)) continue;
    if (has_clock && (!thread->is_wanted || thread->last_sampled > last_look_)) continue;
    if (has_clock && now < thread->last_deep_sample + kSilenceAfterDeepSample) continue;
    const int looks_needed = has_clock ? looks_to_prove_block(proc::status(process_.pid(), tid)) : 0;
    if (has_clock && looks_needed == 0) continue;
    const Use use{proc::schedstat(process_.pid(), tid).running, now};
    const auto earlier = earlier_suspects.find(tid);
    const bool is_new = earlier == earlier_suspects.end();
    Suspect suspect = is_new ? Suspect{use} : earlier->second;
    suspect.looks += std::exchange(suspect.cpu_time, use.cpu_time) != use.cpu_time ? 1 : 0;
    if (suspect.looks < looks_needed || !use.exceeds(suspect.since, has_clock ? kToUnblock : kToRegister)) {
      suspects_[tid] = suspect;
      if (is_new) context_.pace.hurry_for(now, PollPace::kThreadStartUp);
      continue;
    }
    const auto own_tid = proc::own_id(process_.pid(), tid);
    if (!own_tid || proc::thread_stat(process_.pid(), tid).is_ending) continue;
    thread = &process_.thread(*own_tid, suspect.since.time);
    process_.read_name(*thread);
    thread->is_sampled_outside = process_.has_sampled_outside = true;
    chosen_.insert(tid);
  }
  last_look_ = now;
}

// The first drain comes with the program's hello, before any of its samples from outside can be dropped.
void OutsideChoice::drain() {
  if (process_.has_channel && context_.may_sample_outside && !std::exchange(has_read_program_, true) &&
      replaces_handlers(process_.files.executable()))
    process_.set_sampled_outside(true);
}

void OutsideChoice::poll(int64_t now) {
  if (process_.is_leaving() || !context_.may_sample_outside) return;
  if (process_.has_channel) {
    if (process_.is_sampled_outside) return;
    if (now < next_look_ || !needs_look_at_threads(process_.cpu_time)) return;
    look_at_threads(now);
    next_look_ = now + kLookPeriodForEachThread * std::ssize(process_.threads);
  } else if (!has_chosen_ && (process_.is_sampled_outside || !may_still_join(now))) {
    has_chosen_ = true;
    process_.set_sampled_outside(true);
    if (context_.settings.allocation_distance != 0) history_.add_loss(Loss::kAllocationsMissing, 1, now);
  }
}

void OutsideChoice::end_process() {
  if (context_.is_recording() && !process_.has_channel && !process_.has_sampled_outside)
    history_.add_loss(Loss::kProcessesNotSampled, 1, process_.info->end);
}

}  // namespace

std::shared_ptr<Source> make_outside_choice(SourceContext& context, std::shared_ptr<LiveProcess> process) {
  return std::make_shared<OutsideChoice>(context, std::move(process));
}

}  // namespace gyre::collector
