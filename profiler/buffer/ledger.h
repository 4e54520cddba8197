#pragma once

#include <cstddef>
#include <string_view>

#include "profiler/buffer/record_reader.h"

namespace gyre::buffer {

enum class EventKind : uint8_t {
  // Of a child, or in the first case of this process too. `tid` is the pid. The collector can do without
  // these.
  kNextArguments,  // as kArguments, of the program that is being executed; size: a time before it began
  kChildReaped,    // value: its CPU time and that of the children that it reaped; size: its wait status

  kThreadStart,  // value: the address of its LabelStack; text: its name
  kThreadName,   // value: 1 if it is a language runtime's name for it, and not the kernel's
  kThreadEnd,    // value: its CPU time
  // value: the process's CPU time so far; size: that of the children that it has reaped.
  kProgramStart,  // tid: 1 if it is the child of a fork
  kArguments,     // text: a piece of the command line, with a null after each word; value: where it goes
  kTitle,         // text: what the memory of the arguments holds by now
  kProgramEnd,    // value and size as in kProgramStart; tid: the exit code, or kNoExitCode at an exec
  kJitAdd,        // value: the address; size; text: the name, a null, and the tier
  kJitRetire,
  kAllowPerf,  // the thread may be given a perf clock; value: the signal that it is to send
  // The process whose pid is in `tid`, this one or a child, executes a new program. A child whose pid is
  // unknown is given as minus this process's pid. value: 1, or 0 if the exec has failed; size: a time before
  // the program began.
  kExec,
  kSignal,  // the number of the start or stop signal that was received
  kStart,
  kReset,
  // The rest are requests. The collector answers them in ChannelHeader::replies, under the ticket in `value`.
  kStop,
  kDump,      // text: the path
  kExit,      // the first process is about to end: write the file
  kLeave,     // it is about to execute a program without gyre: write the file, but go on recording
  kDropPerf,  // close this thread's perf clock, and open none until the next kAllowPerf
};

constexpr uint32_t kNoExitCode = 256;
// A longer command line is cut.
constexpr size_t kLongestCommand = 32 << 10;
// A command line comes in pieces of this size, and then a shorter one.
constexpr size_t kCommandPiece = 512;

struct Event {
  EventKind kind;
  uint32_t tid = 0;
  int64_t time = 0;
  uint64_t value = 0;
  uint64_t size = 0;
  std::string_view text = "";
};

// Rare events that the main ring must not overwrite: the starts, names and ends of threads, generated code,
// and requests. The ledger is a ring too, but when it is full it refuses new events and keeps the old.
class Ledger {
 public:
  static constexpr size_t kMaxText = 4096;

  Ledger() = default;
  Ledger(RecordRing ring, std::atomic<uint64_t>& consumed) : ring_(ring), consumed_(&consumed) {}

  const RecordRing& ring() const { return ring_; }

  bool post(const Event& event) const {
    // Several writers can pass this check at once, so part of the ring is kept free. Control events have a
    // higher limit, so that they get through when the others have filled the ledger, and the details of
    // children a lower one.
    const int eighths = event.kind >= EventKind::kSignal ? 7 : event.kind >= EventKind::kThreadStart ? 6 : 2;
    const uint64_t limit = ring_.capacity() / 8 * eighths;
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
