#include "profiler/stopper/cut_transfer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "platform/cpu/architecture.h"
#include "platform/cpu/trace/call_stub.h"
#include "platform/cpu/trace/continued_call.h"
#include "platform/trace/cancellable_call.h"
#include "profiler/attach/inspect/remote_module.h"
#include "profiler/attach/inspect/stop_cost.h"

namespace gyre::stopper {
namespace {

using attach::read_array;
using attach::write_array;
using cpu::ContinuedCall;
using cpu::SyscallArguments;

// What is put on the thread's stack, below the red zone. Only as many `parts` as are used take room.
struct Rest {
  // A goroutine's stack, on which no signal handler runs, may have only some 600 bytes free.
  static constexpr size_t kMostParts = 16;

  ContinuedCall::Frame frame;
  msghdr message;
  iovec parts[kMostParts];
};

// The rest of a transfer that is being made.
struct Continuation {
  ContinuedCall::Places places;  // the frame begins a Rest
  ContinuedCall::Frame frame;
};

// A system call that has transferred some bytes.
struct Transfer {
  pid_t pid;
  pid_t tid;
  int64_t number;
  SyscallArguments arguments;
  uint64_t count;
};

// The position of the number of bytes among the arguments of a call that has no vector. 0 for any other call.
size_t place_of_size(int64_t number) {
  switch (number) {
    case SYS_getrandom:
      return 1;
    case SYS_read:
    case SYS_write:
    case SYS_recvfrom:
    case SYS_sendto:
      return 2;
    case SYS_sendfile:
      return 3;
    default:
      return 0;
  }
}

// The parts of a call's vector that have not been transferred. Empty for a call without one.
std::vector<iovec> parts_left(const Transfer& call) {
  if (call.number != SYS_readv && call.number != SYS_writev && call.number != SYS_sendmsg) return {};
  uint64_t address = call.arguments[1];
  size_t size = call.arguments[2];
  if (call.number == SYS_sendmsg) {
    const auto message = proc::read_value<msghdr>(call.tid, address);
    address = reinterpret_cast<uintptr_t>(message.msg_iov);
    size = message.msg_iovlen;
  }
  std::vector<iovec> left;
  uint64_t done = call.count;
  for (const iovec& part : read_array<iovec>(call.tid, address, std::min<size_t>(size, IOV_MAX))) {
    const uint64_t skipped = std::min(done, part.iov_len);
    done -= skipped;
    if (skipped < part.iov_len && left.size() < Rest::kMostParts)
      left.push_back({static_cast<char*>(part.iov_base) + skipped, part.iov_len - skipped});
  }
  return left;
}

bool is_blocking(const Transfer& call) {
  const std::string info =
      proc::read(call.pid, call.tid, fmt::format("fdinfo/{}", static_cast<int>(call.arguments[0])))
          .value_or("");
  const std::string flags(proc::field(info, "flags").value_or(""));
  return (std::strtoul(flags.c_str(), nullptr, 8) & O_NONBLOCK) == 0;
}

// Whether a short count of this call can only have come of an interruption or an error.
bool would_transfer_all(const Transfer& call) {
  const auto like = [&](int64_t number, uint64_t flags) {
    return (flags & MSG_DONTWAIT) == 0 && attach::transfers_all(call.tid, number, call.arguments) &&
           is_blocking(call);
  };
  struct stat file {};
  switch (call.number) {
    case SYS_getrandom:
      return true;
    case SYS_readv:
      return like(SYS_read, 0);
    case SYS_writev:
      return like(SYS_write, 0);
    case SYS_sendmsg:
      return like(SYS_sendto, call.arguments[2]);
    case SYS_sendto:
    case SYS_recvfrom:
      return like(call.number, call.arguments[3]);
    case SYS_sendfile:  // to a pipe, it moves only what fits
      return stat(fmt::format("/proc/{}/fd/{}", call.tid, static_cast<int>(call.arguments[0])).c_str(),
                  &file) == 0 &&
             !S_ISFIFO(file.st_mode) && is_blocking(call);
    default:
      return like(call.number, 0);
  }
}

bool is_continued_call_at(pid_t tid, uint64_t address) {
  return std::ranges::equal(read_array<char>(tid, address, ContinuedCall::code().size()),
                            ContinuedCall::code());
}

// For a thread that has just made a system call.
std::optional<Continuation> continuation_of(pid_t tid, const TracedRegisters& registers) {
  const ContinuedCall::Places places =
      ContinuedCall::presumed_places(tid, registers, cancellation_point_before(tid, registers.pc()) != 0);
  if (!is_continued_call_at(tid, places.code)) return std::nullopt;
  return Continuation{places, proc::read_value<ContinuedCall::Frame>(tid, places.frame)};
}

// Copies the code into the padding after that of a module which is never unloaded: the one that has made the
// call, which is libc or the program, or else the vDSO. The end of that padding is left for an attach.
std::optional<uint64_t> place_code(pid_t pid, const TracedThread& thread) {
  const std::vector<proc::Mapping> mappings = proc::mappings(pid);
  const proc::Mapping* caller = proc::find_mapping(mappings, thread.registers().pc());
  for (const proc::Mapping& mapping : mappings) {
    const bool fits = mapping.path == "[vdso]" ||
                      (caller != nullptr && caller->inode != 0 && mapping.inode == caller->inode);
    const auto module =
        fits && mapping.offset == 0 ? attach::RemoteModule::at(thread.tid(), mapping) : std::nullopt;
    const attach::Range room = module ? module->room_after_code() : attach::Range();
    const proc::Mapping* code = proc::find_mapping(mappings, room.start);
    if (room.end - room.start >= ContinuedCall::code().size() + cpu::CallStub::size() && code != nullptr &&
        code->executable && !code->shared && thread.write_code(room.start, ContinuedCall::code())) {
      return room.start;
    }
  }
  return std::nullopt;
}

// `earlier` is there if the call was itself made for a rest.
void continue_transfer(Transfer call, TracedThread& thread, const std::optional<Continuation>& earlier) {
  const TracedRegisters& registers = thread.registers();
  const uint64_t done = call.count + (earlier ? ContinuedCall::count_so_far(registers) : 0);
  const uint64_t most_for_one_call = INT_MAX & ~(cpu::page_size() - 1);
  const size_t size_at = place_of_size(call.number);
  const std::vector<iovec> parts = parts_left(call);
  const bool is_short = size_at != 0 ? call.count < call.arguments[size_at] : !parts.empty();
  if (!is_short || done >= most_for_one_call) return;
  if (const auto arguments = thread.finished_call_arguments()) {
    call.arguments = *arguments;
  } else if (earlier) {
    const bool is_buffer = size_at == 1;
    call.arguments[0] =
        earlier->frame.arguments[0] + (is_buffer ? ContinuedCall::count_so_far(registers) : 0);
  } else {
    return;
  }
  // A signal of the program's would have cut the transfer short without the stop.
  if (!would_transfer_all(call) || thread.has_handled_signal_pending() ||
      (!earlier && !ContinuedCall::can_return(call.tid, registers.pc())))
    return;
  const auto code = earlier ? earlier->places.code : place_code(call.pid, thread);
  if (!code) return;

  // A second rest takes the place of the first, and has no more parts.
  const size_t size =
      parts.empty() ? offsetof(Rest, message) : offsetof(Rest, parts) + parts.size() * sizeof(iovec);
  const uint64_t address = earlier ? earlier->places.frame
                                   : (registers.sp() - TracedRegisters::kKeptBelowSp - size) & ~uint64_t{15};
  const ContinuedCall::Frame first{*code + cpu::kSystemCallSize, call.arguments, registers.pc(),
                                   registers.sp(), registers.for_unwinding().values[cpu::kReturnRegister]};
  Rest rest{earlier ? earlier->frame : first, {}, {}};
  std::ranges::copy(parts, rest.parts);
  SyscallArguments next = call.arguments;
  if (size_at != 0) {
    next[size_at] = std::min(next[size_at] - call.count, most_for_one_call - done);
    if (call.number != SYS_sendfile) next[size_at - 1] += call.count;  // sendfile moves its own offset
    next[4] = 0;  // the peer's address, which a connected stream has no more use for
  } else if (call.number == SYS_sendmsg) {
    rest.message.msg_iov = reinterpret_cast<iovec*>(address + offsetof(Rest, parts));
    rest.message.msg_iovlen = parts.size();
    next[1] = address + offsetof(Rest, message);
  } else {
    next[1] = address + offsetof(Rest, parts);
    next[2] = parts.size();
  }
  // A send that has transferred something raises no SIGPIPE.
  if (call.number == SYS_sendto) next[3] |= MSG_NOSIGNAL;
  if (call.number == SYS_sendmsg) next[2] |= MSG_NOSIGNAL;
  if (!proc::write_memory(call.tid, address, {reinterpret_cast<const char*>(&rest), size}, true)) return;
  thread.set_registers(ContinuedCall::enter(registers, {*code, address},
                                            cancellation_point_before(call.tid, rest.frame.pc), next, done));
}

}  // namespace

bool can_repeat_calls(pid_t pid, pid_t tid) {
  bool is_go = false;
  for (const proc::Mapping& mapping : proc::mappings(pid)) {
    const auto module =
        mapping.offset == 0 && mapping.inode != 0 ? attach::RemoteModule::at(tid, mapping) : std::nullopt;
    if (!module) continue;
    if (const auto write = module->find("gnu_get_libc_version") ? module->find("write") : std::nullopt) {
      const std::vector<char> code = read_array<char>(tid, write->start, write->size());
      if (ContinuedCall::keeps_arguments({code.data(), code.size()})) return true;
    }
    // Go repeats its calls by itself, since its own signals interrupt them. It is known by its build id's
    // note.
    const std::vector<char> head = read_array<char>(tid, mapping.start, cpu::page_size());
    is_go |= !std::ranges::search(head, std::string_view("\4\0\0\0Go\0\0", 8)).empty();
  }
  return is_go;
}

cpu::Registers continue_cut_transfer(pid_t pid, TracedThread& thread) {
  const TracedRegisters stopped = thread.registers();
  cpu::Registers programs = stopped.for_unwinding();
  if (!ContinuedCall::follows_call(stopped)) return programs;
  const auto continuation = continuation_of(thread.tid(), stopped);
  if (continuation) {
    programs.values[cpu::kReturnRegister] = continuation->frame.link;
    programs.values[cpu::Registers::kIp] = continuation->frame.pc;
    programs.values[cpu::Registers::kSp] = continuation->frame.sp;
  }
  if (const int64_t count = stopped.system_call_result(); count > 0) {
    continue_transfer({pid, thread.tid(), stopped.system_call(), stopped.system_call_arguments(),
                       static_cast<uint64_t>(count)},
                      thread, continuation);
  }
  return programs;
}

}  // namespace gyre::stopper
