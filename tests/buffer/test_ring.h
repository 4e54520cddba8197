#pragma once

#include <sys/mman.h>

#include "profiler/buffer/record_reader.h"

namespace gyre::buffer {

// A ring in memory that a forked child shares, and records whose every word can be checked.
class TestRing {
 public:
  explicit TestRing(size_t words)
      : size_(sizeof(RingHead) + words * 8),
        memory_(static_cast<char*>(
            mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))),
        ring_(*reinterpret_cast<RingHead*>(memory_),
              {reinterpret_cast<std::atomic<uint64_t>*>(memory_ + sizeof(RingHead)), words}) {}
  TestRing(const TestRing&) = delete;
  TestRing& operator=(const TestRing&) = delete;
  ~TestRing() { munmap(memory_, size_); }

  const RecordRing& ring() const { return ring_; }

  // Some words look like a record's first or last, as a marker's raw bytes may.
  static uint64_t word(uint32_t tid, uint64_t number, size_t index) {
    if (index == 0) return number;
    const uint64_t noise = (number * 1000003 + tid) * 0x9e3779b97f4a7c15 + index * 0x632be59bd9b4e019;
    if (noise % 7 == 0)
      return RecordHeader{tid, static_cast<uint16_t>(3 + index % 4), RecordKind::kSample}.entry().word();
    return noise % 7 == 1 ? ProfileEntry(Tag::kSeal, noise).word() : noise;
  }

  // Writes a record, and calls `midway` when half of it is there.
  template <class Midway>
  void write(uint32_t tid, uint64_t number, size_t length, Midway midway) const {
    RecordRing::Writer writer = ring_.reserve(tid, RecordKind::kSample, length);
    for (size_t i = 0; i < length; ++i) {
      if (i == length / 2) midway();
      writer.put(word(tid, number, i));
    }
    writer.publish();
  }

  void write(uint32_t tid, uint64_t number, size_t length) const {
    write(tid, number, length, [] {});
  }

  static uint64_t number_of(const Record& record) { return record.body[0].word(); }

  static bool is_whole(const Record& record) {
    for (size_t i = 0; i < record.body.size(); ++i) {
      if (record.body[i].word() != word(record.tid, number_of(record), i)) return false;
    }
    return !record.body.empty();
  }

 private:
  size_t size_;
  char* memory_;
  RecordRing ring_;
};

}  // namespace gyre::buffer
