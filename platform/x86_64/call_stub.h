#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <string>

#include "platform/x86_64/call_stub_layout.h"
#include "platform/x86_64/registers.h"
#include "platform/x86_64/traced_registers.h"

extern "C" const char gyre_stub_start[], gyre_stub_hold_fork[], gyre_stub_add[], gyre_stub_take_signals[],
    gyre_stub_enter[], gyre_stub_next[], gyre_stub_wait[], gyre_stub_leave[], gyre_stub_restore[],
    gyre_stub_transfer_rest[], gyre_stub_end[];

// A few instructions with which a traced thread makes a list of calls and goes back to what it was doing.
//
// The stub maps an area, which the tracer fills; makes the calls on a stack in that area; waits a moment for
// the tracer to read the results; unmaps the area; and restores the mask and all registers. At no point does
// it need the tracer to be alive. One that is can take the thread back early, and keep the area for another.
// It does not end in rt_sigreturn, which makes the kernel forget how much is
// left of an interrupted sleep.
namespace gyre::cpu {

constexpr size_t kStubStackSize = GYRE_STUB_STACK_SIZE;

// Follows the stack in the area.
struct StubHeader {
  uint64_t first_call;  // written after the calls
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

// Words to write to the thread's memory, before it is given the registers.
template <size_t Words>
struct Detour {
  uint64_t address;
  std::array<uint64_t, Words> words;
  TracedRegisters registers;
};

// Holds the stack, the header and the calls.
struct StubArea {
  uint64_t address = 0;
  size_t size = 0;
};

// The stub's copy at some address of another process.
class CallStub {
 public:
  static size_t size() { return gyre_stub_end - gyre_stub_start; }

  // `fork_gate` is the address of an int: see `hold_fork_function`.
  explicit CallStub(uint64_t address = 0, uint64_t fork_gate = 0)
      : address_(address), fork_gate_(fork_gate), transfer_(address_of(gyre_stub_transfer_rest)) {}

  std::string code() const {
    std::string code(gyre_stub_start, size());
    std::memcpy(code.data(), &fork_gate_, sizeof fork_gate_);
    return code;
  }
  uint64_t address() const { return address_; }
  bool contains(uint64_t pc) const { return pc - address_ < size(); }

  // void (), for pthread_atfork: waits until the gate is 0, for two seconds at most.
  uint64_t hold_fork_function() const { return address_of(gyre_stub_hold_fork); }
  // uint64_t (uint64_t, uint64_t)
  uint64_t add_function() const { return address_of(gyre_stub_add); }

  // Each of the next four ends by restoring `mask`, which the first three keep in their first word.

  // Maps the area, unless it has an address.
  Detour<16> enter(const TracedRegisters& from, uint64_t mask, StubArea area) const {
    Detour<16> detour = save(gyre_stub_enter, from, mask);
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

  Detour<16> unmap(const TracedRegisters& from, uint64_t mask, StubArea area) const {
    Detour<16> detour = save(gyre_stub_leave, from, mask);
    user_regs_struct& next = detour.registers.raw;
    next.rbp = next.rsp;
    next.r12 = area.size;
    next.r13 = area.address;
    return detour;
  }

  // Sets the mask that is at `sp` for a moment, in which handlers run on the stack below that.
  Detour<16> take_signals(const TracedRegisters& from, uint64_t mask, uint64_t sp) const {
    Detour<16> detour = save(gyre_stub_take_signals, from, mask);
    user_regs_struct& next = detour.registers.raw;
    next.rbp = next.rsp;
    next.rsp = next.rsi = sp;
    next.rax = SYS_rt_sigprocmask;
    next.rdi = SIG_SETMASK;
    next.rdx = 0;
    next.r10 = sizeof mask;
    return detour;
  }

  // Calls a function that needs no vector registers and no aligned stack.
  Detour<17> call(const TracedRegisters& from, uint64_t mask, uint64_t function, uint64_t argument) const {
    const Detour<16> saved = save(gyre_stub_restore, from, mask);
    Detour<17> detour{saved.address - sizeof(uint64_t), {saved.registers.pc()}, saved.registers};
    std::memcpy(&detour.words[1], &saved.words, sizeof saved.words);
    detour.registers.raw.rsp = detour.address;
    detour.registers.raw.rip = function;
    detour.registers.raw.rdi = argument;
    return detour;
  }

  // Drops the call that the thread is in, and goes on after the StubCall at `last_dropped`. `from` and
  // `saved` are the registers that `enter` was given, and the address of its detour.
  TracedRegisters abandon(const TracedRegisters& from, uint64_t saved, StubArea area,
                          uint64_t last_dropped) const {
    TracedRegisters next = at(address_of(gyre_stub_next), from);
    next.raw.rsp = area.address + kStubStackSize;
    next.raw.rbp = saved;
    next.raw.rbx = last_dropped;
    next.raw.r12 = area.size;
    next.raw.r13 = area.address;
    next.raw.eflags &= ~kDirectionFlag;
    return next;
  }

  bool is_waiting(const TracedRegisters& now) const {
    return now.pc() >= address_of(gyre_stub_wait) && now.pc() <= address_of(gyre_stub_leave);
  }

  // For a call of the form (descriptor, bytes, count, ...) that has returned less than its count: makes it
  // again for the rest, and returns the sum.
  Detour<2> transfer_rest(const TracedRegisters& from) const {
    Detour<2> detour{
        from.sp() - kRedZone - sizeof detour.words, {from.raw.rax, from.pc()}, at(transfer_, from)};
    user_regs_struct& next = detour.registers.raw;
    next.rsp = detour.address;
    next.rax = from.raw.orig_rax;
    next.rsi += from.raw.rax;
    next.rdx -= from.raw.rax;
    return detour;
  }

  // The copy in libgyre.so has unwind information, which cancellation and the collector need.
  void prefer_transfer_code(uint64_t gyre_transfer_rest) { transfer_ = gyre_transfer_rest; }
  // For a thread that is transferring.
  TracedRegisters in_preferred_code(TracedRegisters registers) const {
    if (contains(registers.pc())) registers.raw.rip += transfer_ - address_of(gyre_stub_transfer_rest);
    return registers;
  }

  // Whether the thread is at the call that `transfer_rest` makes. The top of its stack is then a detour's.
  bool is_transferring(uint64_t pc) const {
    return pc - address_of(gyre_stub_transfer_rest) <= kSystemCallSize || pc - transfer_ <= kSystemCallSize;
  }
  static Registers before_transfer(Registers now, const std::array<uint64_t, 2>& stack) {
    now.values[Registers::kIp] = stack[1];
    now.values[Registers::kSp] += sizeof stack + kRedZone;
    return now;
  }

 private:
  static constexpr uint64_t kSystemCallSize = 2;
  static constexpr uint64_t kDirectionFlag = 0x400;

  uint64_t address_of(const char* label) const { return address_ + (label - gyre_stub_start); }

  Detour<16> save(const char* label, const TracedRegisters& from, uint64_t mask) const {
    const user_regs_struct r = after_restart(from).raw;
    Detour<16> detour{from.sp() - kRedZone - sizeof detour.words,
                      {mask, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12,
                       r.r13, r.eflags, r.rip},
                      at(address_of(label), from)};
    detour.registers.raw.rsp = detour.address;
    return detour;
  }

  static TracedRegisters at(uint64_t pc, TracedRegisters registers) {
    registers.raw.rip = pc;
    registers.raw.orig_rax = ~0ULL;  // in no system call, so the kernel restarts none
    return registers;
  }

  // What the kernel would do with an interrupted call on the way back to the program.
  static TracedRegisters after_restart(TracedRegisters registers) {
    constexpr int64_t kGoesOnFromRestartBlock = -516;
    if (!registers.is_interrupted_call()) return registers;
    const bool goes_on = registers.system_call_result() == kGoesOnFromRestartBlock;
    registers.raw.rax = goes_on ? SYS_restart_syscall : registers.raw.orig_rax;
    registers.raw.rip -= kSystemCallSize;
    return registers;
  }

  uint64_t address_;
  uint64_t fork_gate_;
  uint64_t transfer_;
};

}  // namespace gyre::cpu
