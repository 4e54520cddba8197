#include "profiler/agent/allocations/early_calls.h"

#include <unistd.h>

#include <charconv>

#include "platform/cpu/unwind_rule.h"
#include "platform/signal_safe/clock.h"
#include "profiler/agent/allocations/call_stack.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/sampling/stack_capture.h"

namespace gyre::agent::allocations {
namespace {

using buffer::Invitation;
using buffer::ProfileEntry;
using buffer::Tag;

constexpr uint64_t kFreed = UINT64_MAX;  // the size that marks a call as a free
constexpr size_t kMaxFrames = 256;

// The layout of one call in the log. The frames of its stack follow these words.
enum Field : uint8_t { kAddress, kSize, kDistanceAndFrames, kFixedWords };

// The log needs no lock. The process has only one thread so far, since creating a second starts gyre.
constinit buffer::GrowingArray<uint64_t, size_t{1} << 26> words;
size_t words_used = 0;
bool is_full = false;
// The logged allocations that are still live, and are counted in `address_filter`. It is not used when every
// call is logged.
constinit HashIndex calls_by_address;

size_t frames_of(size_t call) { return words[call + kDistanceAndFrames] & UINT16_MAX; }
uint64_t distance_of(size_t call) { return words[call + kDistanceAndFrames] >> 16; }
bool notes_every_call() { return environ != nullptr && early_distance() == buffer::kEveryBlock; }

bool note(uintptr_t address, uint64_t size, uint64_t distance, Tracker::Stack stack) {
  const size_t end = words_used + kFixedWords + stack.size();
  is_full = is_full || !words.reach(words_used) || !words.reach(end);
  if (is_full) return false;
  size_t next = std::exchange(words_used, end);
  for (const uint64_t word : {address, size, distance << 16 | stack.size()}) words[next++] = word;
  for (const ProfileEntry entry : stack) words[next++] = entry.word();
  return true;
}

// Returns whether the address was that of a live, logged block.
bool drop_from_filter(uintptr_t address) {
  HashIndex::Slot* slot =
      calls_by_address.find(address, [&](uint32_t call) { return words[call + kAddress] == address; });
  if (slot == nullptr) return false;
  slot->store(0);
  count_in_filter(address, -1);
  return true;
}

// Adds module ids to a logged stack. The ids come from the channel, which did not exist when the stack was
// captured.
Tracker::Stack place_frames(size_t call) {
  static ProfileEntry stack[kMaxFrames];
  for (size_t i = 0; i < frames_of(call); ++i) {
    const ProfileEntry entry(words[call + kFixedWords + i]);
    stack[i] = entry.tag() == Tag::kLooseLocation ? location_of_call(entry.payload()) : entry;
  }
  return {stack, frames_of(call)};
}

void replay(size_t call, Tracker& tracker, buffer::ByteSampler& sampler) {
  const uint64_t size = words[call + kSize];
  if (size == kFreed) {
    if (const auto row = tracker.take(words[call + kAddress])) tracker.retire(*row, nullptr);
  } else if (distance_of(call) != tracker.distance() && distance_of(call) != buffer::kEveryBlock) {
    tracker.header().ran_out_of_room = true;  // a constructor has changed GYRE_ALLOC meanwhile
  } else if (distance_of(call) == tracker.distance() || sampler.picks(size, tracker.distance())) {
    tracker.add(words[call + kAddress], size, place_frames(call), connection.pid);
  }
}

// Parses the common forms of GYRE_ALLOC, and gives kEveryBlock for any other. The collector does the real
// parsing.
uint64_t distance_in(std::string_view setting) {
  if (setting.empty() || setting == "off") return 0;
  if (setting == "on") return buffer::kUsualDistance;
  uint32_t number = 0;
  setting.remove_prefix(std::from_chars(setting.begin(), setting.end(), number).ptr - setting.begin());
  const uint64_t unit = setting.empty()                    ? 1
                        : setting == "K" || setting == "k" ? 1 << 10
                        : setting == "M"                   ? 1 << 20
                                                           : 0;
  return std::clamp<uint64_t>(number * unit, buffer::kEveryBlock, UINT32_MAX);
}

uint64_t distance_in_environment() {
  if (char* const* entry = find_variable(environ, Invitation::kVariable)) {
    Invitation invitation;
    const bool is_invited = buffer::from_environment(*entry + Invitation::kVariable.size() + 1, invitation);
    return is_invited ? invitation.allocation_distance : 0;
  }
  constexpr std::string_view kName = "GYRE_ALLOC";
  char* const* entry = find_variable(environ, kName);
  return entry == nullptr ? 0 : distance_in(*entry + kName.size() + 1);
}

}  // namespace

uint64_t early_distance() {
  if (environ == nullptr) return buffer::kEveryBlock;  // libc is not initialised yet
  static std::optional<uint64_t> distance;
  if (!distance) distance = distance_in_environment();
  return *distance;
}

void note_early_allocation(uintptr_t address, uint64_t size, uint64_t distance, const void* frame) {
  std::optional<CallStack> stack;
  if (environ != nullptr) stack.emplace(frame);  // unwinding needs libc to be initialised
  const size_t call = words_used;
  const Tracker::Stack frames = stack ? stack->capture() : Tracker::Stack();
  if (!note(address, size, distance, frames.first(std::min(frames.size(), kMaxFrames))) || notes_every_call())
    return;
  if (calls_by_address.insert(address, call)) return count_in_filter(address, 1);
  is_full = true;
}

void note_early_free(uintptr_t address) {
  if (drop_from_filter(address) || notes_every_call()) note(address, kFreed, 0, {});
}

void replay_early_calls(Tracker* tracker) {
  if (words_used == 0 && !is_full) return;
  forget_unwind_rules();  // the rules that were cached before the channel existed have no module ids
  // A full log may lack frees, so its blocks would look like leaks. It is dropped, and the loss is reported.
  if (tracker != nullptr && is_full) tracker->header().ran_out_of_room = true;
  buffer::ByteSampler sampler(clock::now());
  for (size_t call = 0; call < words_used; call += kFixedWords + frames_of(call)) {
    drop_from_filter(words[call + kAddress]);
    if (tracker != nullptr && !is_full) replay(call, *tracker, sampler);
  }
  words_used = 0;
  is_full = false;
  words.for_each_mapping(
      [](char* start, size_t size) { sys::call(SYS_madvise, start, size, MADV_DONTNEED); });
}

}  // namespace gyre::agent::allocations
