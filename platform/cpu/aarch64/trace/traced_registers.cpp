#include "platform/cpu/trace/traced_registers.h"

#include <elf.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <filesystem>
#include <utility>

#include "platform/cpu/architecture.h"
#include "platform/cpu/first_argument.h"
#include "platform/process/proc.h"

namespace gyre {
namespace {

constexpr uint64_t kPage = cpu::kMinPageSize;

// Sets of registers that are newer than some of the headers that gyre is built with.
constexpr uintptr_t kStreamingVectors = 0x40b;  // NT_ARM_SSVE
constexpr uintptr_t kGuardedControlStack = 0x410;

// The kernel's user_sve_header, whose file clashes with libc's.
struct ScalableHeader {
  static constexpr uint16_t kIsLive = 1;

  uint32_t size, most_size;
  uint16_t length, most_length, flags, reserved;
};

// Returns the number of bytes that were moved.
size_t transfer(__ptrace_request request, pid_t tid, uintptr_t kind, void* bytes, size_t size) {
  iovec place{bytes, size};
  return ptrace(request, tid, kind, &place) == 0 ? place.iov_len : 0;
}

// All zeros if the CPU lacks the set.
template <class Set>
Set read_set(pid_t tid, uintptr_t kind) {
  Set set{};
  transfer(PTRACE_GETREGSET, tid, kind, &set, sizeof set);
  return set;
}

template <class Set>
bool write_set(pid_t tid, uintptr_t kind, Set set) {
  return transfer(PTRACE_SETREGSET, tid, kind, &set, sizeof set) != 0;
}

// 32 vectors, and 17 predicates of a bit for each of a vector's bytes.
size_t size_of_scalable(size_t length) { return 32 * length + 17 * length / 8; }

std::optional<uint64_t> only_epoll_descriptor(pid_t tid) {
  std::optional<uint64_t> found;
  std::error_code error;
  const std::filesystem::directory_iterator open(fmt::format("/proc/{}/fd", tid), error);
  for (auto file = open; file != end(open); file.increment(error)) {
    if (std::filesystem::read_symlink(*file, error) != "anon_inode:[eventpoll]") continue;
    if (std::exchange(found, std::strtoull(file->path().filename().c_str(), nullptr, 10)))
      return std::nullopt;
  }
  return found;
}

// It reads the code around a system call all at once.
class CodeAround final : public cpu::CallSite {
 public:
  CodeAround(pid_t tid, uint64_t pc) : tid_(tid), start_((pc & ~(kPage - 1)) - kPage) {
    for (size_t at = 0; at < code_.size(); at += kPage)
      proc::read_memory(tid, start_ + at, std::span(code_).subspan(at, kPage));
  }

  bool load(uintptr_t address, uint32_t& value) const override {
    if (address - start_ > code_.size() - sizeof value)
      return proc::read_memory(tid_, address, {reinterpret_cast<char*>(&value), sizeof value}) ==
             sizeof value;
    std::memcpy(&value, &code_[address - start_], sizeof value);
    return true;
  }

 private:
  pid_t tid_;
  uint64_t start_;
  std::vector<char> code_ = std::vector<char>(3 * kPage);
};

bool is_futex_wait_with_timeout(int64_t number, const cpu::SyscallArguments& arguments) {
  const int command = static_cast<int>(arguments[1]) & FUTEX_CMD_MASK;
  return number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && arguments[3] != 0;
}

}  // namespace

std::optional<VectorState> VectorState::of(pid_t tid) {
  VectorState state;
  if (transfer(PTRACE_GETREGSET, tid, NT_PRFPREG, &state.plain, sizeof state.plain) == 0 ||
      (read_set<ScalableHeader>(tid, kStreamingVectors).flags & ScalableHeader::kIsLive) != 0)
    return std::nullopt;
  const auto header = read_set<ScalableHeader>(tid, NT_ARM_SVE);
  if ((header.flags & ScalableHeader::kIsLive) == 0) return state;
  std::vector<char> all(header.size);
  if (transfer(PTRACE_GETREGSET, tid, NT_ARM_SVE, all.data(), all.size()) <
      sizeof header + size_of_scalable(header.length))
    return std::nullopt;
  state.scalable.assign(&all[sizeof header], &all[sizeof header] + size_of_scalable(header.length));
  state.length = header.length;
  state.flags = header.flags;
  return state;
}

bool VectorState::write_to(pid_t tid) const {
  if (scalable.empty()) return write_set(tid, NT_PRFPREG, plain);
  // The status and control registers follow the others, in 16 bytes of their own.
  const size_t status_at = sizeof(ScalableHeader) + (scalable.size() + 15) / 16 * 16;
  std::vector<char> all(status_at + 16);
  const ScalableHeader header{static_cast<uint32_t>(all.size()), 0, length, 0, flags, 0};
  std::memcpy(all.data(), &header, sizeof header);
  std::ranges::copy(scalable, &all[sizeof header]);
  const uint32_t status[] = {plain.fpsr, plain.fpcr};
  std::memcpy(&all[status_at], status, sizeof status);
  return transfer(PTRACE_SETREGSET, tid, NT_ARM_SVE, all.data(), all.size()) != 0;
}

bool TracedRegisters::has_guarded_control_stack(pid_t tid) {
  return (read_set<uint64_t>(tid, kGuardedControlStack) & 1) != 0;
}

bool TracedRegisters::read_from(pid_t tid) {
  const size_t size = transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &raw, sizeof raw);
  has_64_bits = size == sizeof raw;
  tpidr = read_set<uint64_t>(tid, NT_ARM_TLS);
  vectors.reset();
  const auto is_call_at = [&](uint64_t address) {
    // ptrace reads two instructions, of which only this one may be mapped.
    const long pair = ptrace(PTRACE_PEEKTEXT, tid, address & ~uint64_t{7}, nullptr);
    return static_cast<uint32_t>(pair >> address % 8 * 8) == cpu::a64::kSystemCall;
  };
  place = !has_64_bits                              ? Place::kElsewhere
          : is_call_at(pc())                        ? Place::kAtCall
          : is_call_at(pc() - cpu::kSystemCallSize) ? Place::kAfterCall
                                                    : Place::kElsewhere;
  return size != 0;
}

// The vectors go first. If the tracer dies between the two, the thread is still in the call stub.
bool TracedRegisters::write_to(pid_t tid) const {
  return (!vectors || vectors->write_to(tid)) && write_set(tid, NT_PRSTATUS, raw);
}

bool TracedRegisters::is_in(const BlockedCall& call) const {
  const auto arguments = system_call_arguments();
  return call.number == system_call() && call.sp == sp() &&
         call.pc == pc() + (is_interrupted_call() ? cpu::kSystemCallSize : 0) &&
         std::equal(arguments.begin() + 1, arguments.end(), call.arguments.begin() + 1);
}

// A signal's frame stays below the stack pointer until the thread uses that memory.
bool TracedRegisters::has_signal_frame_below(pid_t tid) const {
  constexpr uint64_t kSearched = 4 * kPage;
  const std::string_view wanted(reinterpret_cast<const char*>(&raw), offsetof(user_regs_struct, pstate));
  const uint64_t start = (sp() & ~(kPage - 1)) - kSearched;
  std::string stack(sp() - start, '\0');
  for (uint64_t at = 0; at < stack.size(); at += kPage)
    proc::read_memory(tid, start + at, std::span(stack).subspan(at, std::min(kPage, stack.size() - at)));
  return stack.find(wanted) != std::string::npos;
}

std::optional<uint64_t> TracedRegisters::first_argument(pid_t tid,
                                                        const std::optional<BlockedCall>& seen) const {
  const auto traced = cpu::trace_first_argument(for_unwinding(), CodeAround(tid, pc()));
  if (seen && is_in(*seen)) {
    // The thread may have gone on to a call like it, with another descriptor.
    const bool is_other =
        traced && static_cast<uint32_t>(*traced) != static_cast<uint32_t>(seen->arguments[0]);
    return is_other ? std::nullopt : std::optional(seen->arguments[0]);
  }
  // A thread that has just returned from a signal's handler looks like one that has just left the call.
  if (has_signal_frame_below(tid)) return std::nullopt;
  if (traced) return traced;
  const bool is_epoll = system_call() == SYS_epoll_pwait || system_call() == SYS_epoll_pwait2;
  return is_epoll ? only_epoll_descriptor(tid) : std::nullopt;
}

// The kernel goes on with a relative timeout by restart_syscall. It does not show that before the thread
// resumes, and not at all if the thread is sent elsewhere meanwhile.
bool TracedRegisters::prepare_to_go_on(const BlockedCall& seen) {
  const bool has_restart_block =
      seen.number == SYS_nanosleep || is_futex_wait_with_timeout(seen.number, seen.arguments) ||
      (seen.number == SYS_clock_nanosleep && (seen.arguments[1] & TIMER_ABSTIME) == 0);
  if (place != Place::kAtCall || !has_restart_block || !is_in(seen)) return false;
  raw.regs[cpu::kNumberRegister] = SYS_restart_syscall;
  return true;
}

void TracedRegisters::fail_as_after_handler() {
  constexpr int64_t kNeverRestarted[] = {SYS_restart_syscall, SYS_nanosleep, SYS_clock_nanosleep,
                                         SYS_ppoll,           SYS_pselect6,  SYS_rt_sigsuspend,
                                         SYS_msgrcv,          SYS_msgsnd,    SYS_io_pgetevents};
  if (!is_interrupted_call() ||
      (place != Place::kAtFailedCall && std::ranges::count(kNeverRestarted, system_call()) == 0 &&
       !is_futex_wait_with_timeout(system_call(), system_call_arguments())))
    return;
  set_system_call_result(-EINTR);
  raw.pc += cpu::kSystemCallSize;
  place = Place::kAfterCall;
}

}  // namespace gyre
