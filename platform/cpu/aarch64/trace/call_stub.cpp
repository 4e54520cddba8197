#include "platform/cpu/trace/call_stub.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "platform/cpu/aarch64/trace/saved_frame.h"
#include "platform/process/proc.h"

extern "C" const char gyre_stub_return_by_x17[];

namespace gyre::cpu {
namespace {

// The registers that call_stub.S keeps its state in.
constexpr int kSaved = 19, kAreaSize = 20, kArea = 21, kNextCall = 22;

uint64_t free_top(const TracedRegisters& registers) { return registers.sp() - TracedRegisters::kKeptBelowSp; }

TracedRegisters at(uint64_t pc, uint64_t sp, TracedRegisters registers) {
  constexpr uint64_t kAwaitsLandingPad = 0xc00;
  registers.raw.pc = pc;
  registers.raw.sp = sp;
  registers.raw.pstate &= ~kAwaitsLandingPad;
  registers.place = TracedRegisters::Place::kElsewhere;
  registers.vectors.reset();
  return registers;
}

}  // namespace

bool shows_shadow_stack(std::string_view /*status*/) { return false; }

std::string_view CallStub::obstacle(pid_t tid) {
  if (TracedRegisters::has_guarded_control_stack(tid)) return "using a shadow stack";
  const auto vectors = VectorState::of(tid);
  return vectors && SavedFrame::has_room_for(*vectors) ? "" : "using vector registers that gyre cannot keep";
}

// A SavedFrame takes as much of the stack as a signal's. A goroutine or a coroutine may have less, and other
// memory just below it.
bool CallStub::has_room(pid_t tid, const TracedRegisters& registers) {
  constexpr uint64_t kLargestCoroutineStack = 1 << 20;
  const std::vector<proc::Mapping> mappings = proc::mappings(tid);
  const proc::Mapping* stack = proc::find_mapping(mappings, registers.sp());
  if (stack == nullptr) return false;
  if (stack->path == "[stack]") return true;
  if (free_top(registers) - stack->start < sizeof(SavedFrame)) return false;
  const proc::Mapping* below = proc::find_mapping(mappings, stack->start - 1);
  return (below != nullptr && !below->readable && stack->end - stack->start <= kLargestCoroutineStack) ||
         (registers.thread_pointer() > registers.sp() && registers.thread_pointer() < stack->end);
}

Detour CallStub::save(const char* label, const TracedRegisters& from, uint64_t mask, uint64_t top) const {
  const SavedFrame frame(from, mask);
  const uint64_t address = (top - sizeof frame) & ~uint64_t{15};
  Detour detour{address, std::vector<uint64_t>(sizeof frame / sizeof(uint64_t)),
                at(address_of(label), address, from)};
  std::memcpy(detour.words.data(), &frame, sizeof frame);
  detour.registers.raw.regs[kSaved] = address;
  return detour;
}

Detour CallStub::enter(const TracedRegisters& from, uint64_t mask, StubArea area) const {
  // If the area is there already, the frame goes to its bottom, and the thread needs no room. The stub then
  // has to leave the area mapped if the tracer dies.
  Detour detour = save(gyre_stub_enter, from, mask,
                       area.address == 0 ? free_top(from) : area.address + sizeof(SavedFrame));
  detour.registers.set_call(SYS_mmap, {area.address, area.size, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, ~0ULL, 0});
  detour.registers.raw.pc += area.address == 0 ? 0 : kSystemCallSize;
  return detour;
}

Detour CallStub::unmap(const TracedRegisters& from, uint64_t mask, StubArea area) const {
  Detour detour = save(gyre_stub_leave, from, mask, free_top(from));
  detour.registers.raw.regs[kAreaSize] = area.size;
  detour.registers.raw.regs[kArea] = area.address;
  return detour;
}

Detour CallStub::take_signals(const TracedRegisters& from, uint64_t mask, uint64_t sp) const {
  Detour detour = save(gyre_stub_take_signals, from, mask, free_top(from));
  detour.registers.set_call(SYS_rt_sigprocmask, {SIG_SETMASK, sp, 0, sizeof mask});
  detour.registers.raw.sp = sp & ~uint64_t{15};
  return detour;
}

Detour CallStub::call(const TracedRegisters& from, uint64_t mask, uint64_t function,
                      uint64_t argument) const {
  // rt_sigreturn would end the sleep that the program's thread is to go on with. A thread that waits for one
  // of libc's locks can do without it, since it has two registers to spare.
  TracedRegisters back = from;
  if (from.is_interrupted_call()) {
    back.raw.regs[16] = from.raw.regs[0];
    back.raw.regs[17] = std::exchange(back.raw.pc, address_of(gyre_stub_return_by_x17));
  }
  Detour detour = save(gyre_stub_restore, back, mask, free_top(from));
  detour.words[offsetof(SavedFrame, avoids_sigreturn) / sizeof(uint64_t)] =
      from.is_interrupted_call() ? 1 : 0;
  user_regs_struct& next = detour.registers.raw;
  next.regs[Registers::kLink] = std::exchange(next.pc, function);
  next.regs[0] = argument;
  return detour;
}

TracedRegisters CallStub::abandon(const TracedRegisters& from, uint64_t saved, StubArea area,
                                  uint64_t last_dropped) const {
  TracedRegisters next = at(address_of(gyre_stub_next), area.address + kStubStackSize, from);
  next.raw.regs[kSaved] = saved;
  next.raw.regs[kAreaSize] = area.size;
  next.raw.regs[kArea] = area.address;
  next.raw.regs[kNextCall] = last_dropped;
  return next;
}

Detour CallStub::transfer_rest(const TracedRegisters& from, const SyscallArguments& arguments) const {
  const uint64_t count = from.raw.regs[0];
  const uint64_t address = free_top(from) - sizeof(TransferFrame);
  Detour detour{address,
                {count, from.pc(), from.raw.regs[Registers::kLink], arguments[0]},
                at(transfer_, address, from)};
  SyscallArguments next = arguments;
  next[1] += count;
  next[2] -= count;
  detour.registers.set_call(from.system_call(), next);
  return detour;
}

Detour CallStub::transfer_by(uint64_t point, const TracedRegisters& from) {
  Detour detour{from.sp(), {}, at(point, from.sp(), from)};
  detour.registers.raw.regs[Registers::kLink] = from.pc() + kSystemCallSize;
  return detour;
}

Registers CallStub::before_transfer(Registers now, const TransferFrame& stack) {
  now.values[Registers::kIp] = stack[1];
  now.values[Registers::kLink] = stack[2];
  now.values[Registers::kSp] += sizeof stack + TracedRegisters::kKeptBelowSp;
  return now;
}

}  // namespace gyre::cpu
