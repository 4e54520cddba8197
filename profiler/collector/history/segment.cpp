#include "profiler/collector/history/segment.h"

namespace gyre::collector {

uint32_t Segment::intern(const std::string& text) {
  const uint32_t count = strings.size();
  const uint32_t index = strings.intern(text);
  if (index == count) owned_bytes_ += 2 * text.size();
  return index;
}

Track& Segment::track(const std::shared_ptr<ThreadInfo>& thread) {
  const auto [place, is_new] = tracks.try_emplace(thread->serial);
  if (is_new) {
    place->second.thread = thread;
    owned_bytes_ += sizeof(Track) + sizeof(ThreadInfo) + sizeof(ProcessInfo) + 64;
  }
  return place->second;
}

void Segment::freeze(int64_t now) {
  end = now;
  strings.freeze();
  modules.freeze();
  frames.freeze();
  stacks.freeze();
  const auto shrink = [&](auto& list) {
    owned_bytes_ -= (list.capacity() - list.size()) * sizeof list[0];
    list.shrink_to_fit();
  };
  shrink(fields);
  for (auto& [serial, track] : tracks) {
    shrink(track.spans);
    shrink(track.markers);
  }
}

}  // namespace gyre::collector
