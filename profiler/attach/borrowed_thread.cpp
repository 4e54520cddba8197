#include "profiler/attach/borrowed_thread.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "profiler/attach/stop_cost.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

using State = TracedThread::State;
using clock::kMillisecond;

constexpr int64_t kPatienceForStop = clock::kSecond;
constexpr int64_t kPatienceForScript = 10 * clock::kSecond;
// After so long asleep on a lock, a script takes the signals that are sent to its thread.
constexpr int64_t kPatienceForLock = 10 * kMillisecond;
// After so long it is taken to be stuck, whatever it does.
constexpr int64_t kStuck = clock::kSecond;
// For so long the thread stands still if this process is killed while the script runs.
constexpr int64_t kStubsPatience = 200 * kMillisecond;

uint64_t header_of(const cpu::StubArea& area) { return area.address + cpu::kStubStackSize; }
uint64_t script_of(const cpu::StubArea& area) { return header_of(area) + sizeof(cpu::StubHeader); }

bool write_script(pid_t tid, const cpu::StubArea& area, const Script& script, uint64_t mask_address) {
  const std::string image = script.image(script_of(area), mask_address);
  const cpu::StubHeader header{
      script_of(area) + script.first_call_offset(), 0, clock::to_timespec(kStubsPatience), {}};
  return write_array(tid, script_of(area), image.data(), image.size()) &&
         write_array(tid, header_of(area), &header);
}

}  // namespace

BorrowedThread::BorrowedThread(const Target& target, std::unique_ptr<TracedThread> thread,
                               cpu::StubArea& area)
    : target_(target), area_(area), thread_(std::move(thread)) {
  is_stopped_ =
      thread_ && thread_->wait(kPatienceForStop) == State::kStopped && target.is_current(thread_->tid());
  if (is_stopped_) finish_transfer();
}

BorrowedThread::~BorrowedThread() {
  if (is_stopped_ && target_.stub().is_transferring(thread_->registers().pc()))
    thread_->set_registers(target_.stub().in_preferred_code(thread_->registers()));
}

template <size_t Words>
bool BorrowedThread::take(const cpu::Detour<Words>& detour) {
  const bool may_reach_guard = detour.address / cpu::kPageSize != thread_->registers().sp() / cpu::kPageSize;
  const std::span words(reinterpret_cast<const char*>(&detour.words), sizeof detour.words);
  return thread_->write_code(target_.stub().address(), target_.stub().code()) &&
         proc::write_memory(thread_->tid(), detour.address, words, may_reach_guard) &&
         thread_->set_registers(detour.registers);
}

// This comes first, so that every way back leads to the rest of the transfer.
void BorrowedThread::finish_transfer() {
  const TracedRegisters& registers = thread_->registers();
  const auto arguments = registers.system_call_arguments();
  const int64_t done = registers.system_call_result();
  if (done > 0 && static_cast<uint64_t>(done) < arguments[2] &&
      transfers_all(thread_->tid(), registers.system_call(), arguments)) {
    take(target_.stub().transfer_rest(registers));
  }
}

bool BorrowedThread::leave_home(const cpu::Detour<16>& detour) {
  home_ = {thread_->registers(), detour.words[0], detour.address};
  if (!take(detour)) return false;
  is_stopped_ = false;
  return thread_->set_signal_mask(buffer::kBorrowedMask);
}

// The stub could do this. Done from here, a signal that has come meanwhile finds the thread where it was,
// and interrupts its system call as it would have.
void BorrowedThread::return_home() {
  thread_->set_signal_mask(read_value<SignalMask>(thread_->tid(), home_.mask_address));
  is_stopped_ = thread_->set_registers(home_.registers);
}

bool BorrowedThread::run(Script& script, const std::function<void()>& on_delay) {
  const pid_t tid = thread_->tid();
  const size_t size = cpu::kStubStackSize + sizeof(cpu::StubHeader) + script.size();
  if (area_.size < size) unmap_area();
  cpu::StubArea area = area_.address != 0 ? area_ : cpu::StubArea{0, size};
  if (!is_stopped_ || area.size < size) return false;
  const auto detour = target_.stub().enter(thread_->registers(), thread_->signal_mask(), area);
  if (area.address != 0 && !write_script(tid, area, script, detour.address)) return false;
  area_ = {};  // a thread that is not taken back unmaps it
  if (!leave_home(detour)) return false;
  if (area.address == 0) {
    if (!thread_->step_system_call(SYS_mmap, kPatienceForStop) || !target_.is_current(tid)) return false;
    const int64_t result = thread_->registers().system_call_result();
    if (result < 0)
      fail("process {} cannot map memory: {}", target_.pid(), std::strerror(static_cast<int>(-result)));
    area.address = result;
    if (!write_script(tid, area, script, detour.address)) return false;
  }
  if (script.mender()) {
    thread_->mend_failed_calls([mend = script.mender(), tid, address = script_of(area)](
                                   TracedRegisters& call) { return mend(tid, address, call); });
  }
  if (!await_script(area, script, on_delay) ||
      proc::read_memory(tid, script_of(area), script.data()) != script.data().size())
    return false;
  thread_->mend_failed_calls(nullptr);
  return_home();
  area_ = area;
  return true;
}

void BorrowedThread::unmap_area() {
  if (area_.address == 0 || !is_stopped_ ||
      !leave_home(target_.stub().unmap(thread_->registers(), thread_->signal_mask(), area_))) {
    return;
  }
  area_ = {};
  if (thread_->step_system_call(SYS_munmap, kPatienceForStop)) return_home();
}

bool BorrowedThread::await_script(const cpu::StubArea& area, const Script& script,
                                  const std::function<void()>& on_delay) {
  thread_->resume();
  const int64_t start = clock::now();
  for (int64_t next_look = kMillisecond;;) {
    // A thread that is slow is most likely waiting for a CPU, perhaps this one.
    const State state =
        thread_->wait(50 * clock::kMicrosecond + std::min((clock::now() - start) / 16, kMillisecond));
    if (state == State::kGone) return false;
    if (state == State::kStopped) thread_->resume();  // after a signal. A SIGSTOP will hold afterwards.
    const auto is_done =
        read_array<uint64_t>(thread_->tid(), header_of(area) + offsetof(cpu::StubHeader, is_done), 1);
    if (is_done.empty() || is_done[0] != 0) break;
    const int64_t waited = clock::now() - start;
    if (waited > kPatienceForScript) {
      fail(
          "thread {} is still loading libgyre.so after {} s: another thread may be holding the allocator's "
          "lock",
          thread_->tid(), kPatienceForScript / clock::kSecond);
    }
    if (waited < next_look) continue;
    if (on_delay) on_delay();
    if (!abandon_trial(area, script, waited) && waited >= kPatienceForLock) break_deadlock(area, waited);
    next_look = waited + kMillisecond;
  }
  return thread_->stop(kPatienceForStop) && target_.stub().is_waiting(thread_->registers());
}

// And not in a signal handler, nor in a part of the library that blocks signals.
bool BorrowedThread::is_in_call_of_script(const cpu::StubArea& area) const {
  const TracedRegisters& now = thread_->registers();
  return now.sp() - area.address < cpu::kStubStackSize && !target_.stub().contains(now.pc()) &&
         thread_->signal_mask() == buffer::kBorrowedMask;
}

// Only while it sleeps on the lock: once woken, it owes the next waiter a wake-up.
bool BorrowedThread::abandon_trial(const cpu::StubArea& area, const Script& script, int64_t waited) {
  const auto& trial = script.trial();
  if (!trial || waited < trial->patience) return false;
  const auto is_in_trial = [&] {
    return read_value<int64_t>(thread_->tid(), script_of(area) + trial->result.offset) == Script::kLeftOut;
  };
  if (has_abandoned_trial_ || !is_in_trial() || !blocked_call(target_.pid(), thread_->tid()) ||
      !thread_->stop(kPatienceForStop)) {
    return false;
  }
  if (is_in_trial() && is_in_call_of_script(area) && thread_->registers().is_interrupted_call()) {
    const uint64_t last_call =
        script_of(area) + script.first_call_offset() + trial->last_call * sizeof(cpu::StubCall);
    has_abandoned_trial_ =
        thread_->set_registers(target_.stub().abandon(home_.registers, home_.mask_address, area, last_call));
  }
  thread_->resume();
  return has_abandoned_trial_;
}

// The script may be waiting for the allocator's lock, while its holder waits for this thread: to answer the
// signal with which a garbage collector stops all threads, or to let it at the list of modules.
void BorrowedThread::break_deadlock(const cpu::StubArea& area, int64_t waited) {
  const pid_t tid = thread_->tid();
  const auto call = blocked_call(target_.pid(), tid);
  const bool is_stuck = waited >= kStuck;
  if (!is_stuck && (!call || call->number != SYS_futex)) return;
  // The clocks' signal and that of cancellation must wait.
  const SignalMask signals = proc::bits_in(proc::read(target_.pid(), tid, "status").value_or(""), "SigPnd") &
                             ~(home_.mask | signal_bit(SIGURG) | signal_bit(32));
  if (signals == 0 && !(is_stuck && keeps_others_from_module_list())) return;
  if (!thread_->stop(kPatienceForStop)) return;
  const TracedRegisters& now = thread_->registers();
  // Running in libc, it might be in the middle of taking or freeing a lock.
  if (is_in_call_of_script(area) &&
      (now.is_interrupted_call() || (is_stuck && !target_.libc().contains(now.pc()))))
    signals != 0 ? take_signals(signals) : free_module_list();
  thread_->resume();
}

// On the thread's own stack, which a garbage collector scans from the handler's frame upwards.
void BorrowedThread::take_signals(SignalMask signals) {
  const SignalMask opened = buffer::kBorrowedMask & ~signals;
  const uint64_t sp = home_.mask_address - sizeof opened;
  if (write_array(thread_->tid(), sp, &opened) &&
      take(target_.stub().take_signals(thread_->registers(), buffer::kBorrowedMask, sp))) {
    home_.registers.fail_as_after_handler();
  }
}

// The script's own unlock will then fail, harmlessly.
void BorrowedThread::free_module_list() {
  if (!keeps_others_from_module_list()) return;
  has_freed_module_list_ =
      take(target_.stub().call(thread_->registers(), buffer::kBorrowedMask,
                               target_.libc_function("pthread_mutex_unlock"), target_.loader_locks().back()));
}

// Only where the script holds that lock as a precaution, and the loader is not using it.
bool BorrowedThread::keeps_others_from_module_list() const {
  constexpr int kHasWaiters = 2;
  if (has_freed_module_list_ || target_.loader_locks().empty()) return false;
  const auto lock = read_value<pthread_mutex_t>(thread_->tid(), target_.loader_locks().back()).__data;
  return lock.__lock == kHasWaiters && lock.__count == 1 &&
         lock.__owner == proc::own_id(target_.pid(), thread_->tid());
}

}  // namespace gyre::attach
