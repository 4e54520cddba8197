#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes {

// An interpreter is entered anew each time that native code calls its language. Each frame comes with the
// number of its entry in `native`, counted from the innermost, and leaves with the index of the native frame
// that `is_entry` picks for it. They are paired from the root, since only the innermost entry can be half
// made.
template <class IsEntry>
void place_frames(std::span<Frame> frames, const Thread& thread, IsEntry is_entry) {
  const size_t count = thread.native.size();
  size_t place = count;
  const auto next_place = [&] {
    for (size_t index = place; index-- > 0;) {
      if (is_entry(index)) return index;
    }
    return place;
  };
  // Where the native walk has failed, the outer entries are beyond it.
  size_t seen = 0;
  for (size_t index = 0; !thread.reached_root && index < count; ++index) seen += is_entry(index) ? 1 : 0;
  uint32_t entry = UINT32_MAX;
  for (size_t index = frames.size(); index-- > 0;) {
    Frame& frame = frames[index];
    if (frame.native != entry && (thread.reached_root || frame.native < seen)) place = next_place();
    entry = frame.native;
    frame.native = place;
    frame.sp = place < count ? thread.native[place].sp : 0;
  }
}

// The outermost frame of each run of native frames in `module`, but for the thread's root.
inline bool begins_run(const Thread& thread, Range module, size_t index) {
  const auto is_inside = [&](size_t at) {
    return at + (thread.reached_root ? 1 : 0) < thread.native.size() &&
           module.contains(thread.native[at].address);
  };
  return is_inside(index) && !is_inside(index + 1);
}

}  // namespace gyre::runtimes
