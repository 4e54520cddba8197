#include "profiler/attach/remote_call/stopped_thread.h"

#include <pthread.h>

#include <algorithm>

#include "platform/cpu/architecture.h"
#include "platform/cpu/trace/continued_call.h"
#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/trace/cancellable_call.h"
#include "profiler/attach/inspect/stop_cost.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

using State = TracedThread::State;
using clock::kMillisecond;

constexpr int64_t kStopTimeout = clock::kSecond;
constexpr int64_t kScriptTimeout = 10 * clock::kSecond;
// Once a script has been blocked on a lock for this long, signals sent to its thread are let through.
constexpr int64_t kLockTimeout = 10 * kMillisecond;
// After this long a script counts as stuck, even if it is spinning and not blocked.
constexpr int64_t kStuck = clock::kSecond;
// How long the stub waits for gyre to read a script's results. If gyre is killed, the thread loses this time.
constexpr int64_t kStubTimeout = 200 * kMillisecond;

uint64_t header_of(const cpu::StubArea& area) { return area.address + cpu::kStubStackSize; }
uint64_t script_of(const cpu::StubArea& area) { return header_of(area) + sizeof(cpu::StubHeader); }

bool write_script(pid_t tid, const cpu::StubArea& area, const Script& script, uint64_t mask_address) {
  const std::string image = script.image(script_of(area), mask_address);
  const cpu::StubHeader header{
      script_of(area) + script.first_call_offset(), 0, clock::to_timespec(kStubTimeout), {}};
  return write_array(tid, script_of(area), image.data(), image.size()) &&
         write_array(tid, header_of(area), &header);
}

}  // namespace

StoppedThread::StoppedThread(const Target& target, std::unique_ptr<TracedThread> thread, cpu::StubArea& area)
    : target_(target), area_(area), thread_(std::move(thread)) {
  is_stopped_ =
      thread_ && thread_->wait(kStopTimeout) == State::kStopped && target.is_current(thread_->tid());
  if (!is_stopped_) return;
  thread_->prepare_for_detours();
  finish_transfer();
}

StoppedThread::~StoppedThread() {
  const cpu::CallStub& stub = target_.stub();
  if (!is_stopped_ || !stub.is_transferring(thread_->registers().pc())) return;
  const TracedRegisters registers = stub.in_preferred_code(thread_->registers());
  thread_->set_registers(registers);
  if (!stub.begins_transfer(registers)) return;
  const auto frame = proc::read_value<cpu::CallStub::TransferFrame>(thread_->tid(), registers.sp());
  if (const uint64_t point = cancellation_point_before(thread_->tid(), frame[1]))
    take(cpu::CallStub::transfer_by(point, registers));
}

bool StoppedThread::take(const cpu::Detour& detour) {
  const bool may_reach_guard = cpu::page_start(detour.address) != cpu::page_start(thread_->registers().sp());
  const std::span words(reinterpret_cast<const char*>(detour.words.data()),
                        detour.words.size() * sizeof(uint64_t));
  return thread_->write_code(target_.stub().address(), target_.stub().code()) &&
         proc::write_memory(thread_->tid(), detour.address, words, may_reach_guard) &&
         thread_->set_registers(detour.registers);
}

// If the stop has cut a read or write short, makes the thread transfer the remaining bytes when it resumes.
// This is done before any script, so that the registers which get saved and restored already include it.
void StoppedThread::finish_transfer() {
  const TracedRegisters& registers = thread_->registers();
  const int64_t done = registers.system_call_result();
  if (!cpu::ContinuedCall::follows_call(registers) || done <= 0 ||
      static_cast<uint64_t>(done) >= registers.system_call_arguments()[2])
    return;
  auto arguments = thread_->finished_call_arguments();
  if (!arguments && target_.stub().is_transferring(registers.pc())) {
    arguments = registers.system_call_arguments();
    arguments->front() =
        proc::read_value<cpu::CallStub::TransferFrame>(thread_->tid(), registers.sp()).back();
  }
  if (arguments && transfers_all(thread_->tid(), registers.system_call(), *arguments) &&
      cpu::ContinuedCall::can_return(thread_->tid(), registers.pc()))
    take(target_.stub().transfer_rest(registers, *arguments));
}

bool StoppedThread::enter_stub(const TracedRegisters& from, const cpu::Detour& detour) {
  saved_ = {from, detour.words[0], detour.address};
  if (!take(detour)) return false;
  is_stopped_ = false;
  return thread_->set_signal_mask(buffer::kScriptMask);
}

// Restores the thread's mask and registers. The stub would do that too. But when gyre does it, a signal that
// came meanwhile finds the thread in its original system call, and interrupts that call as it should.
void StoppedThread::restore() {
  thread_->set_signal_mask(read_value<SignalMask>(thread_->tid(), saved_.mask_address));
  is_stopped_ = thread_->set_registers(saved_.registers);
}

bool StoppedThread::run(Script& script, const std::function<void()>& on_delay) {
  const pid_t tid = thread_->tid();
  const size_t size = cpu::kStubStackSize + sizeof(cpu::StubHeader) + script.size();
  if (area_.size < size) unmap_area();
  cpu::StubArea area = area_.address != 0 ? area_ : cpu::StubArea{0, size};
  if (!is_stopped_ || area.size < size || (area.address == 0 && !has_room())) return false;
  const TracedRegisters from = thread_->all_registers();
  const cpu::Detour detour = target_.stub().enter(from, thread_->signal_mask(), area);
  if (area.address != 0 && !write_script(tid, area, script, detour.address)) return false;
  area_ = {};  // if gyre loses control of the thread from here on, the stub unmaps the area itself
  if (!enter_stub(from, detour)) return false;
  if (area.address == 0) {
    if (!thread_->step_system_call(SYS_mmap, kStopTimeout) || !target_.is_current(tid)) return false;
    const int64_t result = thread_->registers().system_call_result();
    if (result < 0)
      fail("process {} cannot map memory: {}", target_.pid(), std::strerror(static_cast<int>(-result)));
    area.address = result;
    if (!write_script(tid, area, script, detour.address)) return false;
  }
  if (script.interceptor())
    thread_->intercept_failed_calls(std::bind_front(script.interceptor(), tid, script_of(area)));
  if (!await_script(area, script, on_delay) ||
      proc::read_memory(tid, script_of(area), script.data()) != script.data().size())
    return false;
  thread_->intercept_failed_calls(nullptr);
  restore();
  area_ = area;
  return true;
}

void StoppedThread::unmap_area() {
  if (area_.address == 0 || !is_stopped_ || !has_room()) return;
  const TracedRegisters from = thread_->all_registers();
  if (!enter_stub(from, target_.stub().unmap(from, thread_->signal_mask(), area_))) return;
  area_ = {};
  if (thread_->step_system_call(SYS_munmap, kStopTimeout)) restore();
}

bool StoppedThread::await_script(const cpu::StubArea& area, const Script& script,
                                 const std::function<void()>& on_delay) {
  thread_->resume();
  const int64_t start = clock::now();
  for (int64_t next_look = kMillisecond;;) {
    // Poll less often as time passes: a slow thread is most likely waiting for a CPU, perhaps the one gyre is
    // on.
    const State state =
        thread_->wait(50 * clock::kMicrosecond + std::min((clock::now() - start) / 16, kMillisecond));
    if (state == State::kGone) return false;
    if (state == State::kStopped)
      thread_->resume();  // a signal stopped it; a SIGSTOP takes effect after we detach
    const auto is_done =
        read_array<uint64_t>(thread_->tid(), header_of(area) + offsetof(cpu::StubHeader, is_done), 1);
    if (is_done.empty() || is_done[0] != 0) break;
    const int64_t waited = clock::now() - start;
    if (waited > kScriptTimeout) {
      fail(
          "thread {} is still loading libgyre.so after {} s: another thread may be holding the allocator's "
          "lock",
          thread_->tid(), kScriptTimeout / clock::kSecond);
    }
    if (waited < next_look) continue;
    if (on_delay) on_delay();
    if (!abandon_probe(area, script, waited) && waited >= kLockTimeout) break_deadlock(area, waited);
    next_look = waited + kMillisecond;
  }
  return thread_->stop(kStopTimeout) && target_.stub().is_waiting(thread_->registers());
}

// Whether the thread is inside a function that the script has called. False in a signal handler, and in code
// that has changed the signal mask, where it is not safe to redirect the thread.
bool StoppedThread::is_in_call_of_script(const cpu::StubArea& area) const {
  const TracedRegisters& now = thread_->registers();
  return now.sp() - area.address < cpu::kStubStackSize && !target_.stub().contains(now.pc()) &&
         thread_->signal_mask() == buffer::kScriptMask;
}

// Skips the rest of the script's lock probe if that has waited too long. This is safe only while the thread
// sleeps on the lock: once woken, it must go on, since it has to wake the next waiter.
bool StoppedThread::abandon_probe(const cpu::StubArea& area, const Script& script, int64_t waited) {
  const auto& probe = script.probe();
  if (!probe || waited < probe->timeout) return false;
  const auto is_in_probe = [&] {
    return read_value<int64_t>(thread_->tid(), script_of(area) + probe->result.offset) == Script::kSkipped;
  };
  if (has_abandoned_probe_ || !is_in_probe() || !blocked_call(target_.pid(), thread_->tid()) ||
      !thread_->stop(kStopTimeout)) {
    return false;
  }
  if (is_in_probe() && is_in_call_of_script(area) && thread_->registers().is_interrupted_call()) {
    const uint64_t last_call =
        script_of(area) + script.first_call_offset() + probe->last_call * sizeof(cpu::StubCall);
    has_abandoned_probe_ = thread_->set_registers(
        target_.stub().abandon(saved_.registers, saved_.mask_address, area, last_call));
  }
  thread_->resume();
  return has_abandoned_probe_;
}

// The script may be waiting for the allocator's lock while the lock's holder waits for this thread. Two such
// cases can be resolved. The holder may be a garbage collector that waits for this thread to handle its stop
// signal, so let that signal in. Or it may wait for the loader's lock on the module list, so release that.
void StoppedThread::break_deadlock(const cpu::StubArea& area, int64_t waited) {
  const pid_t tid = thread_->tid();
  const auto call = blocked_call(target_.pid(), tid);
  const bool is_stuck = waited >= kStuck;
  if (!is_stuck && (!call || call->number != SYS_futex)) return;
  // gyre's clock signals and glibc's cancellation signal (32) stay blocked until the script has ended.
  const SignalMask signals =
      proc::bits_in(proc::status(target_.pid(), tid), "SigPnd") &
      ~(saved_.mask | signal_bit(kClockSignal) | signal_bit(kSpareClockSignal) | signal_bit(32));
  if (signals == 0 && !(is_stuck && keeps_others_from_module_list())) return;
  if (!thread_->stop(kStopTimeout)) return;
  const TracedRegisters& now = thread_->registers();
  // Leave a thread that is running inside libc alone, since it may be halfway through taking or freeing a
  // lock.
  if (is_in_call_of_script(area) &&
      (now.is_interrupted_call() || (is_stuck && !target_.is_in_libc(now.pc()))))
    signals != 0 ? take_signals(area, signals) : free_module_list();
  thread_->resume();
}

// Lets the handlers of `signals` run in the middle of the script. They run on the thread's own stack and not
// the script's, because a garbage collector scans the stack from the handler's frame upwards.
void StoppedThread::take_signals(const cpu::StubArea& area, SignalMask signals) {
  const SignalMask opened = buffer::kScriptMask & ~signals;
  const uint64_t own_sp = saved_.registers.sp();
  const uint64_t sp =
      (saved_.mask_address - area.address < area.size ? own_sp : saved_.mask_address) - sizeof opened;
  if (write_array(thread_->tid(), sp, &opened) &&
      take(target_.stub().take_signals(thread_->all_registers(), buffer::kScriptMask, sp))) {
    saved_.registers.fail_as_after_handler();
  }
}

// Makes the thread release the loader's lock on the module list early. The script's own unlock at its end
// then fails, which is harmless.
void StoppedThread::free_module_list() {
  if (!keeps_others_from_module_list()) return;
  has_freed_module_list_ =
      take(target_.stub().call(thread_->all_registers(), buffer::kScriptMask,
                               target_.libc_function("pthread_mutex_unlock"), target_.loader_locks().back()));
}

// Whether other threads wait for the loader's lock on the module list, while this thread holds it only
// because the script took it in advance. A count above 1 would mean that dlopen is using it too.
bool StoppedThread::keeps_others_from_module_list() const {
  constexpr int kHasWaiters = 2;
  if (has_freed_module_list_ || target_.loader_locks().empty()) return false;
  const auto lock = read_value<pthread_mutex_t>(thread_->tid(), target_.loader_locks().back()).__data;
  return lock.__lock == kHasWaiters && lock.__count == 1 &&
         lock.__owner == proc::own_id(target_.pid(), thread_->tid());
}

}  // namespace gyre::attach
