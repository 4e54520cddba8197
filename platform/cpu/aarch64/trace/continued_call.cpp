#include "platform/cpu/trace/continued_call.h"

#include "platform/cpu/aarch64/spare_registers.h"
#include "platform/process/proc.h"

namespace gyre::cpu {

bool ContinuedCall::follows_call(const TracedRegisters& registers) {
  return registers.place == TracedRegisters::Place::kAfterCall;
}

// Up to 2.40, glibc makes each call in its own function, and has the first argument in a second register.
bool ContinuedCall::keeps_arguments(std::string_view wrapper) {
  bool has_call = false;
  for (size_t at = 0; at < wrapper.size(); at += a64::kSize)
    has_call |= a64::Word::at(wrapper, at).bits == a64::kSystemCall;
  return has_call;
}

bool ContinuedCall::can_return(pid_t tid, uint64_t pc) {
  return a64::are_spare(1U << 16 | 1U << 17, pc,
                        [&](uint64_t address) { return proc::read_value<a64::Word>(tid, address); });
}

ContinuedCall::Places ContinuedCall::presumed_places(pid_t /*tid*/, const TracedRegisters& registers,
                                                     bool by_point) {
  return {(by_point ? registers.raw.regs[Registers::kLink] : registers.pc()) - kSystemCallSize,
          registers.sp()};
}

TracedRegisters ContinuedCall::enter(TracedRegisters from, Places places, uint64_t point,
                                     SyscallArguments arguments, uint64_t count_so_far) {
  arguments[5] = count_so_far;
  from.set_call(from.system_call(), arguments);
  from.place = TracedRegisters::Place::kElsewhere;
  from.raw.pc = point != 0 ? point : places.code;
  from.raw.sp = places.frame;
  from.raw.regs[Registers::kLink] = places.code + kSystemCallSize;
  return from;
}

}  // namespace gyre::cpu
