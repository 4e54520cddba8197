#include "profiler/agent/sampling/mixed_stack.h"

#include <pthread.h>

#include <bit>

#include "profiler/agent/connection/connection.h"
#include "profiler/agent/sampling/own_mapping.h"

namespace gyre::agent {
namespace {

using buffer::Gap;
using buffer::ProfileEntry;
using buffer::Tag;

// The ids of rows in the channel's table, by a hash of their bytes. An id is used only if its row is equal to
// the one that is wanted, so a collision, a race or a new table costs no more than a second row.
std::atomic<uint32_t> recent_rows[1 << 15];

constexpr uint32_t kWalksBetweenNames = 32;

uint64_t hash_of_text(std::string_view text) {
  buffer::Seal hash(0);
  buffer::for_each_word(text, [&](uint64_t word) { hash.add(word); });
  return hash.entry().payload();
}

// After a failed unwind, the runtime may be on the part of the stack that was not reached.
bool may_be_on_stack(const KnownRuntime& known, const ThreadState& thread, std::span<const StackFrame> native,
                     bool reached_root) {
  if (!known.is_loaded.load(std::memory_order_relaxed)) return false;
  // Generated code may lie where an unloaded runtime was.
  const auto is_in_runtime = [&](const StackFrame& frame) {
    return frame.module != 0 && known.module.contains(frame.address);
  };
  if (std::ranges::any_of(native, is_in_runtime)) return true;
  return !reached_root && thread.own.is_pthread &&
         LocalAddressSpace(nullptr).identity_at(known.module.start) == known.identity;
}

}  // namespace

bool MixedStack::is_needed() { return !known_runtimes().empty() && connection.invitation().runtimes != 0; }

MixedStack* MixedStack::of(ThreadState& thread, bool in_handler) {
  MixedStack*& stack = thread.mixed_stacks[in_handler ? 1 : 0];
  if (stack != nullptr) return stack;
  char* memory = map_own(sizeof(MixedStack), MAP_NORESERVE | MAP_STACK);
  return stack = memory == nullptr ? nullptr : new (memory) MixedStack;
}

std::optional<bool> MixedStack::leave_generated_code(cpu::FrameState& frame, bool interrupted) {
  for (const KnownRuntime& known : known_runtimes()) {
    runtimes::Runtime* runtime =
        known.is_loaded.load(std::memory_order_relaxed) ? known.recognition.runtime : nullptr;
    if (runtime == nullptr || !runtime->has_code_at(frame.ip, *memory_)) continue;
    runtimes::Position position{frame, interrupted};
    const bool has_left = runtime->leave_code(position, *memory_, [&](const StackFrame& shown) {
      (*this)(shown);
      return !has_overflowed();
    });
    frame = position.frame;
    return has_left;
  }
  return std::nullopt;
}

// Once the table is full, a new function's text goes into each stack that has it.
std::optional<uint32_t> MixedStack::add(const runtimes::Function& function) {
  const std::string_view row = buffer::FunctionRow::pack(language_, function, row_);
  std::atomic<uint32_t>& recent = recent_rows[hash_of_text(row) % std::size(recent_rows)];
  if (const uint32_t id = recent.load(std::memory_order_acquire); table_->find(id) == row) return id;
  const std::optional<uint32_t> id = table_->add(row);
  if (!id) return encoder_->put_function(row);
  recent.store(*id, std::memory_order_release);
  return id;
}

// Reading a name costs some system calls, so it is done at a thread's first few stacks and then now and
// again. The main thread keeps the name of the process.
bool MixedStack::is_name_due(pid_t tid) {
  if (tid <= 0 || tid == connection.pid) return false;
  const uint64_t recording = connection.invitation().name;
  if (naming_.tid != tid || naming_.recording != recording) naming_ = {tid, recording};
  ++naming_.walks;
  return std::has_single_bit(naming_.walks) || naming_.walks % kWalksBetweenNames == 0;
}

void MixedStack::announce_name(std::string_view name) {
  const uint64_t hash = hash_of_text(name);
  if (hash != naming_.announced && post({.kind = buffer::EventKind::kThreadName,
                                         .tid = static_cast<uint32_t>(naming_.tid),
                                         .value = 1,
                                         .text = name})) {
    naming_.announced = hash;
  }
}

// A stack gets the frames of one runtime, the first that has any.
runtimes::Walk MixedStack::walk_runtimes(ThreadState& thread, bool reached_root) {
  const std::span<const StackFrame> native(native_, native_count_);
  if (native.empty()) return {};
  const buffer::Channel& channel = connection.channel();
  table_ = &channel.tables().functions;
  for (const KnownRuntime& known : known_runtimes()) {
    if (!may_be_on_stack(known, thread, native, reached_root)) continue;
    const auto [runtime, version, language] = known.recognition;
    if (runtime == nullptr) {
      channel.header().unknown_runtime.store(uint32_t{language} << 16 | version, std::memory_order_relaxed);
      continue;
    }
    language_ = language;
    const runtimes::Thread walked{pthread_self(),         0, native, reached_root, thread.own.runtime_hint,
                                  is_name_due(thread.tid)};
    const runtimes::Walk walk = runtime->walk(walked, *memory_, *this, room_);
    if (!walk.thread_name.empty()) announce_name(walk.thread_name);
    if (!walk.frames.empty() || walk.is_lost) return walk;
  }
  return {};
}

std::span<const ProfileEntry> MixedStack::finish(ThreadState& thread, bool reached_root,
                                                 buffer::StackEncoder& encoder) {
  encoder_ = &encoder;
  const runtimes::Walk walk = walk_runtimes(thread, reached_root);
  if (walk.is_lost) encoder.put_loss_of_runtime_frames();
  auto frame = walk.frames.begin();
  uintptr_t anchor = 0;
  const auto put_frames_of = [&](size_t native, uintptr_t sp) {
    for (; frame != walk.frames.end() && frame->native == native;) {
      if (native == native_count_ && std::exchange(anchor, frame->sp) != frame->sp)
        encoder.put_anchor(anchor);
      encoder.put(ProfileEntry::script_frame(frame->function, frame->line), sp);
      if (++frame == walk.frames.end() && walk.is_cut) encoder.put({Tag::kGap, Gap::kFramesCut}, sp);
    }
  };
  for (size_t index = 0; index < native_count_; ++index) {
    put_frames_of(index, native_[index].sp);
    encoder(native_[index]);
  }
  if (frame == walk.frames.end()) return encoder.finish(reached_root);
  encoder.put({Tag::kGap, Gap::kUnwindingFailed}, 0);
  put_frames_of(native_count_, 0);
  return encoder.finish(true);
}

}  // namespace gyre::agent
