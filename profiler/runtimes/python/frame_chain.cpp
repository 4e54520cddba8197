#include "profiler/runtimes/python/frame_chain.h"

#include <algorithm>
#include <utility>

namespace gyre::runtimes::python {
namespace {

constexpr size_t kMostSteps = 1 << 17;
constexpr size_t kSmallestChunk = 16 << 10;
// The loop links its cframe to the thread before it has filled it in, within this many bytes of its start.
constexpr uintptr_t kLongestPrologue = 1024;
// Marks Frame::native until the frame is placed.
constexpr uint32_t kSuspended = UINT32_MAX;

}  // namespace

bool FrameChain::follow(const ThreadRecord& record) {
  steps_ = count_ = placed_ = next_native_ = doubtful_ = 0;
  is_cut_ = false;
  if (uintptr_t head = record.head; layout_.has_frame_objects())
    return take_frames(head, 0) && place_one_to_one();
  // The interpreter takes a chunk off the thread before it unmaps it.
  const bool is_in_use = record.chunk != 0 && record.top - record.chunk <= kSmallestChunk;
  chunk_ = is_in_use ? Range{record.chunk, record.chunk + kSmallestChunk - Layout::kMaxOffset} : Range{};
  allocated_ = is_in_use ? Range{record.chunk, record.top} : Range{};
  doubtful_ = 1;
  if (!layout_.has_cframes()) return follow_entry_frames(record.head);
  if (thread_.native.empty() || thread_.native[0].address - places_.loop.start >= kLongestPrologue)
    return follow_cframes(record.head);
  doubtful_ = SIZE_MAX;
  if (follow_cframes(record.head)) return true;
  // The call has not begun to run a frame, so the time is its caller's.
  steps_ = count_ = placed_ = next_native_ = 0;
  is_cut_ = false;
  uintptr_t outer = 0;
  return memory_.read(record.head + layout_.cframe.previous, outer) && follow_cframes(outer);
}

const char* FrameChain::view_outside_chunk(uintptr_t address, size_t size, bool is_first) {
  if (!layout_.has_frame_objects()) return memory_.view(address, size);
  // A frame object is complete before it is linked, and holds its caller. So after the first, a page that has
  // had a frame before needs no system call.
  const uintptr_t page = cpu::page_start(address);
  std::atomic<uintptr_t>& known = pages_[page / cpu::page_size() % std::size(pages_)];
  if (!is_first && page != 0 && known.load(std::memory_order_relaxed) == page)
    return memory_.view_held(address, size);
  const char* frame = memory_.view(address, size);
  if (frame != nullptr) known.store(page, std::memory_order_relaxed);
  return frame;
}

// Before 3.11, throw() links the frames of the generators that it passes through, and does not run them.
bool FrameChain::is_suspended(const char* frame) const {
  const uint32_t at = layout_.frame.stack;
  return layout_.minor == 9 ? field(frame, at) != 0 : field<int32_t>(frame, at) >= 0;
}

// Takes in the frames from `address` up to `end`, and moves `address` on. If `entry` is given, it stops after
// an entry frame, and leaves that frame's address there. This is the walk's hot loop, so it works on copies.
bool FrameChain::take_frames(uintptr_t& address, uintptr_t end, uintptr_t* entry) {
  const auto at = layout_.frame;
  const bool is_object = layout_.has_frame_objects();
  const uint32_t first_entry_owner = layout_.first_entry_owner != 0 ? layout_.first_entry_owner : UINT32_MAX;
  const size_t size = std::max(at.owner | 7, at.instruction + 7) + 1;
  const Range chunk = chunk_;
  size_t count = count_;
  size_t steps = steps_;
  uintptr_t next = address;
  // A chain that is half written may run in a circle, and then comes back to a frame that has been marked.
  for (uintptr_t marked = end; next != end;) {
    if (next % sizeof(uintptr_t) != 0 || next == marked || ++steps > kMostSteps) return false;
    if ((steps & (steps - 1)) == 0) marked = next;
    const char* frame =
        chunk.contains(next) ? memory_.view_held(next, size) : view_outside_chunk(next, size, count == 0);
    if (frame == nullptr) return false;
    const uintptr_t current = std::exchange(next, field(frame, at.previous));
    if (field<uint8_t>(frame, at.owner) >= first_entry_owner) {
      if (entry == nullptr) continue;
      *entry = current;
      break;
    }
    outermost_ = current;
    // The first frame's link to its caller may not have been written yet.
    if (count == 1 && doubtful_ == 1 && !allocated_.contains(current)) doubtful_ = 2;
    if (count == Workspace::kMaxFrames) {
      is_cut_ = true;
      continue;
    }
    Frame& taken = room_.frames[count++];
    taken.scratch[0] = without_tags(field(frame, at.code));
    taken.scratch[1] = is_object ? field<uint32_t>(frame, at.instruction) : field(frame, at.instruction);
    taken.line = at.copy_index != 0 ? field<uint32_t>(frame, at.copy_index) : 0;
    taken.native = is_object && is_suspended(frame) ? kSuspended : 0;
  }
  address = next;
  count_ = count;
  steps_ = steps;
  return true;
}

// The frames of a cframe run from its current frame up to that of the cframe before it. The last cframe is in
// the thread's state, and stands for no native call.
bool FrameChain::follow_cframes(uintptr_t cframe) {
  const auto read = [&](uintptr_t address, uintptr_t& frame, uintptr_t& previous) {
    const char* fields = memory_.view(address, layout_.cframe.previous + sizeof previous);
    if (fields == nullptr) return false;
    frame = field(fields, layout_.cframe.frame);
    previous = field(fields, layout_.cframe.previous);
    return ++steps_ <= kMostSteps;
  };
  uintptr_t frame = 0;
  uintptr_t outer = 0;
  if (!read(cframe, frame, outer)) return false;
  for (uintptr_t marked = 0, count = 1; outer != 0; ++count) {
    uintptr_t end = 0;
    uintptr_t next_outer = 0;
    if (outer == marked || !read(outer, end, next_outer)) return false;
    if ((count & (count - 1)) == 0) marked = outer;  // as in `take_frames`
    if (!take_frames(frame, end) || !place_group(cframe)) return false;
    cframe = outer;
    outer = next_outer;
  }
  return true;
}

bool FrameChain::follow_entry_frames(uintptr_t address) {
  while (address != 0) {
    uintptr_t entry = 0;
    if (!take_frames(address, 0, &entry) || (entry != 0 && !place_group(entry))) return false;
  }
  return placed_ == count_;
}

// Gives the frames that have no place yet to the native frame whose part of the stack holds `anchor`.
bool FrameChain::place_group(uintptr_t anchor) {
  if (placed_ == count_) return true;
  const std::span<const StackFrame> native = thread_.native;
  size_t index = next_native_;
  while (index + 1 < native.size() &&
         !Range{native[index].sp, std::max(native[index].sp, native[index + 1].sp)}.contains(anchor))
    ++index;
  if (index + 1 >= native.size()) {
    if (thread_.reached_root) return false;
    index = native.size();
  } else if (!places_.module.contains(native[index].address)) {
    return false;
  }
  next_native_ = index;
  for (Frame& frame : frames().subspan(std::exchange(placed_, count_))) {
    frame.native = index;
    frame.sp = anchor;
  }
  return true;
}

// Before 3.11 a frame says nothing of the native stack, but each has a native call of the loop to itself. A
// call that is in one of the loop's parts outside its symbol is known by the size of its native frame.
bool FrameChain::place_one_to_one() {
  if (count_ == 0) return true;
  const std::span<const StackFrame> native = thread_.native;
  const auto size_of = [&](size_t index) {
    return index + 1 < native.size() ? native[index + 1].sp - native[index].sp : 0;
  };
  uintptr_t loop_size = 0;
  const auto is_loop = [&](size_t index) {
    return places_.loop.contains(native[index].address) ||
           (loop_size != 0 && size_of(index) == loop_size && places_.module.contains(native[index].address));
  };
  const auto count_calls = [&] {
    size_t calls = 0;
    for (size_t index = 0; index < native.size(); ++index) calls += is_loop(index) ? 1 : 0;
    return calls;
  };
  size_t calls = count_calls();
  if (calls < count_ && thread_.reached_root) {
    for (size_t index = native.size(); index-- > 1 && loop_size == 0;)
      loop_size = is_loop(index) ? size_of(index) : 0;
    calls = count_calls();
  }
  // A frame also looks suspended while it begins, and while a tracer runs. It has a call of its own then.
  // In 3.9 the chain ends at such a generator, since throw() does not link that to its own caller.
  is_cut_ |= layout_.minor == 9 && count_ > 1 && frames().back().native == kSuspended;
  const bool shares_calls = calls < count_ || is_cut_;
  const size_t running =
      count_ - (shares_calls ? std::ranges::count(frames(), kSuspended, &Frame::native) : 0);
  if (calls < running && thread_.reached_root) return false;
  // The innermost call has no frame while it begins and ends.
  bool skips = calls == running + 1 && thread_.reached_root && !is_cut_;
  size_t index = 0;
  for (Frame& frame : frames()) {
    while (index < native.size() && (!is_loop(index) || std::exchange(skips, false))) ++index;
    const bool has_own_call = !shares_calls || frame.native != kSuspended;
    frame.native = index;
    frame.sp = index < native.size() ? native[index].sp : 0;
    if (has_own_call && index < native.size()) ++index;
  }
  return true;
}

}  // namespace gyre::runtimes::python
