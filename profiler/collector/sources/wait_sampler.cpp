#include "profiler/collector/sources/wait_sampler.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cstring>

#include "platform/cpu/raw_syscall.h"
#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

constexpr int64_t kLongestPollGap = 250 * kMillisecond;

WaitKind kind_of(const BlockedCall& call) {
  switch (call.number) {
    case SYS_futex:
    case SYS_futex_waitv:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
      return WaitKind::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case cpu::kPause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return WaitKind::kSleep;
    case cpu::kPoll:
    case SYS_ppoll:
      return call.arguments[1] == 0 ? WaitKind::kSleep : WaitKind::kInputOutput;
    case cpu::kSelect:
    case SYS_pselect6:
      return call.arguments[0] == 0 ? WaitKind::kSleep : WaitKind::kInputOutput;
    case -1:
    case SYS_wait4:
    case SYS_waitid:
    case cpu::kVfork:
    case SYS_clone:
    case SYS_clone3:
    case SYS_execve:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_restart_syscall:
    case SYS_exit:
    case SYS_exit_group:
    case SYS_membarrier:
      return WaitKind::kOther;
    default:
      return WaitKind::kInputOutput;
  }
}

bool waits_for_events(const BlockedCall& call) {
  constexpr int64_t kCalls[] = {cpu::kEpollWait, SYS_epoll_pwait, SYS_epoll_pwait2, cpu::kPoll,
                                SYS_ppoll,       cpu::kSelect,    SYS_pselect6};
  return std::ranges::count(kCalls, call.number) > 0 && kind_of(call) == WaitKind::kInputOutput;
}

// Half the descriptors may be kept for threads, which makes a poll several times cheaper.
bool may_keep(const UniqueFd& file) {
  static const rlim_t limit = [] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur;
  }();
  return static_cast<rlim_t>(file.get()) < limit / 2;
}

// The start of /proc/PID/task/TID/NAME, through a descriptor that stays open if it may.
std::array<char, 96> read_kept(UniqueFd& file, pid_t pid, pid_t tid, std::string_view name) {
  if (!file)
    file.reset(open(fmt::format("/proc/{}/task/{}/{}", pid, tid, name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 96> text{};
  if (pread(file.get(), text.data(), text.size() - 1, 0) < 0 || !may_keep(file)) file.reset();
  return text;
}

// Only for a thread that was running at the last poll too, as it most likely still is.
bool is_still_running(pid_t pid, LiveThread& thread) {
  if (!thread.wait.is_blocked && thread.has_run)
    return read_kept(thread.wait.call, pid, thread.info->tid, "syscall")[0] == 'r';  // "running"
  thread.wait.call.reset();
  return false;
}

}  // namespace

std::optional<SchedulerCounts> read_scheduler_counts(pid_t pid, LiveThread& thread) {
  auto text = read_kept(thread.wait.schedstat, pid, thread.info->tid, "schedstat");
  // A kernel that keeps no counts may have the file, with zeros in it.
  if (text[0] == '\0' || std::string_view(text.data()) == "0 0 0\n") return std::nullopt;
  char* next = text.data();
  return SchedulerCounts{std::strtoll(next, &next, 10), std::strtoll(next, &next, 10),
                         std::strtoll(next, &next, 10)};
}

bool WaitSampler::poll(LiveProcess& process, int64_t since, int64_t now, bool thorough) {
  bool changed = false;
  for (auto& [tid, thread] : process.threads) {
    if (process.is_leaving) break;
    if (!thread.is_wanted || thread.info->end != 0) continue;
    if (process.waits_are_forbidden) {
      count_as_unsampled(thread, now);
    } else if (thorough || now >= thread.wait.next_poll) {
      changed |= poll_thread(process, thread, since, now);
    }
  }
  return changed;
}

bool WaitSampler::poll_thread(LiveProcess& process, LiveThread& thread, int64_t since, int64_t now) {
  WaitState& wait = thread.wait;
  const auto counts = read_scheduler_counts(process.pid(), thread);
  if (!counts) {
    check_scheduler_counts(process, thread, now);
    return false;
  }
  if (wait.is_blocked && *counts == wait.counts) {
    wait.polled = now;
    wait.next_poll = now + std::min((now - wait.seen_blocked) / 32, kLongestPollGap);
    return false;
  }
  const auto call = find_wait(process, thread, *counts);
  const bool is_first = wait.polled == 0;
  const int64_t last_poll = is_first ? std::max(thread.info->start, since) : wait.polled;
  const int64_t elapsed = now - last_poll;
  const int64_t ran =
      is_first ? std::min(counts->running, elapsed / 2) : counts->running - wait.counts.running;
  // The delay before a woken thread runs is part of its wait. That of a busy thread is not.
  const bool is_busy = ran > elapsed / 10 || (!wait.is_blocked && wait.start + 20 * kMillisecond < last_poll);
  int64_t off_cpu = elapsed - ran - (is_busy && !is_first ? counts->queued - wait.counts.queued : 0);
  if (is_first && !call) off_cpu = 0;

  const bool was_blocked = wait.is_blocked;
  if (was_blocked) {
    const int64_t share = std::clamp<int64_t>(call ? off_cpu / 2 : off_cpu, 0, elapsed);
    flush(process, thread, last_poll + share);
    off_cpu -= share;
  }
  // A running thread's count lags by up to a tick, so this can be a little negative.
  wait.unplaced = std::clamp(wait.unplaced + off_cpu, -2 * clock::tick(), elapsed + 40 * kMillisecond);
  wait.counts = *counts;
  wait.polled = now;
  wait.next_poll = 0;
  wait.is_blocked = call.has_value();
  const bool is_elsewhere = call && !std::ranges::equal(wait.stack, stack_);
  const bool border_matters = was_blocked && is_elsewhere && now - wait.seen_blocked > 15 * kMillisecond;
  if (call) {
    wait.seen_blocked = now;
    wait.start = now - std::exchange(wait.unplaced, 0);
    wait.stack.assign(stack_.begin(), stack_.end());
    wait.leaf = {Frame::kWait, static_cast<uint32_t>(kind_of(*call)), static_cast<uint64_t>(call->number)};
    wait.kind = waits_for_events(*call) ? Span::kWaitForEvents : Span::kWait;
  }
  return border_matters;
}

std::optional<BlockedCall> WaitSampler::find_wait(LiveProcess& process, LiveThread& thread,
                                                  const SchedulerCounts& counts) {
  if (is_still_running(process.pid(), thread)) return std::nullopt;
  const pid_t tid = thread.info->tid;
  errno = 0;
  const auto call = blocked_call(process.pid(), tid);
  if (!call) check_permission(process, tid, errno);
  if (!call || call->pc == 0) return std::nullopt;

  const auto arguments = std::span(call->arguments).first(call->number < 0 ? 0 : call->arguments.size());
  errno = 0;
  const bool whole =
      process.unwinder().walk(tid, cpu::Registers::of_system_call(call->pc, call->sp, arguments), frames_);
  if (!whole) check_permission(process, tid, errno);
  // `gyre record -p` borrows each thread for a moment, and runs it on a stack that is not the program's.
  if (!whole &&
      proc::field(proc::read(process.pid(), tid, "status").value_or(""), "TracerPid").value_or("0") != "0")
    return std::nullopt;
  buffer::StackEncoder encoder(entries_.data(), read_labels(thread));
  for (const StackFrame& frame : frames_) encoder(frame);
  stack_ = encoder.finish(whole);
  // If it has run meanwhile, the stack may be a mix of two.
  return read_scheduler_counts(process.pid(), thread) == counts && !process.waits_are_forbidden
             ? call
             : std::nullopt;
}

const buffer::LabelStack* WaitSampler::read_labels(const LiveThread& thread) {
  const auto read = [&](size_t size) {
    return proc::read_memory(thread.info->tid, thread.label_stack,
                             {reinterpret_cast<char*>(labels_.get()), size}) == size;
  };
  const bool has_labels =
      thread.label_stack != 0 && read(buffer::LabelStack::kHeadBytes) && labels_->size() > 0;
  return has_labels && read(sizeof *labels_) ? labels_.get() : nullptr;
}

void WaitSampler::check_permission(LiveProcess& process, pid_t tid, int error) {
  if (error != EPERM && error != EACCES && error != ENOSYS) return;
  // The files of a thread that is exiting, and has no memory any more, turn unreadable too.
  if (!proc::field(proc::read(process.pid(), tid, "status").value_or(""), "VmSize")) return;
  process.waits_are_forbidden = true;
  notes_.add(
      "waits",
      fmt::format(
          "waits are not recorded for {}: the system forbids reading its stacks ({}); CPU samples go on",
          process.info->name, std::strerror(error)));
}

// A thread has no counts before it first runs, or once it has ended. One that is asleep should have them.
void WaitSampler::check_scheduler_counts(const LiveProcess& process, LiveThread& thread, int64_t now) {
  if (thread.wait.is_counted_as_unsampled) thread.wait.next_poll = now + kLongestPollGap;
  if (thread.wait.is_counted_as_unsampled ||
      proc::thread_stat(process.pid(), thread.info->tid).state != 'S' ||
      read_scheduler_counts(process.pid(), thread) ||
      proc::thread_stat(process.pid(), thread.info->tid).is_ending) {
    return;
  }
  count_as_unsampled(thread, now);
  notes_.add("schedstat",
             "waits are not recorded, nor threads noticed that send no samples: the kernel gives no "
             "/proc/PID/task/TID/schedstat (CONFIG_SCHED_INFO)");
}

void WaitSampler::count_as_unsampled(LiveThread& thread, int64_t now) {
  if (!std::exchange(thread.wait.is_counted_as_unsampled, true))
    history_.add_loss(Loss::kWaitsNotSampled, 1, now);
}

void WaitSampler::flush(LiveProcess& process, LiveThread& thread, int64_t time) {
  WaitState& wait = thread.wait;
  if (!wait.is_blocked || time <= wait.start) return;
  const uint32_t caller = decoder_.intern_stack(process, wait.stack, true);
  Segment& segment = history_.current();
  segment.append(segment.track(thread.info).spans,
                 {time, time - wait.start, segment.push(caller, wait.leaf), 0, wait.kind});
  wait.start = time;
}

}  // namespace gyre::collector
