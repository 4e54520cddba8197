#include "platform/cpu/repeated_call.h"

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "platform/cpu/signal_frame.h"

namespace gyre::cpu {
namespace {

constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
constexpr int kMarkIndexBits = 10;

// A slot is read by the thread that has written it, which its stack pointer tells from the others.
std::atomic<uint64_t> marks[1 << kMarkIndexBits];

std::atomic<uint64_t>& slot_for(const mcontext_t& saved) {
  return marks[saved.sp * kMultiplier >> (64 - kMarkIndexBits)];
}

uint64_t fingerprint(const mcontext_t& saved) {
  uint64_t hash = saved.pc ^ saved.sp * kMultiplier;
  for (const uint64_t value : saved.regs) hash = (hash ^ value) * kMultiplier;
  return hash | 1;
}

void mark_context(const mcontext_t& saved) {
  slot_for(saved).store(fingerprint(saved), std::memory_order_relaxed);
}

}  // namespace

void FinishedCall::mark() {
  mark_context(saved_);
  if (!is_repetition()) return;
  // A tick may also come when the thread is back at the program's own call.
  mcontext_t& programs = repetition().programs().uc_mcontext;
  if (repetition().keeps_result == 0) programs.regs[0] = saved_.regs[0];
  mark_context(programs);
}

bool FinishedCall::is_marked() const {
  const uint64_t mark = slot_for(saved_).load(std::memory_order_relaxed);
  return mark != 0 && mark == fingerprint(saved_);
}

void FinishedCall::expire_mark() { slot_for(saved_).store(0, std::memory_order_relaxed); }

void FinishedCall::repeat(long number, const SyscallArguments& arguments, bool keeps_result) {
  const auto* vectors = find_context_record<const fpsimd_context>(context_, FPSIMD_MAGIC);
  if (vectors == nullptr || has_shadow_stack()) return;
  RepeatedCall& call = *place();
  // Of the context's records, only this one can matter after a system call. Zeros end their list.
  constexpr size_t kRecords = offsetof(ucontext_t, uc_mcontext.__reserved);
  std::memset(call.context, 0, sizeof call.context);
  std::memcpy(call.context, &context_, kRecords);
  std::memcpy(call.context + kRecords, vectors, sizeof *vectors);
  call.keeps_result = keeps_result ? 1 : 0;
  call.first_argument = arguments[0];
  std::ranges::copy(arguments, saved_.regs);
  saved_.regs[kNumberRegister] = number;
  saved_.sp = reinterpret_cast<uintptr_t>(&call);
  saved_.pc = reinterpret_cast<uintptr_t>(gyre_repeat_call);
}

void FinishedCall::interrupt_repetition() {
  if (saved_.pc != reinterpret_cast<uintptr_t>(gyre_repeat_call)) return;
  saved_.regs[0] = -EINTR;
  saved_.pc = reinterpret_cast<uintptr_t>(gyre_repeat_call_result);
  mark();
}

}  // namespace gyre::cpu
