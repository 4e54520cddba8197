#pragma once

#include "profiler/buffer/marker_store.h"
#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

// The ring of entries and the marker store beside it. The records are:
//
//   sample     kThread kSample kTime kCpuTime [kResponsiveness] [kFrameNumber] [kLock...] stack... kSeal
//   wake       kThread kLock kTime stack... kSeal
//   marker     kThread kMarker kTime stack... kSeal
//   heartbeat  kThread kTime kResponsiveness kSeal
//   question   kThread kHandOver... kSeal
class ProfileBuffer {
 public:
  ProfileBuffer() = default;
  ProfileBuffer(RecordRing ring, MarkerStore markers) : ring_(ring), markers_(markers) {}

  const RecordRing& ring() const { return ring_; }

  [[gnu::always_inline]] void add_marker(uint32_t tid, int64_t time, const Marker& marker,
                                         std::span<const ProfileEntry> stack = {}) const {
    // A span's beginning is not counted as a marker. If it is lost, the record at the span's end still has
    // the whole span.
    const RecordKind kind = marker.kind == MarkerKind::kSpanBegin ? RecordKind::kOther : RecordKind::kMarker;
    RecordRing::Writer writer = ring_.reserve(tid, kind, 2 + stack.size());
    writer.put({Tag::kMarker, markers_.add(marker, ring_.generation_of(writer.position()))});
    writer.put({Tag::kTime, time});
    for (const ProfileEntry entry : stack) writer.put(entry);
    writer.publish();
  }

  // `head` is the ring's position as the reader last saw it. Reading it again for each marker would take its
  // cache line away from the writers.
  MarkerStore::Status find_marker(ProfileEntry entry, uint64_t head, MarkerStore::Scratch& scratch,
                                  Marker& marker) const {
    return markers_.find(entry.payload(), ring_.generation_of(head), scratch, marker);
  }

  // Expires every marker written so far.
  void reset() const { markers_.reset(); }

 private:
  RecordRing ring_;
  MarkerStore markers_;
};

}  // namespace gyre::buffer
