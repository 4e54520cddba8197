#include "profiler/collector/sources/live_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include "platform/signal_safe/clock.h"
#include "profiler/collector/sources/activity.h"

namespace gyre::collector {
namespace {

// When the process began, which for one that was attached to is long before its hello.
int64_t birth_time(const ProcessInfo& process) {
  const auto age = proc::age(process.pid);
  return age ? clock::now() - *age : process.start - clock::kSecond;
}

// Half the descriptors may be kept for threads.
bool may_keep(const UniqueFd& file) {
  static const rlim_t limit = [] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur;
  }();
  return static_cast<rlim_t>(file.get()) < limit / 2;
}

}  // namespace

uint64_t next_serial() {
  static uint64_t serial = 0;
  return ++serial;
}

std::string LiveThread::read_kept(UniqueFd& file, std::string_view name) const {
  if (!file) {
    const std::string path = fmt::format("/proc/{}/task/{}/{}", info->process->pid, info->tid, name);
    file.reset(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
  char text[96] = {};
  if (pread(file.get(), text, sizeof text - 1, 0) < 0 || !may_keep(file)) file.reset();
  return text;
}

std::optional<proc::SchedulerCounts> LiveThread::scheduler_counts() {
  const proc::SchedulerCounts counts = proc::parse_schedstat(read_kept(schedstat, "schedstat"));
  return counts == proc::SchedulerCounts() ? std::nullopt : std::optional(counts);
}

LiveProcess::LiveProcess(const Settings& settings, ModuleCache& cache, pid_t pid, int64_t start)
    : info(std::make_shared<ProcessInfo>()),
      own_pid(pid),
      files(cache, pid),
      code(files, pid, leaving_since),
      runtimes(code, info->name, cache.notes, settings.runtimes),
      settings_(settings) {
  info->serial = next_serial();
  info->pid = pid;
  info->start = std::clamp<int64_t>(start, 0, clock::now());
}

void LiveProcess::join(pid_t id, int64_t clock_shift) {
  own_pid = id;
  clock_shift_ = clock_shift;
  has_channel = true;
  set_sampled_outside(false);
  if (own_pid == pid()) return;
  for (auto earlier = std::exchange(threads, {}); !earlier.empty();) {
    auto thread = earlier.extract(earlier.begin());
    // One that has ended has no id any more, and keeps a key that no other can get.
    thread.key() =
        thread.key() == pid() ? own_pid : proc::own_id(pid(), thread.key()).value_or(-thread.key());
    thread.mapped().own_tid = thread.key();
    threads.insert(std::move(thread));
  }
}

void LiveProcess::set_sampled_outside(bool is_on) {
  is_sampled_outside = is_on;
  has_sampled_outside |= is_on;
  for (auto& [id, thread] : threads) thread.is_sampled_outside = is_on;
}

LiveThread* LiveProcess::find_thread(pid_t tid) {
  const auto found =
      own_pid == pid()
          ? threads.find(tid)
          : std::ranges::find_if(threads, [&](const auto& entry) { return entry.second.info->tid == tid; });
  return found == threads.end() ? nullptr : &found->second;
}

pid_t LiveProcess::own_id_of(LiveThread& thread) const {
  if (thread.own_tid == 0) thread.own_tid = proc::own_id(pid(), thread.info->tid).value_or(thread.info->tid);
  return thread.own_tid;
}

LiveThread* LiveProcess::find_by_own_id(pid_t own_tid) {
  const auto has_id = [&](auto& entry) { return own_id_of(entry.second) == own_tid; };
  auto found = threads.find(own_tid);
  if (!has_channel && (found == threads.end() || !has_id(*found)))
    found = std::ranges::find_if(threads, has_id);
  return found == threads.end() ? nullptr : &found->second;
}

pid_t LiveProcess::outer_id(pid_t own_tid) {
  if (own_pid == pid()) return own_tid;
  if (own_tid == own_pid) return pid();
  const std::vector<pid_t> all = proc::threads(pid());
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [&](pid_t tid) { return proc::own_id(pid(), tid) == own_tid; });
  return found == all.rend() ? own_tid : *found;
}

LiveThread& LiveProcess::thread(pid_t own_tid, int64_t time) {
  const auto [place, is_new] = threads.try_emplace(own_tid);
  LiveThread& thread = place->second;
  if (is_new) {
    thread.info = std::make_shared<ThreadInfo>(
        ThreadInfo{next_serial(), outer_id(own_tid), "", time, 0, own_tid == own_pid, info});
    thread.own_tid = has_channel ? own_tid : 0;
    thread.is_sampled_outside = is_sampled_outside;
    rename(thread, info->name);
  }
  return thread;
}

void LiveProcess::rename(LiveThread& thread, std::string name) const {
  thread.kernel_name = name;
  if (thread.has_runtime_name) return;
  thread.is_wanted = settings_.wants_thread(name);
  if (thread.info->is_main) info->name = name;
  thread.info->name = std::move(name);
}

void LiveProcess::read_name(LiveThread& thread) const {
  std::string name = proc::read(pid(), thread.info->tid, "comm").value_or("");
  if (!name.ends_with('\n')) return;
  name.pop_back();
  if (name != thread.kernel_name) rename(thread, std::move(name));
}

void LiveProcess::set_runtime_name(LiveThread& thread, std::string_view name) const {
  if (name.empty() || thread.info->is_main) return;
  thread.has_runtime_name = true;
  if (name == thread.info->name) return;
  thread.info->name = name;
  thread.is_wanted = settings_.wants_thread(thread.info->name);
}

void LiveProcess::add_script_frames(LiveThread& thread, stacks::StackMemory& memory, WalkedStack& stack,
                                    ProcessRuntimes::Moment moment) {
  set_runtime_name(thread,
                   runtimes.add_frames(own_id_of(thread), thread.runtime_hint, memory, stack, moment));
}

// The process may be older than this program, which takes a read of /proc to learn.
int64_t LiveProcess::believable(uint64_t cpu_time) const {
  static const uint64_t cpus = sysconf(_SC_NPROCESSORS_CONF);
  const auto fits_in = [&](int64_t age) {
    return std::cmp_less_equal(cpu_time / cpus, age + clock::kSecond);
  };
  const int64_t now = clock::now();
  return fits_in(now - info->start) || fits_in(proc::age(pid()).value_or(now)) ? cpu_time : 0;
}

GeneratedCode& LiveProcess::generated_code() {
  if (info->generated_code == nullptr) {
    const pid_t id = has_channel ? own_pid : proc::own_id(pid(), pid()).value_or(pid());
    info->generated_code = std::make_shared<GeneratedCode>(pid(), id, birth_time(*info), clock_shift_);
  }
  return *info->generated_code;
}

bool LiveProcess::has_map_of_code() {
  return generated_code().with_symbols(
      [](symbols::JitSymbols& symbols) { return symbols.has_file(clock::now()); });
}

void LiveProcess::watch_code(int64_t now, bool is_recording) {
  // A process that has hardly run has no samples in a new library either. One that it has told of is looked
  // for in any case.
  const bool may_have_loaded = has_sent_library || !is_recording || !cpu_time_at_file_check_ ||
                               cpu_time - *cpu_time_at_file_check_ >= Activity::kLeastWork;
  if (now >= next_file_check && may_have_loaded && !is_leaving()) {
    files.hold_mapped_files();
    has_sent_library = false;
    cpu_time_at_file_check_ = cpu_time;
    next_file_check =
        now + std::clamp(8 * (now - info->start), 20 * clock::kMillisecond, 10 * clock::kSecond);
  }
  if (is_recording && info->generated_code)
    info->generated_code->with_symbols([&](symbols::JitSymbols& symbols) { symbols.poll(now); });
}

}  // namespace gyre::collector
