#include "profiler/agent/sampling/hand_over_writer.h"

#include <algorithm>

#include "platform/cpu/go_layout.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "platform/unwind/loaded_modules.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/buffer/hand_over.h"

namespace gyre::agent {
namespace {

using buffer::NumberedWord;
using buffer::ProfileEntry;
using buffer::Tag;

constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kMostScannedBytes = 256 << 10;
// The first words are passed on whatever they are. A return address into generated code is likely among them.
constexpr uintptr_t kUnfilteredBytes = 32 * kWord;
constexpr size_t kMostEntries = 3072;
constexpr size_t kFewestInRing = 64;  // hand-overs of the largest size, which keeps a small ring from lapping
constexpr size_t kMostModules = 32;
constexpr size_t kMostFrameRecords = 128;

// The threads that are reading the headers of modules which a stack merely points into. Unlike a module with
// a frame on the stack, such a one may be unloaded by another thread at any moment.
std::atomic<int> module_readers;

// Writes the entries of a hand-over.
class StackDigest {
 public:
  StackDigest(std::span<ProfileEntry> out, StackBounds own_stack)
      : next_(out.data()), end_(out.data() + out.size() - kMostModules - 1), own_stack_(own_stack) {}

  void put_registers(const HandOver& hand_over) {
    cpu::Registers registers = hand_over.registers;
    // A return address may be in a register, where it may be signed.
    uintptr_t& return_address = registers.values[cpu::kReturnRegister];
    if (return_address != cpu::Registers::kUnknown) return_address = cpu::code_address(return_address);
    *next_++ = NumberedWord{registers.interrupted, hand_over.last_sp}.entry(Tag::kHandOver);
    for (uint32_t number = 0; number < cpu::Registers::kCount; ++number) {
      if (NumberedWord::fits(registers.values[number]))
        *next_++ = NumberedWord{number, registers.values[number]}.entry(Tag::kRegister);
    }
    note_module(registers.ip());
    if (cpu::kReturnRegister != cpu::Registers::kIp && NumberedWord::fits(return_address))
      note_module(return_address);
  }

  // Where another stack ends is not known, and the memory beyond it may be unmapped at any moment. So only
  // the page that is in use is read of one. Returns the address at which the words end.
  uintptr_t put_words(uintptr_t sp, LocalStack& stack) {
    const uintptr_t top = own_stack_.contains(sp) ? std::min(own_stack_.high, sp + kMostScannedBytes)
                                                  : cpu::page_start(sp) + cpu::page_size();
    uintptr_t address = sp;
    uint32_t left_out = 0;
    bool follows_stack_address = false;
    for (uintptr_t word = 0; address < top && next_ < end_ && stack.load(address, word); address += kWord) {
      word = cpu::code_address(word);
      const bool may_be_address = word >= cpu::kMinPageSize && NumberedWord::fits(word);
      const bool is_stack_address = word >= sp && (word < top || own_stack_.contains(word));
      const bool is_wanted = may_be_address && (is_stack_address || note_module(word) ||
                                                follows_stack_address || address < sp + kUnfilteredBytes);
      follows_stack_address = is_stack_address;
      if (is_wanted || left_out == NumberedWord::kMaxNumber) {
        *next_++ = NumberedWord{std::exchange(left_out, 0), is_wanted ? word : 0}.entry(Tag::kStackWord);
      } else {
        ++left_out;
      }
    }
    *next_++ = {Tag::kStackEnd, address};
    return address;
  }

  // Follows the frame pointer, and passes on the frame records that lie outside the words from `sp` to `top`.
  void put_frame_records(cpu::FrameState frame, uintptr_t top, LocalStack& stack) {
    const uintptr_t sp = frame.sp;
    // Go's frame pointers lead from the system stack to the goroutine's, which may be anywhere, and so in a
    // loop.
    const cpu::UnwindRule rule = has_go_runtime ? cpu::go_rule_by_frame_pointer(0)
                                                : cpu::UnwindRule{.kind = cpu::UnwindRule::kNoTable};
    for (size_t count = 0, steps = 0; count < kMostFrameRecords && steps < kMostEntries && end_ - next_ >= 3;
         ++steps) {
      const uintptr_t record = frame.fp;
      if (record % kWord != 0 || !cpu::step(rule, frame, stack) || !NumberedWord::fits(frame.ip)) return;
      // The words have no pointer to another stack.
      const bool leaves_words = has_go_runtime && (frame.fp < sp || frame.fp >= top);
      if (record >= sp && frame.sp <= top && !leaves_words) continue;
      ++count;
      if (!note_module(frame.ip) && has_go_runtime) return;
      *next_++ = {Tag::kFrameRecord, record};
      *next_++ = {Tag::kStackWord, NumberedWord::fits(frame.fp) ? frame.fp : 0};
      *next_++ = {Tag::kStackWord, frame.ip};
    }
  }

  // Returns the end of the entries, or null while a library is being unloaded.
  ProfileEntry* put_modules(Unwinder& unwinder, bool signals_blocked) {
    uint16_t ids[kMostModules] = {};
    const ScopedSignalBlock block(!signals_blocked);
    ++module_readers;
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with await_module_readers
    const bool is_safe = UnloadWatch::is_idle(unwinder.unloads().state());
    if (is_safe) unwinder.find_modules(std::span(module_addresses_, module_count_), ids, true);
    --module_readers;
    if (!is_safe) return nullptr;
    for (const uint16_t id : ids) {
      if (id != 0) *next_++ = {Tag::kModule, id};
    }
    return next_;
  }

 private:
  // Whether `word` points into a module.
  bool note_module(uintptr_t word) {
    const link_map* module = loaded_modules::find(word).record;
    if (module == nullptr) return false;
    if (module_count_ < kMostModules && std::count(modules_, modules_ + module_count_, module) == 0) {
      modules_[module_count_] = module;
      module_addresses_[module_count_++] = word;
    }
    return true;
  }

  ProfileEntry* next_;
  ProfileEntry* const end_;  // of the room for words
  const StackBounds own_stack_;
  const link_map* modules_[kMostModules] = {};
  uintptr_t module_addresses_[kMostModules] = {};
  size_t module_count_ = 0;
};

// A program can allocate a million times a second at a place for which the collector has no rule to teach.
bool is_time_to_ask() {
  static std::atomic<int64_t> last_asked;
  const int64_t now = clock::now();
  if (now - last_asked.load(std::memory_order_relaxed) < clock::kMillisecond) return false;
  last_asked.store(now, std::memory_order_relaxed);
  return true;
}

// A hand-over from C code that Go has called lacks the goroutine's stack. So samples there are cut until the
// collector has taught the way back, and it should not wait for its next poll.
void ask_for_prompt_rules() {
  static std::atomic<int> asked;
  constexpr int kMostTimes = 1000;
  if (asked.load(std::memory_order_relaxed) < kMostTimes && is_time_to_ask()) {
    asked.fetch_add(1, std::memory_order_relaxed);
    wake_collector();
  }
}

}  // namespace

// A reader needs microseconds, unless it has been preempted. The limit is for one that a debugger has
// stopped.
void HandOverWriter::await_module_readers() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (module_readers == 0) return;
  const int64_t deadline = clock::now() + 2 * clock::kSecond;
  while (module_readers != 0 && clock::now() < deadline) nap_in_handler(50 * clock::kMicrosecond);
}

void HandOverWriter::after_fork() { module_readers = 0; }

HandOverWriter::HandOverWriter(const ThreadState& thread, bool in_handler, bool goes_in_ring)
    : thread_(thread), in_handler_(in_handler) {
  if (!connection.open.load(std::memory_order_acquire)) return;
  hand_over_.taught = &taught_.emplace(connection.channel().header().taught_rules);
  hand_over_.is_allowed = goes_in_ring;
}

size_t HandOverWriter::write(Unwinder& unwinder, ProfileEntry* stack, size_t size) {
  const cpu::ScopedValgrindSilence silence;  // a stack has words that were never written
  const buffer::RecordRing& ring = connection.channel().buffer().ring();
  const cpu::Registers& registers = hand_over_.registers;
  const size_t room =
      std::min({buffer::StackEncoder::kMaxEntries - size, kMostEntries, ring.capacity() / kFewestInRing});
  if (room < cpu::Registers::kCount + 2 * kMostModules || !NumberedWord::fits(registers.sp()) ||
      !NumberedWord::fits(hand_over_.last_sp))
    return 0;
  const pid_t tid = thread_.tid.load(std::memory_order_relaxed);
  if (!hand_over_.is_allowed && (tid <= 0 || !is_time_to_ask())) return 0;

  LocalStack memory(thread_.own.stack, in_handler_);
  memory.enter(registers.sp());
  StackDigest digest({stack + size, room}, thread_.own.stack);
  digest.put_registers(hand_over_);
  const uintptr_t top = digest.put_words(registers.sp(), memory);
  digest.put_frame_records({registers.ip(), registers.sp(), registers.fp()}, top, memory);
  ProfileEntry* const end = digest.put_modules(unwinder, in_handler_);
  if (end == nullptr) return 0;
  const std::span written(stack + size, end);
  if (has_go_runtime && hand_over_.last_sp != registers.sp()) ask_for_prompt_rules();
  if (hand_over_.is_allowed) return written.size();
  ring.write(tid, buffer::RecordKind::kOther, written);
  return 0;
}

}  // namespace gyre::agent
