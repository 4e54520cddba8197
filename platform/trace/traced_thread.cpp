#include "platform/trace/traced_thread.h"

#include <linux/capability.h>
#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>

#include "platform/error.h"
#include "platform/process/proc.h"
#include "platform/process/process_end.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/text.h"

namespace gyre {
namespace {

constexpr int64_t kShortestNapNs = 100'000;
constexpr int64_t kDetachTimeoutNs = 100'000'000;
constexpr int64_t kReentryTimeoutNs = clock::kSecond;

bool is_clock_signal(const siginfo_t& info) {
  return may_be_clock_signal(info.si_signo) &&
         (is_from_gyres_timer(info) || (info.si_code == POLL_IN && info.si_fd == kPerfDescriptor));
}

uint64_t yama_scope() {
  const auto scope = proc::numbers(proc::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or(""));
  return scope.empty() ? 0 : scope[0];
}

// The kernel gives the /proc files of a process that is not dumpable to root.
bool is_dumpable(pid_t pid) {
  struct stat file {};
  return stat(fmt::format("/proc/{}/maps", pid).c_str(), &file) != 0 || file.st_uid == geteuid();
}

void fail_if_traced(pid_t pid, const std::string& status) {
  const auto tracer = static_cast<pid_t>(proc::number_in(status, "TracerPid"));
  if (tracer == 0) return;
  const std::string name = proc::read(tracer, "comm").value_or("?\n");
  fail("process {} is already traced by {} (process {}): detach that first", pid,
       printable(name.substr(0, name.size() - 1)), tracer);
}

void fail_if_unprivileged(pid_t pid, const std::string& status) {
  if ((proc::bits_in(proc::status(getpid(), getpid()), "CapEff") >> CAP_SYS_PTRACE & 1) != 0) return;
  if (const uint64_t user = proc::number_in(status, "Uid"); user != getuid()) {
    fail("process {} belongs to another user (uid {}): run gyre as that user, or with CAP_SYS_PTRACE", pid,
         user);
  }
  if (!is_dumpable(pid)) {
    fail("process {} is not dumpable (it changed its user, or asked for it): run gyre with CAP_SYS_PTRACE",
         pid);
  }
  if (const uint64_t scope = yama_scope(); scope > 0) {
    fail(
        "Yama forbids tracing process {} (kernel.yama.ptrace_scope is {}): run gyre with sudo, or set it to "
        "0",
        pid, scope);
  }
}

}  // namespace

void fail_to_trace(pid_t pid, pid_t tid, int error) {
  fail_if_ended(pid);
  // The thread may have ended alone. The process's status then tells the same.
  const std::string status = proc::read(pid, tid, "status").value_or(proc::status(pid, pid));
  fail_if_traced(pid, status);
  if (yama_scope() == 3) fail("Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3)");
  fail_if_unprivileged(pid, status);
  fail(
      "cannot trace process {}: {}; a container, a user namespace or a security module may forbid it: run "
      "gyre as root outside them, or preload libgyre.so",
      pid, std::strerror(error));
}

std::unique_ptr<TracedThread> TracedThread::interrupt(pid_t pid, pid_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
    const int error = errno;
    if (error == ESRCH || proc::thread_stat(pid, tid).is_ending) return nullptr;
    fail_to_trace(pid, tid, error);
  }
  std::unique_ptr<TracedThread> thread(new TracedThread(tid));
  if (TracedRegisters::kForgetsSystemCall) thread->call_before_stop_ = blocked_call(pid, tid);
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  return thread;
}

TracedThread::~TracedThread() {
  if (!stop(kDetachTimeoutNs)) return;
  const bool must_reenter = TracedRegisters::kForgetsSystemCall && was_redirected_ &&
                            registers_.is_interrupted_call() && has_handled_signal_pending();
  if (must_reenter) reenter_call();
  for (int i = 0; i < 2 && !must_reenter && would_fail_for_clock_signal(); ++i) {
    resume();  // it stops again for the signal, which `poll` drops
    if (wait(kDetachTimeoutNs) != State::kStopped && !stop(kDetachTimeoutNs)) return;
  }
  if (ptrace(PTRACE_DETACH, tid_, nullptr, nullptr) == 0) return;
  // The thread was killed while stopped. Its parent is told only once the tracer has reaped it.
  state_ = State::kRunning;
  wait(kDetachTimeoutNs);
}

// A thread that gyre has put back at its system call is not in that call yet. The handler of a signal that
// has come meanwhile would not interrupt it, and the thread would sleep on. So the signal is held until the
// call's entry, and the thread is let go from there. That interrupts the call, so it is done only for a
// signal.
void TracedThread::reenter_call() {
  const SignalMask mask = signal_mask();
  holds_signals_ = true;
  run_to_entry(registers_.system_call(), kReentryTimeoutNs);
  holds_signals_ = false;
  if (stop(kReentryTimeoutNs)) set_signal_mask(mask);
}

uint64_t TracedThread::pending_clock_signals() const {
  siginfo_t pending[32];
  __ptrace_peeksiginfo_args of_thread{0, 0, std::size(pending)};
  const long count = ptrace(PTRACE_PEEKSIGINFO, tid_, &of_thread, pending);
  SignalMask signals = 0;
  for (const siginfo_t& signal : std::span(pending, std::max(count, 0L)))
    signals |= is_clock_signal(signal) ? signal_bit(signal.si_signo) : 0;
  return signals;
}

bool TracedThread::has_handled_signal_pending() const {
  const std::string status = proc::status(tid_, tid_);
  const SignalMask pending =
      (proc::bits_in(status, "SigPnd") & ~pending_clock_signals()) | proc::bits_in(status, "ShdPnd");
  return (pending & ~proc::bits_in(status, "SigBlk") & proc::bits_in(status, "SigCgt")) != 0;
}

bool TracedThread::would_fail_for_clock_signal() const {
  return registers_.is_interrupted_call() && (pending_clock_signals() & ~signal_mask()) != 0;
}

TracedThread::State TracedThread::poll() {
  if (state_ != State::kRunning) return state_;
  // WNOWAIT leaves a pending signal with the thread, where it survives the tracer's death.
  siginfo_t event{};
  if (waitid(P_PID, tid_, &event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0) {
    return state_ = State::kGone;
  }
  if (event.si_pid == 0) return state_;
  if (event.si_code != CLD_TRAPPED) {
    waitid(P_PID, tid_, &event, WEXITED | WNOHANG | __WALL);
    return state_ = State::kGone;
  }
  const bool is_at_call = event.si_status == (SIGTRAP | 0x80);
  if (is_at_call && interceptor_) {
    on_watched_call();
  } else if (is_at_call || event.si_status >> 8 == PTRACE_EVENT_STOP) {
    is_at_call_stop_ = is_at_call;
    on_stop();
  } else {
    on_signal(event.si_status & 0xff);
  }
  return state_;
}

// A signal came first, and its stop has consumed the PTRACE_INTERRUPT. Ask again, and pass the signal on. The
// kernel queues it again if it is blocked by then.
void TracedThread::on_signal(int number) {
  ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
  siginfo_t signal{};
  ptrace(PTRACE_GETSIGINFO, tid_, nullptr, &signal);
  const bool is_dropped = is_clock_signal(signal);
  if (!is_dropped) call_before_stop_.reset();
  if (holds_signals_ && !is_dropped) set_signal_mask(signal_mask() | signal_bit(number));
  ptrace(PTRACE_CONT, tid_, nullptr, static_cast<intptr_t>(is_dropped ? 0 : number));
}

// A stop sends SIGCHLD, which ends a nap early. Another thread of this process may take it, so poll as well.
TracedThread::State TracedThread::wait(int64_t timeout_ns) {
  sigset_t stopped{};
  sigaddset(&stopped, SIGCHLD);
  const int64_t start = clock::now();
  for (int64_t waited = 0; poll() == State::kRunning && waited < timeout_ns; waited = clock::now() - start) {
    const timespec nap = clock::to_timespec(std::min(kShortestNapNs + waited / 8, timeout_ns - waited));
    sigtimedwait(&stopped, nullptr, &nap);
  }
  return state_;
}

void TracedThread::intercept_failed_calls(std::function<bool(TracedRegisters&)> interceptor) {
  ptrace(PTRACE_SETOPTIONS, tid_, nullptr, PTRACE_O_TRACESYSGOOD);
  interceptor_ = std::move(interceptor);
}

void TracedThread::on_watched_call() {
  TracedRegisters call;
  if (call.read_from(tid_) && call.has_call_failed()) {
    if (!interceptor_(call)) interceptor_ = nullptr;
    call.write_to(tid_);
  }
  // Any stop consumes a pending PTRACE_INTERRUPT, so send it again.
  if (is_interrupted_) ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
  resume();
}

void TracedThread::on_stop() {
  if (!registers_.read_from(tid_)) return;  // it was killed just now
  state_ = State::kStopped;
  is_interrupted_ = false;
  if (is_at_call_stop_) return;
  // Restart a call that the stop has interrupted, except close, which frees its descriptor even then.
  const int64_t call = registers_.system_call();
  if (call < 0 || call == SYS_close || registers_.system_call_result() != -EINTR) return;
  const auto arguments = finished_call_arguments();
  if (!arguments) return;
  registers_.restart_system_call((*arguments)[0]);
  set_registers(registers_);
}

std::optional<cpu::SyscallArguments> TracedThread::finished_call_arguments() const {
  cpu::SyscallArguments arguments = registers_.system_call_arguments();
  const auto first = registers_.first_argument(tid_, call_before_stop_);
  if (!first) return std::nullopt;
  arguments[0] = *first;
  return arguments;
}

void TracedThread::prepare_for_detours() {
  if (call_before_stop_ && registers_.prepare_to_go_on(*call_before_stop_)) registers_.write_to(tid_);
}

TracedRegisters TracedThread::all_registers() const {
  TracedRegisters all = registers_;
  all.read_rest_from(tid_);
  return all;
}

bool TracedThread::set_registers(const TracedRegisters& registers) {
  registers_ = registers;
  was_redirected_ = true;
  return registers.write_to(tid_);
}

uint64_t TracedThread::signal_mask() const {
  uint64_t mask = 0;
  ptrace(PTRACE_GETSIGMASK, tid_, sizeof mask, &mask);
  return mask;
}

bool TracedThread::set_signal_mask(uint64_t mask) const {
  return ptrace(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask) == 0;
}

bool TracedThread::is_in_restartable_sequence() const {
  __ptrace_rseq_configuration area{};
  uint64_t current = 0;
  rseq_cs sequence{};
  const auto read = [&](uint64_t address, auto& value) {
    return proc::read_memory(tid_, address, {reinterpret_cast<char*>(&value), sizeof value}) == sizeof value;
  };
  return ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid_, sizeof area, &area) > 0 &&
         read(area.rseq_abi_pointer + offsetof(rseq, rseq_cs), current) && read(current, sequence) &&
         registers_.pc() - sequence.start_ip < sequence.post_commit_offset;
}

std::vector<std::vector<sock_filter>> TracedThread::seccomp_filters() const {
  std::vector<std::vector<sock_filter>> filters;
  for (;;) {
    std::vector<sock_filter> filter(BPF_MAXINSNS);
    const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid_, filters.size(), filter.data());
    if (length <= 0) return filters;
    filters.emplace_back(filter.begin(), filter.begin() + length);
  }
}

bool TracedThread::write_code(uint64_t address, std::span<const char> code) const {
  std::vector<char> present(code.size());
  if (proc::read_memory(tid_, address, present) == code.size() && std::ranges::equal(present, code))
    return true;
  for (size_t offset = 0; offset < code.size(); offset += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, &code[offset], sizeof word);
    if (ptrace(PTRACE_POKETEXT, tid_, address + offset, word) != 0) return false;
  }
  return true;
}

void TracedThread::resume() {
  ptrace(awaited_call_ < 0 && !interceptor_ ? PTRACE_CONT : PTRACE_SYSCALL, tid_, nullptr, nullptr);
  state_ = State::kRunning;
}

bool TracedThread::stop(int64_t timeout_ns) {
  if (poll() == State::kRunning) is_interrupted_ = ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr) == 0;
  return wait(timeout_ns) == State::kStopped;
}

// PTRACE_O_TRACESYSGOOD marks system call stops, so that one does not become a SIGTRAP if the tracer dies.
bool TracedThread::run_to_entry(int64_t number, int64_t timeout_ns) {
  ptrace(PTRACE_SETOPTIONS, tid_, nullptr, PTRACE_O_TRACESYSGOOD);
  awaited_call_ = number;
  do {
    resume();
  } while (wait(timeout_ns) == State::kStopped && (!is_at_call_stop_ || registers_.system_call() != number));
  awaited_call_ = -1;
  return state_ == State::kStopped;
}

bool TracedThread::step_system_call(int64_t number, int64_t timeout_ns) {
  if (!run_to_entry(number, timeout_ns)) return false;
  // Run to an ordinary stop after the call, since only from such a stop does the kernel restart the program's
  // own interrupted call.
  ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
  resume();
  return wait(timeout_ns) == State::kStopped;
}

}  // namespace gyre
