#include "profiler/runtimes/python/frame_chain.h"

#include <algorithm>

namespace gyre::runtimes::python {
namespace {

constexpr size_t kMostSteps = 1 << 17;
constexpr size_t kSmallestChunk = 16 << 10;
// From 3.14 on, the low bits of a frame's reference to its code are tags.
constexpr uintptr_t kTagBits = 3;
// The loop links its cframe to the thread before it has filled it in, within this many bytes of its start.
constexpr uintptr_t kLongestPrologue = 1024;

}  // namespace

bool FrameChain::follow(const ThreadRecord& record) {
  steps_ = count_ = placed_ = next_native_ = doubtful_ = 0;
  is_cut_ = false;
  if (layout_.has_frame_objects()) return follow_frame_objects(record.head);
  // The interpreter takes a chunk off the thread before it unmaps it.
  const bool is_in_use = record.chunk != 0 && record.top - record.chunk <= kSmallestChunk;
  chunk_ = is_in_use ? Range{record.chunk, record.chunk + kSmallestChunk - Layout::kMaxOffset} : Range{};
  allocated_ = is_in_use ? Range{record.chunk, record.top} : Range{};
  doubtful_ = 1;
  if (!layout_.has_cframes()) return follow_entry_frames(record.head);
  if (!thread_.native.empty() && thread_.native[0].address - places_.loop.start < kLongestPrologue)
    doubtful_ = SIZE_MAX;
  return follow_cframes(record.head);
}

[[gnu::always_inline]] inline const char* FrameChain::view_frame(uintptr_t address) {
  if (address % sizeof(uintptr_t) != 0) return nullptr;
  if (!layout_.has_frame_objects()) {
    const size_t size = (layout_.frame.owner | 7) + 1;
    return chunk_.contains(address) ? memory_.view_held(address, size) : memory_.view(address, size);
  }
  // A frame object is complete before it is linked, and holds its caller. So after the first, a page that has
  // had a frame before needs no system call.
  const uintptr_t page = cpu::page_start(address);
  std::atomic<uintptr_t>& known = pages_[page / cpu::page_size() % std::size(pages_)];
  const size_t size = layout_.frame.instruction + sizeof(uintptr_t);
  if (steps_ > 1 && page != 0 && known.load(std::memory_order_relaxed) == page)
    return memory_.view_held(address, size);
  const char* frame = memory_.view(address, size);
  if (frame != nullptr) known.store(page, std::memory_order_relaxed);
  return frame;
}

// Takes in the frame at `address`, unless it is an entry frame, and moves `address` on to its caller.
[[gnu::always_inline]] inline bool FrameChain::step(uintptr_t& address, bool& is_entry) {
  const char* frame = ++steps_ <= kMostSteps ? view_frame(address) : nullptr;
  if (frame == nullptr) return false;
  const auto& at = layout_.frame;
  is_entry = layout_.first_entry_owner != 0 && field<uint8_t>(frame, at.owner) >= layout_.first_entry_owner;
  // The first frame's link to its caller may not have been written yet.
  if (count_ == 1 && doubtful_ == 1 && !is_entry && !allocated_.contains(address)) doubtful_ = 2;
  address = field(frame, at.previous);
  if (is_entry) return true;
  is_cut_ = count_ == Workspace::kMaxFrames;
  if (is_cut_) return true;
  Frame& taken = room_.frames[count_++];
  taken.scratch[0] = field(frame, at.code) & ~kTagBits;
  taken.scratch[1] =
      layout_.has_frame_objects() ? field<uint32_t>(frame, at.instruction) : field(frame, at.instruction);
  taken.line = at.copy_index != 0 ? field<uint32_t>(frame, at.copy_index) : 0;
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
  while (outer != 0) {
    uintptr_t end = 0;
    uintptr_t next_outer = 0;
    if (!read(outer, end, next_outer)) return false;
    for (bool is_entry = false; frame != end;) {
      if (!step(frame, is_entry)) return false;
    }
    if (!place_group(cframe)) return false;
    cframe = outer;
    outer = next_outer;
  }
  return true;
}

bool FrameChain::follow_entry_frames(uintptr_t address) {
  while (address != 0) {
    const uintptr_t frame = address;
    bool is_entry = false;
    if (!step(address, is_entry) || (is_entry && !place_group(frame))) return false;
  }
  return placed_ == count_;
}

bool FrameChain::follow_frame_objects(uintptr_t address) {
  for (bool is_entry = false; address != 0;) {
    if (!step(address, is_entry)) return false;
  }
  return place_one_to_one();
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
  for (; placed_ < count_; ++placed_) {
    room_.frames[placed_].native = index;
    room_.frames[placed_].sp = anchor;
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
    if (calls < count_) return false;
  }
  // The innermost call has no frame while it begins and ends.
  bool skips = calls == count_ + 1 && thread_.reached_root;
  size_t index = 0;
  for (Frame& frame : frames()) {
    while (index < native.size() && (!is_loop(index) || std::exchange(skips, false))) ++index;
    frame.native = index;
    frame.sp = index < native.size() ? native[index++].sp : 0;
  }
  return true;
}

}  // namespace gyre::runtimes::python
