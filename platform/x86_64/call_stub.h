#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <ctime>
#include <span>

#include "platform/x86_64/call_stub_layout.h"
#include "platform/x86_64/registers.h"
#include "platform/x86_64/traced_registers.h"

extern "C" const char gyre_stub_start[], gyre_stub_wait[], gyre_stub_leave[], gyre_stub_transfer_rest[],
    gyre_stub_end[];

// A few instructions with which a traced thread makes a list of calls and goes back to what it was doing.
//
// The stub maps an area, which the tracer fills; makes the calls on a stack in that area; waits a moment for
// the tracer to read the results; unmaps the area; and restores the mask and all registers. At no point does
// it need the tracer to be alive. It does not end in rt_sigreturn, which makes the kernel forget how much is
// left of an interrupted sleep.
namespace gyre::cpu {

constexpr size_t kStubStackSize = GYRE_STUB_STACK_SIZE;

// Follows the stack in the area.
struct StubHeader {
  uint64_t first_call;  // written last
  uint64_t is_done;
  timespec patience;
  alignas(64) char vectors[4096];
};
static_assert(offsetof(StubHeader, first_call) == GYRE_STUB_FIRST_CALL &&
              offsetof(StubHeader, is_done) == GYRE_STUB_IS_DONE &&
              offsetof(StubHeader, patience) == GYRE_STUB_PATIENCE &&
              offsetof(StubHeader, vectors) == GYRE_STUB_VECTORS);

// Each member is the address of a word. A call is left out if the low half of `unless` is not 0, or if the
// function is null. The list ends with a null `unless`.
struct StubCall {
  uint64_t unless;
  uint64_t function;
  std::array<uint64_t, 6> arguments;
  uint64_t result;
};

// Words to write to the thread's stack at `registers.sp()`, before it is given the registers.
template <size_t Words>
struct Detour {
  std::array<uint64_t, Words> stack;
  TracedRegisters registers;
};

// The stub's copy at some address of another process.
class CallStub {
 public:
  static std::span<const char> code() { return {gyre_stub_start, gyre_stub_end}; }

  explicit CallStub(uint64_t address = 0) : address_(address) {}

  uint64_t address() const { return address_; }
  bool contains(uint64_t pc) const { return pc - address_ < code().size(); }

  // The first word of the stack is the mask to restore.
  Detour<16> enter(const TracedRegisters& from, uint64_t mask, size_t area_size) const {
    const user_regs_struct r = after_restart(from).raw;
    Detour<16> detour{{mask, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12,
                       r.r13, r.eflags, r.rip},
                      at(gyre_stub_start, from)};
    user_regs_struct& next = detour.registers.raw;
    next.rsp -= kRedZone + sizeof detour.stack;
    next.rax = SYS_mmap;
    next.rdi = next.r9 = 0;
    next.rsi = area_size;
    next.rdx = PROT_READ | PROT_WRITE;
    next.r10 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    next.r8 = ~0ULL;
    return detour;
  }

  bool is_waiting(const TracedRegisters& now) const {
    return now.pc() >= address_of(gyre_stub_wait) && now.pc() <= address_of(gyre_stub_leave);
  }
  // For a thread that is waiting. Its next system call unmaps the area.
  TracedRegisters leave(const TracedRegisters& now) const { return at(gyre_stub_leave, now); }

  // For a call of the form (descriptor, bytes, count, ...) that has returned less than its count: makes it
  // again for the rest, and returns the sum.
  Detour<2> transfer_rest(const TracedRegisters& from) const {
    Detour<2> detour{{from.raw.rax, from.pc()}, at(gyre_stub_transfer_rest, from)};
    user_regs_struct& next = detour.registers.raw;
    next.rsp -= kRedZone + sizeof detour.stack;
    next.rax = from.raw.orig_rax;
    next.rsi += from.raw.rax;
    next.rdx -= from.raw.rax;
    return detour;
  }

  // Whether the thread is in the call that `transfer_rest` makes. The top of its stack is then a detour's.
  bool is_transferring(uint64_t pc) const { return pc == address_of(gyre_stub_transfer_rest) + 2; }
  static Registers before_transfer(Registers now, const std::array<uint64_t, 2>& stack) {
    now.values[Registers::kIp] = stack[1];
    now.values[Registers::kSp] += sizeof stack + kRedZone;
    return now;
  }

 private:
  uint64_t address_of(const char* label) const { return address_ + (label - gyre_stub_start); }

  TracedRegisters at(const char* label, TracedRegisters registers) const {
    registers.raw.rip = address_of(label);
    registers.raw.orig_rax = ~0ULL;  // in no system call, so the kernel restarts none
    return registers;
  }

  // What the kernel would do with an interrupted call on the way back to the program.
  static TracedRegisters after_restart(TracedRegisters registers) {
    constexpr int64_t kGoesOnFromRestartBlock = -516;
    if (!registers.is_interrupted_call()) return registers;
    const bool goes_on = registers.system_call_result() == kGoesOnFromRestartBlock;
    registers.raw.rax = goes_on ? SYS_restart_syscall : registers.raw.orig_rax;
    registers.raw.rip -= 2;
    return registers;
  }

  uint64_t address_;
};

}  // namespace gyre::cpu
