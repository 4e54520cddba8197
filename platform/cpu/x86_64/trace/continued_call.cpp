#include "platform/cpu/trace/continued_call.h"

#include "platform/process/proc.h"

namespace gyre::cpu {

bool ContinuedCall::follows_call(const TracedRegisters& registers) {
  return registers.is_native() && registers.system_call() >= 0 && registers.raw.rcx == registers.pc();
}

bool ContinuedCall::keeps_arguments(std::string_view /*wrapper*/) { return true; }

bool ContinuedCall::can_return(pid_t /*tid*/, uint64_t /*pc*/) { return true; }

ContinuedCall::Places ContinuedCall::presumed_places(pid_t tid, const TracedRegisters& registers,
                                                     bool by_point) {
  if (by_point) return {proc::read_value<uint64_t>(tid, registers.sp()) - kSystemCallSize, registers.sp()};
  return {registers.pc() - kSystemCallSize, registers.sp() - offsetof(Frame, arguments)};
}

TracedRegisters ContinuedCall::enter(TracedRegisters from, Places places, uint64_t point,
                                     SyscallArguments arguments, uint64_t count_so_far) {
  user_regs_struct& next = from.raw;
  next.rax = next.orig_rax;
  next.orig_rax = -1;
  next.rip = point != 0 ? point : places.code;
  next.rsp = places.frame + (point != 0 ? 0 : offsetof(Frame, arguments));
  next.rdi = arguments[0];
  next.rsi = arguments[1];
  next.rdx = arguments[2];
  next.r10 = arguments[3];
  next.r8 = arguments[4];
  next.r9 = count_so_far;
  return from;
}

}  // namespace gyre::cpu
