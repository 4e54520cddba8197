#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <string>

#include "platform/cpu/call_stub_layout.h"
#include "platform/cpu/cancellation_point.h"
#include "platform/cpu/registers.h"
#include "platform/cpu/traced_registers.h"

extern "C" const char gyre_stub_start[], gyre_stub_hold_fork[], gyre_stub_add[], gyre_stub_take_signals[],
    gyre_stub_enter[], gyre_stub_next[], gyre_stub_wait[], gyre_stub_leave[], gyre_stub_restore[],
    gyre_stub_transfer_rest[], gyre_stub_end[];

// The call stub is a little machine code (call_stub.S) that a tracer copies into another process. With it, a
// stopped thread makes a list of function calls and then goes back to what it was doing.
//
// The stub maps an area, which the tracer fills with the calls. It makes the calls on a stack in that area,
// waits briefly for the tracer to read the results, unmaps the area, and restores the signal mask and all
// registers. No step needs the tracer, so the program survives if that is killed. A live tracer normally
// restores the thread itself during the wait, and reuses the area for the next thread.
//
// The stub does not restore the registers with rt_sigreturn, because that makes the kernel forget how much is
// left of an interrupted sleep.
namespace gyre::cpu {

constexpr size_t kStubStackSize = GYRE_STUB_STACK_SIZE;

// The stub returns to an address that no call has pushed, which a shadow stack forbids. This field of
// /proc/PID/status has this word if the process uses one.
constexpr char kShadowStackField[] = "x86_Thread_features", kShadowStackWord[] = "shstk";

// Lies in the area just above the stack.
struct StubHeader {
  uint64_t first_call;  // the tracer writes this last, so 0 means that it has died
  uint64_t is_done;
  timespec timeout;  // how long the stub waits for the tracer to read the results
  alignas(64) char vectors[4096];
};
static_assert(offsetof(StubHeader, first_call) == GYRE_STUB_FIRST_CALL &&
              offsetof(StubHeader, is_done) == GYRE_STUB_IS_DONE &&
              offsetof(StubHeader, timeout) == GYRE_STUB_TIMEOUT &&
              offsetof(StubHeader, vectors) == GYRE_STUB_VECTORS);

// One call for the stub to make. Each member is the address of a word that holds the value. The call is
// skipped if the int at `unless` is not 0, or if the function is null. A null `unless` ends the list.
struct StubCall {
  uint64_t unless;
  uint64_t function;
  std::array<uint64_t, 6> arguments;
  uint64_t result;
};

// A change of course for a stopped thread: write `words` at `address` on its stack, then set `registers`.
template <size_t Words>
struct Detour {
  uint64_t address;
  std::array<uint64_t, Words> words;
  TracedRegisters registers;
};

// The memory that the stub maps, for its stack, the StubHeader and the calls.
struct StubArea {
  uint64_t address = 0;
  size_t size = 0;
};

// A copy of the stub at some address of another process. It computes detours; the caller applies them.
class CallStub {
 public:
  // A detour whose words are the thread's signal mask and then its saved registers.
  using SavingDetour = Detour<16>;
  // The top of the stack during `transfer_rest`: the bytes transferred so far, and the return address.
  using TransferFrame = std::array<uint64_t, 2>;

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

  // The address of a `void ()` for pthread_atfork. It waits until the fork gate is 0, for two seconds at
  // most.
  uint64_t hold_fork_function() const { return address_of(gyre_stub_hold_fork); }
  // The address of a `uint64_t (uint64_t, uint64_t)` that adds its arguments.
  uint64_t add_function() const { return address_of(gyre_stub_add); }

  // Each of the next four detours ends by restoring the registers `from` and the signal mask `mask`.

  // Makes the calls in `area`, after mapping the area if it has no address yet.
  SavingDetour enter(const TracedRegisters& from, uint64_t mask, StubArea area) const {
    SavingDetour detour = save(gyre_stub_enter, from, mask);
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

  SavingDetour unmap(const TracedRegisters& from, uint64_t mask, StubArea area) const {
    SavingDetour detour = save(gyre_stub_leave, from, mask);
    user_regs_struct& next = detour.registers.raw;
    next.rbp = next.rsp;
    next.r12 = area.size;
    next.r13 = area.address;
    return detour;
  }

  // Briefly sets the signal mask that is stored at `sp`, so that pending handlers run on the stack below
  // `sp`.
  SavingDetour take_signals(const TracedRegisters& from, uint64_t mask, uint64_t sp) const {
    SavingDetour detour = save(gyre_stub_take_signals, from, mask);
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
    const SavingDetour saved = save(gyre_stub_restore, from, mask);
    Detour<17> detour{saved.address - sizeof(uint64_t), {saved.registers.pc()}, saved.registers};
    std::memcpy(&detour.words[1], &saved.words, sizeof saved.words);
    detour.registers.raw.rsp = detour.address;
    detour.registers.raw.rip = function;
    detour.registers.raw.rdi = argument;
    return detour;
  }

  // Returns registers that abandon the function that the thread is in, and continue after the StubCall at
  // `last_dropped`. `from` is what `enter` was given, and `saved` is the address of the detour that it
  // returned.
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

  // For a system call of the form (descriptor, bytes, count, ...) that has returned less than its count. The
  // thread repeats the call for the remaining bytes, and the program gets the sum as the result.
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

  // Uses libgyre.so's copy of the transfer code from now on. Unlike the stub's it has unwind information,
  // which thread cancellation and the collector need.
  void prefer_transfer_code(uint64_t gyre_transfer_rest) { transfer_ = gyre_transfer_rest; }
  // Moves a thread that is in the stub's transfer code to the same place in libgyre.so's.
  TracedRegisters in_preferred_code(TracedRegisters registers) const {
    if (contains(registers.pc())) registers.raw.rip += transfer_ - address_of(gyre_stub_transfer_rest);
    return registers;
  }

  // Whether the thread is about to make the call of `transfer_rest`, in the preferred code.
  bool begins_transfer(const TracedRegisters& now) const { return now.pc() == transfer_; }
  // Has such a thread make the call by the CancellationPoint at `point`.
  static Detour<1> transfer_by(uint64_t point, const TracedRegisters& from) {
    Detour<1> detour{from.sp() - sizeof detour.words, {CancellationPoint::after(from.pc())}, at(point, from)};
    detour.registers.raw.rsp = detour.address;
    return detour;
  }

  // Whether `pc` is at the system call that `transfer_rest` makes. A TransferFrame then tops the stack.
  bool is_transferring(uint64_t pc) const {
    return pc - address_of(gyre_stub_transfer_rest) <= kSystemCallSize || pc - transfer_ <= kSystemCallSize;
  }
  static Registers before_transfer(Registers now, const TransferFrame& stack) {
    now.values[Registers::kIp] = stack[1];
    now.values[Registers::kSp] += sizeof stack + kRedZone;
    return now;
  }

 private:
  static constexpr uint64_t kSystemCallSize = 2;
  static constexpr uint64_t kDirectionFlag = 0x400;

  uint64_t address_of(const char* label) const { return address_ + (label - gyre_stub_start); }

  SavingDetour save(const char* label, const TracedRegisters& from, uint64_t mask) const {
    const user_regs_struct r = after_restart(from).raw;
    SavingDetour detour{from.sp() - kRedZone - sizeof detour.words,
                        {mask, r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11,
                         r.r12, r.r13, r.eflags, r.rip},
                        at(address_of(label), from)};
    detour.registers.raw.rsp = detour.address;
    return detour;
  }

  static TracedRegisters at(uint64_t pc, TracedRegisters registers) {
    registers.raw.rip = pc;
    registers.raw.orig_rax = ~0ULL;  // in no system call, so the kernel restarts none
    return registers;
  }

  // Rewinds an interrupted system call, as the kernel would on its way back to the program.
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
