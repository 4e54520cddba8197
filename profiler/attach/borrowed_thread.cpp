#include "profiler/attach/borrowed_thread.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

using State = TracedThread::State;

constexpr int64_t kPatienceForStop = clock::kSecond;
constexpr int64_t kPatienceForScript = 10 * clock::kSecond;
// For so long the thread stands still if this process is killed while the script runs.
constexpr int64_t kStubsPatience = 200 * clock::kMillisecond;

template <class T>
bool write_memory(pid_t tid, uint64_t address, const T* items, size_t count = 1) {
  const iovec here{const_cast<T*>(items), count * sizeof(T)};
  const iovec there{reinterpret_cast<void*>(address), here.iov_len};
  return process_vm_writev(tid, &here, 1, &there, 1, 0) == static_cast<ssize_t>(here.iov_len);
}

// Whether the call transfers its whole count unless a signal comes, and can be made again for the rest.
bool transfers_all(pid_t tid, int64_t call, std::span<const uint64_t> arguments) {
  constexpr unsigned kMemoryDevices = 1;  // zero, random and urandom
  if (call == SYS_sendto) return true;
  if (call == SYS_recvfrom) return (arguments[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  struct stat file {};
  if ((call != SYS_read && call != SYS_write) ||
      stat(fmt::format("/proc/{}/fd/{}", tid, static_cast<int>(arguments[0])).c_str(), &file) != 0) {
    return false;
  }
  if (call == SYS_read) return S_ISCHR(file.st_mode) && major(file.st_rdev) == kMemoryDevices;
  return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode);
}

}  // namespace

StopEffect effect_of_borrowing(pid_t tid, const BlockedCall& call) {
  const StopEffect effect = effect_of_stop(tid, call);
  const bool submits_nothing = call.number == SYS_io_uring_enter && call.arguments[1] == 0;
  // These are mended, but a thread that needs no mending is the better choice.
  if (effect == StopEffect::kCutShort && (submits_nothing || transfers_all(tid, call.number, call.arguments)))
    return StopEffect::kLateTimeout;
  return effect;
}

BorrowedThread::BorrowedThread(const Target& target, pid_t tid, int64_t& longest_pause)
    : target_(target), longest_pause_(longest_pause), thread_(TracedThread::interrupt(target.pid(), tid)) {
  const int64_t now = clock::now();
  is_stopped_ = thread_ && thread_->wait(kPatienceForStop) == State::kStopped && target.is_current(tid);
  if (is_stopped_) stopped_at_ = now;
}

BorrowedThread::~BorrowedThread() {
  if (is_stopped_) finish_transfer();
  thread_.reset();
  if (stopped_at_ != 0) longest_pause_ = std::max(longest_pause_, clock::now() - stopped_at_);
}

template <size_t Words>
bool BorrowedThread::take(const cpu::Detour<Words>& detour) {
  return thread_->write_code(target_.stub().address(), cpu::CallStub::code()) &&
         write_memory(thread_->tid(), detour.registers.sp(), &detour.stack) &&
         thread_->set_registers(detour.registers);
}

void BorrowedThread::finish_transfer() {
  const TracedRegisters& registers = thread_->registers();
  const auto arguments = registers.system_call_arguments();
  const int64_t done = registers.system_call_result();
  if (done > 0 && static_cast<uint64_t>(done) < arguments[2] &&
      transfers_all(thread_->tid(), registers.system_call(), arguments)) {
    take(target_.stub().transfer_rest(registers));
  }
}

bool BorrowedThread::run(Script& script) {
  const pid_t tid = thread_->tid();
  const cpu::CallStub& stub = target_.stub();
  const TracedRegisters original = thread_->registers();
  const auto detour = stub.enter(original, thread_->signal_mask(),
                                 cpu::kStubStackSize + sizeof(cpu::StubHeader) + script.size());
  if (!take(detour)) return false;
  is_stopped_ = false;
  thread_->set_signal_mask(buffer::kBorrowedMask);
  if (!thread_->step_system_call(SYS_mmap, kPatienceForStop)) return false;
  const int64_t area = thread_->registers().system_call_result();
  if (area < 0)
    fail("process {} cannot map memory: {}", target_.pid(), std::strerror(static_cast<int>(-area)));

  const uint64_t header = area + cpu::kStubStackSize;
  const uint64_t start = header + sizeof(cpu::StubHeader);
  const uint64_t mask_address = detour.registers.sp();
  const std::string image = script.image(start, mask_address);
  const timespec patience = clock::to_timespec(kStubsPatience);
  const uint64_t first_call = start + script.first_call_offset();
  if (!write_memory(tid, start, image.data(), image.size()) ||
      !write_memory(tid, header + offsetof(cpu::StubHeader, patience), &patience) ||
      !write_memory(tid, header + offsetof(cpu::StubHeader, first_call), &first_call) ||
      !await_script(header) || proc::read_memory(tid, start, script.data()) != script.data().size()) {
    return false;
  }

  // The stub could do the rest. Done from here, a signal that has come meanwhile finds the thread where it
  // was, and interrupts its system call as it would have.
  if (thread_->set_registers(stub.leave(thread_->registers())) &&
      thread_->step_system_call(SYS_munmap, kPatienceForStop)) {
    thread_->set_signal_mask(read_value<SignalMask>(tid, mask_address));
    is_stopped_ = thread_->set_registers(original);
  }
  return true;
}

bool BorrowedThread::await_script(uint64_t header) {
  thread_->resume();
  for (const int64_t start = clock::now();; usleep(50)) {
    const State state = thread_->poll();
    if (state == State::kGone) return false;
    if (state == State::kStopped)
      thread_->resume();  // the process was sent SIGSTOP, which will hold afterwards
    const auto is_done = read_array<uint64_t>(thread_->tid(), header + offsetof(cpu::StubHeader, is_done), 1);
    if (is_done.empty() || is_done[0] != 0) break;
    if (clock::now() - start > kPatienceForScript) {
      fail(
          "thread {} is still loading libgyre.so after {} s: another thread may be holding the allocator's "
          "lock",
          thread_->tid(), kPatienceForScript / clock::kSecond);
    }
  }
  return thread_->stop(kPatienceForStop) && target_.stub().is_waiting(thread_->registers());
}

}  // namespace gyre::attach
