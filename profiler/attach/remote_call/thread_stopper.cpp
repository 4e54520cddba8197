#include "profiler/attach/remote_call/thread_stopper.h"

#include <absl/cleanup/cleanup.h>
#include <linux/seccomp.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "platform/signal_safe/clock.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

// Reads the 2 in a /proc/loadavg such as "0.10 0.20 0.30 2/345 6789".
uint64_t runnable_threads() {
  const std::string load = proc::read_file("/proc/loadavg").value_or("");
  return std::strtoull(load.c_str() + (load.rfind(' ', load.find('/')) + 1), nullptr, 10);
}

}  // namespace

// The tracing is done on a short-lived thread. ptrace cannot detach from a thread that has not stopped, but
// the kernel does so when the tracing thread ends.
bool ThreadStopper::while_stopped(pid_t tid, const std::function<bool(StoppedThread&)>& use) {
  if (is_in_new_sandbox(tid) || is_overloaded()) return false;
  const ScopedSignalBlock own_signals;  // Ctrl-Z must not leave the thread stopped
  pid_t tracer = 0;
  const bool result = std::async(std::launch::async, [&] {
                        tracer = gettid();
                        const absl::Cleanup last = [&] { detach_late_threads(); };
                        return while_stopped_here(tid, use);
                      }).get();
  // The kernel detaches the tracer's threads a little after the join returns, so wait until it has fully
  // gone.
  while (proc::thread_stat(getpid(), tracer).state != 'X') usleep(20);
  return result;
}

// Whether to put off stopping a thread because the machine is overloaded. A stopped thread has to wait for a
// CPU several times, so a long run queue would lengthen its pause. Lasting overload is not waited out.
bool ThreadStopper::is_overloaded() {
  constexpr int64_t kLongestDelay = 100 * clock::kMillisecond;
  static const uint64_t long_queue = 8 * static_cast<uint64_t>(get_nprocs());
  if (runnable_threads() < long_queue) {
    overload_start_ = 0;
    return false;
  }
  if (overload_start_ == 0) overload_start_ = clock::now();
  return clock::now() - overload_start_ < kLongestDelay;
}

void ThreadStopper::look_for_new_sandbox(pid_t tid) {
  if (!filter_counts_) return;
  const std::string status = proc::status(target_.pid(), tid);
  if (proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT ||
      !filter_counts_->contains(proc::number_in(status, "Seccomp_filters")))
    newly_sandboxed_.insert(tid);
}

void ThreadStopper::note_stop(const StoppedThread& stopped) {
  const TracedThread& thread = stopped.thread();
  costs_.note_stop(thread.tid(), stopped.is_stopped() && thread.registers().is_interrupted_call());
}

bool ThreadStopper::while_stopped_here(pid_t tid, const std::function<bool(StoppedThread&)>& use) {
  const int64_t queued_before = proc::schedstat(target_.pid(), tid).queued;
  const int64_t start = clock::now();
  std::optional<StoppedThread> stopped(std::in_place, target_, TracedThread::interrupt(target_.pid(), tid),
                                       area_);
  if (!stopped->is_stopped()) return false;
  const bool result = use_outside_new_sandbox(*stopped, use);
  note_stop(*stopped);
  const int64_t queued = proc::schedstat(target_.pid(), tid).queued - queued_before;
  stopped.reset();
  const int64_t length = clock::now() - start;
  longest_pause_ = std::max(longest_pause_, {length, std::clamp<int64_t>(queued, 0, length)});
  return result;
}

// Waits for the threads that were asked to stop but have not yet. As each stops, its interrupted system call
// is set to continue, and it is detached. After a second, the rest are left for the kernel to detach.
void ThreadStopper::detach_late_threads() {
  const int64_t end = clock::now() + clock::kSecond;
  while (!late_threads_.empty() && clock::now() < end) {
    late_threads_.front()->wait(200 * clock::kMicrosecond);
    std::erase_if(late_threads_, [&](std::unique_ptr<TracedThread>& thread) {
      if (thread->poll() == TracedThread::State::kRunning) return false;
      note_stop(StoppedThread(target_, std::move(thread), area_));
      return true;
    });
  }
  for (const auto& thread : late_threads_) thread->give_up();
  late_threads_.clear();
}

// Closes libgyre.so's SandboxGate during `use`, if the process has the library. The program's threads then
// wait before they install a seccomp filter on all threads, which could kill a running script.
bool ThreadStopper::use_outside_new_sandbox(StoppedThread& stopped,
                                            const std::function<bool(StoppedThread&)>& use) {
  const pid_t tid = stopped.thread().tid();
  const uint64_t gate = target_.sandbox_gate();
  // After an exec the gate's address would mean something else, so check that there has been none.
  const auto set_gate = [&](int32_t is_shut) {
    if (gate != 0 && target_.is_current(tid))
      write_array(tid, gate + offsetof(buffer::SandboxGate, is_shut), &is_shut);
  };
  set_gate(1);
  const absl::Cleanup reopen = [&] { set_gate(0); };
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (gate != 0 && read_value<int32_t>(tid, gate + offsetof(buffer::SandboxGate, passing)) > 0) return false;
  look_for_new_sandbox(tid);
  return !is_in_new_sandbox(tid) && use(stopped);
}

}  // namespace gyre::attach
