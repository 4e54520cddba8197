#include "platform/cpu/trace/call_stub.h"

#include <sys/mman.h>

#include <csignal>

#include "platform/process/proc.h"

// The stub does not restore the registers with rt_sigreturn, because that makes the kernel forget how much is
// left of an interrupted sleep.
namespace gyre::cpu {
namespace {

TracedRegisters at(uint64_t pc, TracedRegisters registers) {
  registers.raw.rip = pc;
  registers.raw.orig_rax = ~0ULL;  // in no system call, so the kernel restarts none
  return registers;
}

// Pushes `words` below `sp`, and goes on at `pc`.
Detour pushing(std::vector<uint64_t> words, uint64_t sp, uint64_t pc, const TracedRegisters& from) {
  Detour detour{sp - words.size() * sizeof(uint64_t), std::move(words), at(pc, from)};
  detour.registers.raw.rsp = detour.address;
  return detour;
}

// Rewinds an interrupted system call, as the kernel would on its way back to the program.
TracedRegisters after_restart(TracedRegisters registers) {
  constexpr int64_t kGoesOnFromRestartBlock = -516;
  if (!registers.is_interrupted_call()) return registers;
  const bool goes_on = registers.system_call_result() == kGoesOnFromRestartBlock;
  registers.raw.rax = goes_on ? SYS_restart_syscall : registers.raw.orig_rax;
  registers.raw.rip -= kSystemCallSize;
  return registers;
}

}  // namespace

bool shows_shadow_stack(std::string_view status) {
  return proc::field(status, "x86_Thread_features").value_or("").find("shstk") != std::string_view::npos;
}

std::string_view CallStub::obstacle(pid_t /*tid*/) { return ""; }

bool CallStub::has_room(pid_t /*tid*/, const TracedRegisters& /*registers*/) { return true; }

Detour CallStub::save(const char* label, const TracedRegisters& from, uint64_t mask, uint64_t top) const {
  const user_regs_struct r = after_restart(from).raw;
  return pushing({mask, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12,
                  r.r13, r.eflags, r.rip},
                 top, address_of(label), from);
}

Detour CallStub::enter(const TracedRegisters& from, uint64_t mask, StubArea area) const {
  Detour detour = save(gyre_stub_enter, from, mask, from.sp() - kRedZone);
  user_regs_struct& next = detour.registers.raw;
  next.rip += area.address == 0 ? 0 : kSystemCallSize;
  next.rax = area.address == 0 ? SYS_mmap : area.address;
  next.rdi = next.r9 = 0;
  next.rsi = area.size;
  next.rdx = PROT_READ | PROT_WRITE;
  next.r10 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  next.r8 = ~0ULL;
  return detour;
}

Detour CallStub::unmap(const TracedRegisters& from, uint64_t mask, StubArea area) const {
  Detour detour = save(gyre_stub_leave, from, mask, from.sp() - kRedZone);
  user_regs_struct& next = detour.registers.raw;
  next.rbp = next.rsp;
  next.r12 = area.size;
  next.r13 = area.address;
  return detour;
}

Detour CallStub::take_signals(const TracedRegisters& from, uint64_t mask, uint64_t sp) const {
  Detour detour = save(gyre_stub_take_signals, from, mask, from.sp() - kRedZone);
  user_regs_struct& next = detour.registers.raw;
  next.rbp = next.rsp;
  next.rsp = next.rsi = sp;
  next.rax = SYS_rt_sigprocmask;
  next.rdi = SIG_SETMASK;
  next.rdx = 0;
  next.r10 = sizeof mask;
  return detour;
}

Detour CallStub::call(const TracedRegisters& from, uint64_t mask, uint64_t function,
                      uint64_t argument) const {
  Detour saved = save(gyre_stub_restore, from, mask, from.sp() - kRedZone);
  saved.words.insert(saved.words.begin(), saved.registers.pc());
  Detour detour = pushing(std::move(saved.words), from.sp() - kRedZone, function, from);
  detour.registers.raw.rdi = argument;
  return detour;
}

TracedRegisters CallStub::abandon(const TracedRegisters& from, uint64_t saved, StubArea area,
                                  uint64_t last_dropped) const {
  constexpr uint64_t kDirectionFlag = 0x400;
  TracedRegisters next = at(address_of(gyre_stub_next), from);
  next.raw.rsp = area.address + kStubStackSize;
  next.raw.rbp = saved;
  next.raw.rbx = last_dropped;
  next.raw.r12 = area.size;
  next.raw.r13 = area.address;
  next.raw.eflags &= ~kDirectionFlag;
  return next;
}

Detour CallStub::transfer_rest(const TracedRegisters& from, const SyscallArguments& arguments) const {
  Detour detour = pushing({from.raw.rax, from.pc()}, from.sp() - kRedZone, transfer_, from);
  user_regs_struct& next = detour.registers.raw;
  next.rax = from.raw.orig_rax;
  next.rsi = arguments[1] + from.raw.rax;
  next.rdx = arguments[2] - from.raw.rax;
  return detour;
}

Detour CallStub::transfer_by(uint64_t point, const TracedRegisters& from) {
  return pushing({from.pc() + kSystemCallSize}, from.sp(), point, from);
}

Registers CallStub::before_transfer(Registers now, const TransferFrame& stack) {
  now.values[Registers::kIp] = stack[1];
  now.values[Registers::kSp] += 2 * sizeof(uint64_t) + kRedZone;
  return now;
}

}  // namespace gyre::cpu
