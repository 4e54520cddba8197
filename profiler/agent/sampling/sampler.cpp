#include "profiler/agent/sampling/sampler.h"

#include <sys/resource.h>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/sampling/lock_holding.h"
#include "profiler/agent/sampling/stack_capture.h"
#include "profiler/agent/threads/thread_clocks.h"
#include "profiler/agent/threads/threads.h"

namespace gyre::agent {

std::atomic<int64_t> frame_number;

namespace {

using buffer::ProfileEntry;
using buffer::RecordingState;
using buffer::Tag;

// From the end of one handler to the start of the next, if its signal was pending.
constexpr int64_t kTimeBetweenSignals = 15 * clock::kMicrosecond;

CpuAccount::Share on_timer(ThreadState& thread, int64_t now, const ucontext_t& context) {
  const int64_t user_time = clock::thread_user_time();
  const int64_t kernel_time =
      thread.own.account.needs_kernel_time() ? clock::thread_ticked_time() - user_time : -1;
  const CpuAccount::Tick tick{clock::thread_cpu_time(),
                              user_time,
                              kernel_time,
                              cpu::follows_system_call(context, sys::probe_page),
                              now,
                              now - thread.own.last_clock_signal < kTimeBetweenSignals};
  return thread.own.account.on_timer(tick, [] {
    rusage usage{};
    sys::call(SYS_getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
  });
}

CpuAccount::Share on_perf_clock(ThreadState& thread) {
  return thread.own.account.on_perf_clock([] {
    return CpuAccount::Tick{clock::thread_cpu_time(), clock::thread_user_time(), -1, false};
  });
}

void write_sample(ThreadState& thread, CpuAccount::Share share, int64_t now, const ucontext_t& context) {
  ProfileEntry* next = thread.sample_entries;
  *next++ = {Tag::kSample, share.kind};
  *next++ = {Tag::kTime, now};
  *next++ = {Tag::kCpuTime, share.duration};
  if (thread.own.last_heartbeat != 0) *next++ = {Tag::kResponsiveness, now - thread.own.last_heartbeat};
  if (const int64_t frame = frame_number.load(std::memory_order_relaxed))
    *next++ = {Tag::kFrameNumber, frame};
  bool may_be_deep = false;
  if (share.kind != buffer::SampleKind::kNotSampled) {
    next = put_held_locks(thread, next);
    const auto stack = capture_stack(thread, cpu::Registers::of_context(context), true, next);
    next += stack.size();
    may_be_deep = buffer::may_be_deep(stack);
  }
  connection.channel().buffer().ring().write(thread.tid, buffer::RecordKind::kSample,
                                             {thread.sample_entries, next});

  // Walking a very deep stack can take longer than the sampling interval. So after a deep one, no stack is
  // walked for ten times as long as it took, which leaves the thread most of its time.
  if (may_be_deep) thread.own.resume_at = now + 10 * std::min(clock::now() - now, clock::kMillisecond * 10);
}

}  // namespace

void on_clock_signal(const siginfo_t& info, ucontext_t& context) {
  ThreadState* thread = interrupted_thread_state(context);
  if (thread == nullptr) return;
  // The thread had the signal blocked, so a wait's temporary mask has let it in, and that wait now fails with
  // EINTR.
  if ((mask_of(context.uc_sigmask) & signal_bit(info.si_signo)) != 0) ++thread->own.mask.false_wakeups;
  if (!thread->own.is_set_up) set_up_own_thread(*thread, &context);
  const int64_t now = clock::now();
  RecordingState state = recording_state();
  if (state == RecordingState::kRecording &&
      now - connection.channel().header().heartbeat.load(std::memory_order_relaxed) >
          buffer::kLongestAbsence) {
    state = RecordingState::kStopped;
  }
  if (state != RecordingState::kRecording || !thread->own.sampling) return set_timer_for(*thread, state);
  allow_perf_clock(*thread);

  CpuAccount::Share share =
      info.si_code == SI_TIMER ? on_timer(*thread, now, context) : on_perf_clock(*thread);
  if (share.duration <= 0) return;
  if (share.kind != buffer::SampleKind::kNotSampled) {
    int64_t& skipped = share.kind <= buffer::SampleKind::kCpuTimer ? thread->own.skipped_user_time
                                                                   : thread->own.skipped_kernel_time;
    skipped += share.duration;
    if (now < thread->own.resume_at) return;
    share.duration = std::exchange(skipped, 0);
  }
  write_sample(*thread, share, now, context);
}

}  // namespace gyre::agent
