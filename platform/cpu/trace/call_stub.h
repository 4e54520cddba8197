#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <string>
#include <vector>

#include "platform/cpu/call_stub_layout.h"
#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"
#include "platform/cpu/trace/traced_registers.h"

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
// Each CPU has its own call_stub.S and call_stub.cpp.
namespace gyre::cpu {

constexpr size_t kStubStackSize = GYRE_STUB_STACK_SIZE;

// Lies in the area just above the stack.
struct StubHeader {
  uint64_t first_call;  // the tracer writes this last, so 0 means that it has died
  uint64_t is_done;
  timespec timeout;                // how long the stub waits for the tracer to read the results
  alignas(64) char vectors[4096];  // for a stub that saves them by itself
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

// A change of course for a stopped thread: write `words` at `address` in its memory, then set `registers`.
struct Detour {
  uint64_t address;
  std::vector<uint64_t> words;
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
  // The top of the stack during `transfer_rest`: the bytes transferred so far and the return address. On a
  // CPU that needs them, the link register and the descriptor follow.
  using TransferFrame = std::array<uint64_t, 4>;

  static size_t size() { return gyre_stub_end - gyre_stub_start; }

  // What keeps the stub from restoring this stopped thread, in words that complete "the thread was ...".
  static std::string_view obstacle(pid_t tid);
  // Whether the thread can map or unmap the area. It keeps its registers on its own stack for that.
  static bool has_room(pid_t tid, const TracedRegisters& registers);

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

  // Each of the next four detours ends by restoring the signal mask `mask` and the registers `from`, which
  // are TracedThread::all_registers. In the first three, the first of the words is that mask.

  // Makes the calls in `area`, after mapping the area if it has no address yet.
  Detour enter(const TracedRegisters& from, uint64_t mask, StubArea area) const;
  Detour unmap(const TracedRegisters& from, uint64_t mask, StubArea area) const;
  // Briefly sets the signal mask that is stored at `sp`, so that pending handlers run on the stack below
  // `sp`.
  Detour take_signals(const TracedRegisters& from, uint64_t mask, uint64_t sp) const;
  // Calls a function that needs no vector registers and no aligned stack.
  Detour call(const TracedRegisters& from, uint64_t mask, uint64_t function, uint64_t argument) const;

  // Returns registers that abandon the function that the thread is in, and continue after the StubCall at
  // `last_dropped`. `from` is what `enter` was given, and `saved` is the address of the detour that it
  // returned.
  TracedRegisters abandon(const TracedRegisters& from, uint64_t saved, StubArea area,
                          uint64_t last_dropped) const;

  bool is_waiting(const TracedRegisters& now) const {
    return now.pc() >= address_of(gyre_stub_wait) && now.pc() <= address_of(gyre_stub_leave);
  }

  // For a system call with these `arguments`, of the form (descriptor, bytes, count, ...), that has returned
  // less than its count. The thread repeats the call for the remaining bytes, and the program gets the sum as
  // the result. ContinuedCall::can_return must hold.
  Detour transfer_rest(const TracedRegisters& from, const SyscallArguments& arguments) const;

  // Uses libgyre.so's copy of the transfer code from now on. Unlike the stub's it has unwind information,
  // which thread cancellation and the collector need.
  void prefer_transfer_code(uint64_t gyre_transfer_rest) { transfer_ = gyre_transfer_rest; }
  // Moves a thread that is in the stub's transfer code to the same place in libgyre.so's.
  TracedRegisters in_preferred_code(TracedRegisters registers) const {
    if (contains(registers.pc()))
      registers.set_pc(registers.pc() + transfer_ - address_of(gyre_stub_transfer_rest));
    return registers;
  }

  // Whether the thread is about to make the call of `transfer_rest`, in the preferred code.
  bool begins_transfer(const TracedRegisters& now) const { return now.pc() == transfer_; }
  // Has such a thread make the call by the cancellation point at `point`.
  static Detour transfer_by(uint64_t point, const TracedRegisters& from);

  // Whether `pc` is at the system call that `transfer_rest` makes. A TransferFrame then tops the stack.
  bool is_transferring(uint64_t pc) const {
    return pc - address_of(gyre_stub_transfer_rest) <= kSystemCallSize || pc - transfer_ <= kSystemCallSize;
  }
  static Registers before_transfer(Registers now, const TransferFrame& stack);

 private:
  uint64_t address_of(const char* label) const { return address_ + (label - gyre_stub_start); }
  Detour save(const char* label, const TracedRegisters& from, uint64_t mask, uint64_t top) const;

  uint64_t address_;
  uint64_t fork_gate_;
  uint64_t transfer_;
};

// Whether the process with this /proc/PID/status has a shadow stack. The stub returns to an address that no
// call has pushed, which that forbids. Where the status does not tell, CallStub::obstacle does.
bool shows_shadow_stack(std::string_view status);

}  // namespace gyre::cpu
