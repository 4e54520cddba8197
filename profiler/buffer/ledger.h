#pragma once

#include <cstddef>
#include <string_view>

#include "profiler/buffer/record_reader.h"

namespace gyre::buffer {

enum class EventKind : uint8_t {
  kThreadStart,  // value: the address of its LabelStack; text: its name
  kThreadName,
  kThreadEnd,
  kJitAdd,  // value: the address; size; text: the name, a null, and the tier
  kJitRetire,
  // This process or a child of it, whose pid is in `tid`, runs another program. value: 1, or 0 if that has
  // failed after all; size: a time before the program began. Minus its own pid stands for a child whose pid
  // it does not know.
  kExec,
  kSignal,  // value: the number of the start or stop signal that came
  kStart,
  kReset,
  // These are answered in the channel's replies, under the ticket in `value`.
  kStop,
  kDump,      // text: the path
  kExit,      // the first process is about to end: write the file
  kLeave,     // it is about to run a program without gyre: write the file, and go on
  kDropPerf,  // close this thread's perf clock
};

struct Event {
  EventKind kind;
  uint32_t tid = 0;
  int64_t time = 0;
  uint64_t value = 0;
  uint64_t size = 0;
  std::string_view text = "";
};

// Rare events that must outlive any lap of the main ring: threads, their names, and requests. It is
// a ring too, but when it is full it refuses new events and keeps the old.
class Ledger {
 public:
  static constexpr size_t kMaxText = 4096;

  Ledger() = default;
  Ledger(RecordRing ring, std::atomic<uint64_t>& consumed) : ring_(ring), consumed_(&consumed) {}

  const RecordRing& ring() const { return ring_; }

  bool post(const Event& event) const {
    // Writers race past this check, so part of the ring is kept free. Requests may use more than the rest.
    const uint64_t limit = ring_.capacity() / 8 * (event.kind >= EventKind::kSignal ? 7 : 6);
    const uint64_t consumed = consumed_->load(std::memory_order_acquire);
    if (ring_.position() - consumed > limit || event.text.size() > kMaxText) return false;
    RecordRing::Writer writer =
        ring_.reserve(event.tid, RecordKind::kOther, kFixedWords + RecordRing::words_for(event.text.size()));
    writer.put(event.text.size() << 8 | static_cast<uint64_t>(event.kind));
    writer.put(event.time);
    writer.put(event.value);
    writer.put(event.size);
    writer.put_bytes(event.text);
    writer.publish();
    return true;
  }

  template <class Visit>
  void drain(RecordReader& reader, Visit&& visit) const {
    reader.drain([&](const Record& record) {
      if (record.body.size() < kFixedWords) return;
      const auto text = record.body.subspan(kFixedWords);
      const size_t text_size = std::min({record.body[0].word() >> 8, text.size_bytes(), kMaxText});
      visit(Event{static_cast<EventKind>(record.body[0].word()),
                  record.tid,
                  static_cast<int64_t>(record.body[1].word()),
                  record.body[2].word(),
                  record.body[3].word(),
                  {reinterpret_cast<const char*>(text.data()), text_size}});
    });
    consumed_->store(reader.position(), std::memory_order_release);
  }

 private:
  static constexpr size_t kFixedWords = 4;

  RecordRing ring_;
  std::atomic<uint64_t>* consumed_ = nullptr;
};

}  // namespace gyre::buffer
