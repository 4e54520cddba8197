#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

struct Record {
  uint64_t position;
  uint32_t tid;
  RecordKind kind;
  std::span<const ProfileEntry> body;  // valid until the next record
};

// The single reader of a RecordRing. It yields each complete record once, and each thread's records in order.
//
// It never waits for a writer. A range of words that holds no complete record yet is a "hole". The reader
// skips it, and tries it again on later drains, until the ring has overwritten it.
class RecordReader {
 public:
  explicit RecordReader(RecordRing ring) : ring_(ring) {}

  template <class Visit>
  void drain(Visit&& visit) {
    std::array<uint64_t, kRecordKinds> begun{};
    for (size_t kind = 0; kind < kRecordKinds; ++kind)
      begun[kind] = ring_.records_begun(static_cast<RecordKind>(kind));
    // The head is read before the holes are retried. If a thread has a record below this head, its earlier
    // records are complete by now, so they are read first.
    const uint64_t head = ring_.position();
    if (head < position_) position_ = head;  // the process has corrupted the head
    const uint64_t oldest = head - std::min(head, ring_.capacity());

    const std::array<Range, kMaxHoles> holes = holes_;
    const size_t hole_count = std::exchange(hole_count_, 0);
    for (const Range& hole : std::span(holes.data(), hole_count)) scan(hole, oldest, visit);
    scan({std::exchange(position_, head), head}, oldest, visit);
    count_losses(begun);
  }

  // Counts the unfinished records as lost. Call it when no writer is left.
  void give_up_on_holes() {
    hole_count_ = 0;
    drain([](const Record&) {});
  }

  // Whether a drain could find anything. It reads none of the ring's words.
  bool is_behind() const { return hole_count_ > 0 || ring_.position() != position_; }
  // `ring` is the same ring, mapped at another address.
  void follow(RecordRing ring) { ring_ = ring; }

  uint64_t position() const { return position_; }
  uint64_t lost(RecordKind kind) const { return lost_[static_cast<size_t>(kind)]; }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
  };
  static constexpr size_t kMaxHoles = 64;
  static constexpr uint64_t kWordsBetweenLooks = 64;
  static constexpr uint64_t kLargestHole = 4 * RecordHeader::kMaxWords;

  template <class Visit>
  void scan(Range range, uint64_t oldest, Visit& visit) {
    ProfileEntry body[RecordRing::kMaxBody];
    uint64_t unread = std::max(range.start, oldest);
    for (uint64_t next = unread; next < range.end;) {
      RecordHeader header{};
      if (!ring_.read(next, header, body) || header.words > range.end - next) {
        const uint64_t failed = std::exchange(next, step_past(next));
        // After a long skip, the skipped range is not kept as a hole. It may hold complete records, and
        // reading them later would break their order.
        if (next > failed + 1) unread = next;
        continue;
      }
      keep_hole({unread, next}, oldest);
      ++read_[static_cast<size_t>(header.kind)];
      visit(Record{next, header.tid, header.kind, {body, header.words - RecordRing::kOverhead}});
      unread = next += header.words;
    }
    keep_hole({unread, range.end}, oldest);
  }

  // Where to look next after a position that holds no record. If the writers have lapped the reader, it skips
  // well ahead. Otherwise it would chase them word by word, and slow them down by sharing their cache lines.
  uint64_t step_past(uint64_t position) const {
    if (position % kWordsBetweenLooks != 0) return position + 1;
    const uint64_t head = ring_.position();
    if (head <= position + ring_.capacity()) return position + 1;
    return std::max(position + 1, std::min(position_, head - ring_.capacity() * 7 / 8));
  }

  void keep_hole(Range hole, uint64_t oldest) {
    const bool tail_of_lapped_record = hole.start == oldest && oldest > 0;
    if (hole.start >= hole.end || hole.end - hole.start > kLargestHole || tail_of_lapped_record) return;
    if (hole_count_ == kMaxHoles)
      std::copy(holes_.begin() + 1, holes_.begin() + hole_count_--, holes_.begin());
    holes_[hole_count_++] = hole;
  }

  // A record that was begun and has not been read is lost, unless the holes have room for it.
  void count_losses(const std::array<uint64_t, kRecordKinds>& begun) {
    constexpr uint64_t kSmallestRecord = RecordRing::kOverhead + 1;
    uint64_t pending = 0;
    for (const Range& hole : std::span(holes_.data(), hole_count_))
      pending += (hole.end - hole.start) / kSmallestRecord;
    for (size_t kind = 0; kind < kRecordKinds; ++kind) {
      if (begun[kind] > read_[kind] + pending)
        lost_[kind] = std::max(lost_[kind], begun[kind] - read_[kind] - pending);
    }
  }

  RecordRing ring_;
  uint64_t position_ = 0;
  std::array<Range, kMaxHoles> holes_{};
  size_t hole_count_ = 0;
  std::array<uint64_t, kRecordKinds> read_{};
  std::array<uint64_t, kRecordKinds> lost_{};
};

}  // namespace gyre::buffer
