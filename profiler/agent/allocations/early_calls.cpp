#include "profiler/agent/allocations/early_calls.h"

#include <unistd.h>

#include "platform/signal_safe/clock.h"
#include "platform/x86_64/unwind_rule.h"
#include "profiler/agent/allocations/call_stack.h"
#include "profiler/agent/connection.h"
#include "profiler/agent/environment.h"
#include "profiler/agent/stack_capture.h"

namespace gyre::agent::allocations {
namespace {

using buffer::Invitation;
using buffer::ProfileEntry;
using buffer::Tag;

constexpr uint64_t kFreed = UINT64_MAX;  // as a size
constexpr size_t kMaxFrames = 256;
constexpr size_t kFixedWords = 3;

// For each call: the address, the size, the number of frames, and the frames. There is one thread yet, since
// making another starts gyre.
constinit buffer::GrowingArray<uint64_t, size_t{1} << 26> words;
size_t words_used = 0;
bool is_full = false;

void note(uintptr_t address, uint64_t size, Tracker::Stack stack) {
  const size_t end = words_used + kFixedWords + stack.size();
  is_full = is_full || !words.reach(words_used) || !words.reach(end);
  if (is_full) return;
  size_t next = std::exchange(words_used, end);
  for (const uint64_t word : {address, size, stack.size()}) words[next++] = word;
  for (const ProfileEntry entry : stack) words[next++] = entry.word();
}

// Modules get their ids from the channel, so the frames were noted as bare addresses.
Tracker::Stack place_frames(size_t first, size_t count) {
  static ProfileEntry stack[kMaxFrames];
  for (size_t i = 0; i < count; ++i) {
    const ProfileEntry entry(words[first + i]);
    stack[i] = entry.tag() == Tag::kLooseLocation ? location_of_call(entry.payload()) : entry;
  }
  return {stack, count};
}

void replay(Tracker& tracker) {
  forget_unloaded_modules();
  buffer::ByteSampler sampler;
  sampler.seed(clock::now(), tracker.distance());
  for (size_t next = 0; next < words_used; next += kFixedWords + words[next + 2]) {
    const uintptr_t address = words[next];
    const uint64_t size = words[next + 1];
    if (size == kFreed) {
      if (const auto row = tracker.take(address)) tracker.retire(*row, nullptr);
    } else if (tracker.distance() == buffer::kEveryBlock || sampler.picks(size, tracker.distance())) {
      tracker.add(address, size, place_frames(next + kFixedWords, words[next + 2]), connection.pid);
    }
  }
}

}  // namespace

bool early_calls_may_matter() {
  if (environ == nullptr) return true;  // libc has not started
  if (char* const* entry = find_variable(environ, Invitation::kVariable)) {
    Invitation invitation;
    return buffer::from_environment(*entry + Invitation::kVariable.size() + 1, invitation) &&
           invitation.allocation_distance != 0;
  }
  char* const* setting = find_variable(environ, "GYRE_ALLOC");
  return setting != nullptr && *setting != std::string_view("GYRE_ALLOC=off");
}

void note_early_allocation(uintptr_t address, uint64_t size, const void* frame) {
  // The unwinder is set up with libc's help.
  if (environ == nullptr) return note(address, size, {});
  static bool has_tried = false;  // loading may allocate
  if (!std::exchange(has_tried, true)) cpu::load_libunwind();
  const CallStack stack(frame);
  note(address, size, stack.entries().first(std::min(stack.entries().size(), kMaxFrames)));
}

void note_early_free(uintptr_t address) { note(address, kFreed, {}); }

void replay_early_calls(Tracker* tracker) {
  // With frees missing, blocks would pass for leaks.
  if (tracker != nullptr && is_full) tracker->header().ran_out_of_room = true;
  if (tracker != nullptr && !is_full && words_used > 0) replay(*tracker);
  if (std::exchange(words_used, 0) > 0)
    words.for_each_mapping(
        [](char* start, size_t size) { sys::call(SYS_madvise, start, size, MADV_DONTNEED); });
}

}  // namespace gyre::agent::allocations
