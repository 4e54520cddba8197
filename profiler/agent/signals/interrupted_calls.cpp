#include "profiler/agent/signals/interrupted_calls.h"

#include <linux/futex.h>
#include <linux/kvm.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "platform/cpu/kernel_action.h"
#include "platform/cpu/repeated_call.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "profiler/agent/signals/ring_search.h"

namespace gyre::agent {
namespace {

using cpu::FinishedCall;
using cpu::SyscallArguments;

// Flags of io_uring that older kernel headers lack.
constexpr uint32_t kEnterAbsoluteTimer = 1 << 5;
constexpr uint32_t kEnterRegisteredArgument = 1 << 6;
constexpr uint32_t kRegisterByRingIndex = 1U << 31;

constexpr int64_t kNever = INT64_MAX;
// How long a wait is resumed for when it is unclear whether the signal ended it, or it ended normally.
constexpr int64_t kDoubtfulWait = 10 * clock::kMillisecond;

// The arguments of io_uring_enter.
struct RingWait {
  explicit RingWait(const SyscallArguments& arguments)
      : ring(arguments[0]),
        submissions(arguments[1]),
        completions(arguments[2]),
        flags(arguments[3]),
        extra(arguments[4]),
        extra_size(arguments[5]) {}

  // Whether a signal could have ended this wait with `result`. An interrupted wait returns the number of its
  // submissions if it had any. Otherwise it returns 0 if some of the completions have come, and EINTR if none
  // has.
  bool may_be_cut_short(long result) const {
    constexpr uint32_t kFlagsInUse = 0xfff;
    const bool fits_result = result == -EINTR ? submissions == 0 : result == submissions;
    const bool fits_extra = has(IORING_ENTER_EXT_ARG) ? has(kEnterRegisteredArgument) ||
                                                            extra_size == sizeof(io_uring_getevents_arg)
                                                      : extra == 0 || extra_size == sizeof(SignalMask);
    return fits_result && fits_extra && has(IORING_ENTER_GETEVENTS) && flags <= kFlagsInUse &&
           completions > 0;
  }

  bool has(uint32_t flag) const { return (flags & flag) != 0; }

  uint32_t ring, submissions, completions, flags;
  uint64_t extra, extra_size;
};

// The number of whichever of the three system calls fits these arguments and this result, if any does.
std::optional<long> guess_number(const SyscallArguments& arguments, long result) {
  const auto request = static_cast<uint32_t>(arguments[1]);
  if (RingWait(arguments).may_be_cut_short(result)) return SYS_io_uring_enter;
  if (result != -EINTR) return std::nullopt;
  if (request == KVM_RUN) return SYS_ioctl;
  const uint32_t operation = request & ~kRegisterByRingIndex;
  const bool waits = operation == IORING_REGISTER_SYNC_CANCEL || operation == IORING_UNREGISTER_BUFFERS ||
                     operation == IORING_UNREGISTER_FILES;
  return waits ? std::optional<long>(SYS_io_uring_register) : std::nullopt;
}

// As `guess_number`, but checked against the instruction that loads the call's number. If the number is not a
// constant there, the registers may belong to any other call. Then the guess stands only if no argument that
// should be a small integer looks like an address.
std::optional<long> identify(const FinishedCall& call) {
  const SyscallArguments arguments = call.arguments();
  const std::optional<long> guess = guess_number(arguments, call.result());
  if (!guess || !call.is_plausible()) return std::nullopt;
  if (call.is_repetition()) return guess;
  const long number = call.number();
  const uint64_t numbers =
      arguments[0] | (guess == SYS_io_uring_enter ? arguments[1] | arguments[2] | arguments[3] : 0);
  return number == *guess || (number == FinishedCall::kUnknownNumber && numbers <= UINT32_MAX) ? guess
                                                                                               : std::nullopt;
}

// Whether `ring` can be an io_uring at all: every ring is an anonymous inode. This is checked before gyre
// calls io_uring for a call whose number is unknown, because many seccomp filters kill a process for that,
// and gyre cannot see a filter that was installed before it was loaded.
bool may_be_ring(uint32_t ring, bool is_index) {
  if (is_index) return ring < kRegisteredRings;
  struct stat status {};
  return sys::call(SYS_fstat, ring, &status) != -EBADF && (status.st_mode & S_IFMT) == 0;
}

bool names_ring_by_index(long number, const SyscallArguments& arguments) {
  return number == SYS_io_uring_enter ? (arguments[3] & IORING_ENTER_REGISTERED_RING) != 0
                                      : (arguments[1] & kRegisterByRingIndex) != 0;
}

std::optional<uint64_t> no_guess() { return std::nullopt; }

// Returns 0 if the ring holds a completion, -ETIME if it holds none, and another error if the descriptor is
// not a ring.
long peek_at_completions(const RingWait& wait) {
  const timespec no_time{};
  const io_uring_getevents_arg extra{0, 0, 0, sys::to_word(&no_time)};
  const uint32_t flags =
      IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | (wait.flags & IORING_ENTER_REGISTERED_RING);
  return sys::call(SYS_io_uring_enter, wait.ring, 0, 1, flags, &extra, sizeof extra);
}

// Whether a signal that the program handles is pending and unblocked. It may be what has interrupted the
// call, so the call is then not repeated.
bool is_handled_signal_pending(const ucontext_t& context, SignalMask left_out) {
  SignalMask pending = 0;
  sys::call(SYS_rt_sigpending, &pending, sizeof pending);
  pending &= ~mask_of(context.uc_sigmask) & ~left_out;
  for (int signal = 1; signal < NSIG; ++signal) {
    cpu::KernelAction action{};
    if ((pending & signal_bit(signal)) != 0 &&
        sys::call(SYS_rt_sigaction, signal, nullptr, &action, sizeof action.mask) == 0 &&
        sys::to_word(action.handler) > sys::to_word(SIG_IGN)) {
      return true;
    }
  }
  return false;
}

template <class T>
bool read_programs(uint64_t address, T& value) {
  if (sys::probe_page(address) != 1 || sys::probe_page(address + sizeof value - 1) != 1) return false;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return true;
}

// A wait's signal mask and timeouts. They are converted to the extended form of the arguments, which can hold
// them all.
struct WaitOptions {
  io_uring_getevents_arg extra{};
  int64_t timeout = kNever;  // relative; an absolute timeout needs no adjusting, and counts as kNever
};

std::optional<WaitOptions> read_options(const RingWait& wait) {
  constexpr int64_t kCentury = int64_t{100} * 365 * 24 * 3600;
  WaitOptions options;
  if (!wait.has(IORING_ENTER_EXT_ARG)) {
    options.extra = {wait.extra, sizeof(SignalMask), 0, 0};
    return options;
  }
  if (wait.has(kEnterRegisteredArgument) || !read_programs(wait.extra, options.extra)) return std::nullopt;
  if (options.extra.ts == 0 || wait.has(kEnterAbsoluteTimer)) return options;
  timespec timeout{};
  if (!read_programs(options.extra.ts, timeout)) return std::nullopt;
  if (timeout.tv_sec < kCentury) options.timeout = timeout.tv_sec < 0 ? 0 : clock::from_timespec(timeout);
  return options;
}

timespec time_until(int64_t deadline, int64_t now) {
  return clock::to_timespec(std::max<int64_t>(deadline - now, 0));
}

// What is known of the time at which a wait began.
struct WaitStart {
  int64_t earliest;
  bool is_exact;
};

// The time at which the resumed wait should end, or nothing if the wait should not be resumed.
//
// Only EINTR proves that the signal ended the wait. A count of submissions is also returned when the timeout
// expires, and when a timeout request completes, which ends a wait however few completions there are.
std::optional<int64_t> choose_deadline(const RingWait& wait, long result, int64_t timeout, WaitStart start,
                                       int64_t now) {
  const int64_t latest = timeout == kNever ? kNever : (start.is_exact ? start.earliest : now) + timeout;
  if (result == -EINTR) return latest;
  if (latest <= now) return std::nullopt;
  const long peek = peek_at_completions(wait);
  const bool has_none = peek == -ETIME && wait.submissions > 0;
  const bool has_some = peek == 0 && wait.completions > 1;
  if (!has_none && !has_some) return std::nullopt;
  const bool may_have_expired = now - start.earliest >= timeout;
  return has_none && !may_have_expired ? latest : std::min(latest, now + kDoubtfulWait);
}

void resume_ring_wait(FinishedCall& call, WaitStart start, int64_t now) {
  SyscallArguments arguments = call.arguments();
  const RingWait wait(arguments);
  const bool has_failed = call.result() == -EINTR;
  const std::optional<WaitOptions> options = read_options(wait);
  if (!options && !has_failed) return;
  const int64_t timeout = options ? options->timeout : kNever;
  const std::optional<int64_t> deadline = choose_deadline(wait, call.result(), timeout, start, now);
  if (!deadline) return;

  cpu::RepeatedCall& repeated = *call.place();
  repeated.deadline = *deadline;
  arguments[1] = 0;  // the first call has submitted everything
  arguments[3] &= ~uint64_t{IORING_ENTER_SQ_WAKEUP | IORING_ENTER_SQ_WAIT};
  if (options && *deadline != kNever) {
    repeated.timeout = time_until(*deadline, now);
    repeated.wait = options->extra;
    repeated.wait.ts = sys::to_word(&repeated.timeout);
    arguments[3] = (arguments[3] | IORING_ENTER_EXT_ARG) & ~uint64_t{kEnterAbsoluteTimer};
    arguments[4] = sys::to_word(&repeated.wait);
    arguments[5] = sizeof repeated.wait;
  }
  call.repeat(SYS_io_uring_enter, arguments, !has_failed);
}

// True of a poll or select that waits for no descriptor, too.
bool ignores_first_argument(long number, const SyscallArguments& arguments) {
  return number == SYS_restart_syscall || (number == SYS_ppoll && arguments[1] == 0) ||
         (number == SYS_pselect6 && (arguments[1] | arguments[2] | arguments[3]) == 0);
}

// The call that continues the sleep `number` after an interruption, if there is one. For a relative timeout
// the kernel either remembers the deadline for restart_syscall, or has written the rest back into the
// arguments. A call with a mask of its own might open a blocked signal again and again, so it is not
// continued for one.
std::optional<long> continuation_of(long number, const SyscallArguments& arguments, bool is_blocked) {
  const auto again_if = [&](bool can) { return can ? std::optional(number) : std::nullopt; };
  switch (number) {
    case cpu::kPoll:
    case SYS_nanosleep:
    case SYS_restart_syscall:
      return SYS_restart_syscall;
    case SYS_clock_nanosleep:
      return (arguments[1] & TIMER_ABSTIME) != 0 ? number : SYS_restart_syscall;
    case SYS_futex:
      return again_if((arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
    case cpu::kPause:
    case cpu::kSelect:
    case SYS_msgrcv:
    case SYS_msgsnd:
      return number;
    case SYS_semtimedop:
      return again_if(arguments[3] == 0);
    case SYS_pselect6:
      return again_if(!is_blocked || arguments[5] == 0);
    case SYS_ppoll:
      return again_if(!is_blocked || arguments[3] == 0);
    case SYS_rt_sigsuspend:
      return again_if(!is_blocked);
    case cpu::kEpollWait:
      return again_if(static_cast<int>(arguments[3]) < 0);
    case SYS_epoll_pwait:
      return again_if(static_cast<int>(arguments[3]) < 0 && (!is_blocked || arguments[4] == 0));
    default:
      return std::nullopt;
  }
}

}  // namespace

void resume_needlessly_interrupted_sleep(SignalMask unnoticed, ucontext_t& context, bool is_blocked) {
  FinishedCall call(context, sys::probe_page);
  if (call.result() != -EINTR || !call.is_plausible() || call.is_marked()) return;
  const std::optional<long> next = continuation_of(call.number(), call.arguments(), is_blocked);
  if (!next || is_handled_signal_pending(context, unnoticed)) return;
  if (!ignores_first_argument(*next, call.arguments()) && !call.recover_first_argument(no_guess)) return;
  call.rewind(*next);
  if (next == SYS_restart_syscall) leave_handler_without_sigreturn(context, true);
}

void resume_sleep_ahead_of(SignalMask unnoticed, ucontext_t& context) {
  if (const FinishedCall call(context, sys::probe_page); call.result() != -EINTR || !call.is_plausible())
    return;
  SignalMask pending = 0;
  sys::call(SYS_rt_sigpending, &pending, sizeof pending);
  if ((pending & unnoticed & ~mask_of(context.uc_sigmask)) != 0)
    resume_needlessly_interrupted_sleep(unnoticed, context, true);
}

void resume_interrupted_call(ThreadState& thread, const siginfo_t& info, ucontext_t& context,
                             bool may_use_stack) {
  const int64_t now = clock::now();
  const int64_t last_signal = std::exchange(thread.own.last_clock_signal, now);
  // The perf clock's signal can interrupt a call only if it was blocked and pending, and the call's own mask
  // has unblocked it.
  const bool was_blocked = (mask_of(context.uc_sigmask) & signal_bit(info.si_signo)) != 0;
  FinishedCall call(context, sys::probe_page);
  // A tick is delivered ahead of the signal that has ended a wait such as ppoll. The return from this handler
  // then restores the lasting mask, and that signal's handler does not run unless the wait is made again.
  if (thread.own.mask.wait != MaskedWait::kNone && call.result() == -EINTR && call.is_plausible() &&
      !call.is_marked())
    ++thread.own.mask.false_wakeups;
  if (call.is_marked()) return call.expire_mark();
  if (info.si_code != SI_TIMER && !was_blocked) return;
  const std::optional<long> number = identify(call);
  if (!number) return;
  const bool is_index = names_ring_by_index(*number, call.arguments());
  if (!call.recover_first_argument(
          [&] { return number == SYS_ioctl ? no_guess() : find_only_ring(is_index); }))
    return;
  const SyscallArguments arguments = call.arguments();
  const bool has_failed = call.result() == -EINTR;
  if (number != SYS_ioctl && !call.is_repetition()) {
    if (call.number() != number && !may_be_ring(arguments[0], is_index)) return;
    if (has_failed && !is_ring(arguments[0], is_index)) return;
  }
  if (is_handled_signal_pending(context, signal_bit(info.si_signo))) return;

  if (call.is_repetition()) {
    // The interrupted call was already a repetition, with arguments that gyre owns. So it is restarted in
    // place, for the time that is left.
    cpu::RepeatedCall& repeated = call.repetition();
    if (!has_failed && repeated.deadline == kNever) return;
    if (!has_failed) repeated.deadline = std::min(repeated.deadline, now + kDoubtfulWait);
    repeated.timeout = time_until(repeated.deadline, now);
    call.rewind(*number);
  } else if (!may_use_stack || sys::probe_page(sys::to_word(call.place())) != 1) {
    if (has_failed) call.rewind(*number);
  } else if (number == SYS_io_uring_enter) {
    const NotedRingWait noted = thread.own.noted_ring_wait;
    const bool is_noted =
        noted.extra == arguments[4] && noted.time != 0 && call.number() == FinishedCall::kUnknownNumber;
    resume_ring_wait(call, {is_noted ? noted.time : last_signal, is_noted}, now);
  } else {
    call.place()->deadline = kNever;
    call.repeat(*number, arguments, false);
  }
}

void note_programs_signal(ucontext_t& context) {
  FinishedCall call(context, sys::probe_page);
  call.interrupt_repetition();
  if ((call.result() == -EINTR && call.is_plausible()) || identify(call)) call.mark();
}

void note_ring_wait(uint64_t flags, uint64_t extra) {
  if (this_thread != nullptr && (flags & IORING_ENTER_EXT_ARG) != 0)
    this_thread->own.noted_ring_wait = {extra, clock::now()};
}

}  // namespace gyre::agent
