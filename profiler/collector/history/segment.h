#pragma once

#include <absl/container/node_hash_map.h>
#include <sys/types.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "profiler/buffer/marker_store.h"
#include "profiler/collector/history/code.h"
#include "profiler/collector/history/wait_subject.h"
#include "profiler/model/gaps.h"
#include "profiler/model/interner.h"
#include "profiler/model/losses.h"
#include "profiler/model/text_table.h"

namespace gyre::collector {

struct Allocations;
using model::Gap;
using model::Interner;
using model::kNone;
using model::Loss;
using model::LossCounts;

// One program that one process runs.
struct ProcessInfo {
  uint64_t serial = 0;  // in order of arrival
  pid_t pid = 0;
  std::string name;
  int64_t start = 0;
  int64_t end = 0;  // 0 while it runs
  bool replaced = false;
  std::shared_ptr<GeneratedCode> generated_code;
  std::shared_ptr<const Allocations> allocations;  // once it has ended, and in a snapshot
  pid_t parent = 0;                                // 0 if not known
  std::optional<int> wait_status;                  // how the process ended, if this was its last program
  // Its arguments as it began, with a null after each. Null if they are not known, or are to be left out.
  std::shared_ptr<const std::string> command;
  std::string title;  // what it has last written over its arguments
};

struct ThreadInfo {
  uint64_t serial = 0;
  pid_t tid = 0;
  std::string name;
  int64_t start = 0;
  int64_t end = 0;
  bool is_main = false;
  std::shared_ptr<ProcessInfo> process;
  int64_t cpu_time = 0;  // the thread's CPU clock at its end, which runs on across exec; 0 if not known
};

struct Frame {
  enum Kind : uint8_t {
    kNative,      // owner: a module; value: the offset in it
    kLoose,       // value: an address in no module
    kLabel,       // owner: the name's string; value: the category's string << 32 | the line
    kSystemCall,  // value: the stack that made it, from which system_call_at tells its name
    kPageFault,
    kWait,  // owner: a WaitSubject; value: the system call's number, or -1
    kFramesCut,
    kUnwindingFailed,
    kNotSampled,         // owner: a Gap
    kScript,             // owner: the string that is its buffer::FunctionRow; value: the line
    kRuntimeFramesLost,  // shows as nothing, and is counted
    kWaitForCpu,
    kWaitNotSeen,
    kWake,  // shows as nothing, and ends the stack with which a lock's holder let go
  };

  Kind kind;
  uint32_t owner = 0;
  uint64_t value = 0;
  // Of a script frame. A native frame has one if it is in the runtime of its stack's script frames.
  uint8_t language = 0;

  bool operator==(const Frame&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Frame& frame) {
    return Hash::combine(std::move(hash), frame.value, uint64_t{frame.owner} << 8 | frame.kind);
  }
};

// A stack is the index of its innermost node: the stack of its caller, or kNone, and a frame.
using StackNode = std::pair<uint32_t, uint32_t>;

// A stretch of a thread's time that ends at `time`. It counts as a sample for each interval in it.
//
// In the history a wait is only a sighting: a moment at which the thread was seen blocked, with no duration.
// How long threads waited is in their absences, and the resolver puts the two together.
struct Span {
  enum Kind : uint8_t { kUser, kKernel, kWait, kWaitForEvents };

  int64_t time;
  int64_t duration;
  uint32_t stack;
  uint32_t frame_number : 30;
  Kind kind : 2;

  bool is_wait() const { return kind >= kWait; }
};

// A period in which a thread was off the CPU, all the time or for some of it. One thread's never overlap.
struct Absence {
  enum Precision : uint8_t {
    kExact,    // it was blocked from the start, and then queued until the end
    kCounted,  // the totals are right, but not when in the period they passed
    kAtMost,   // the totals are upper bounds
  };

  int64_t start;
  int64_t end;
  int64_t blocked;
  int64_t queued : 53;  // it could have run, and waited for a CPU
  Precision precision : 3;
  // Unless it is exact: how many of the thread's turns in the queue came after a wait, and not a preemption.
  uint64_t percent_woken : 8 = 0;
};

// How much longer a control group has been held back by its CPU quota, since this was last recorded.
struct Throttling {
  int64_t time;  // of the reading before
  int64_t duration;
  uint32_t group;  // the string that describes it
};

struct StoredField {
  buffer::FieldType type;
  uint32_t key;
  uint32_t text;
  double number;
};

struct StoredMarker {
  int64_t start;
  int64_t time;
  uint32_t name;
  uint32_t stack;
  uint32_t first_field;
  uint8_t field_count;
  buffer::MarkerKind kind;
};

// A thread that has held a lock. It may be of any process.
struct Holder {
  bool operator==(const Holder&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Holder& holder) {
    return Hash::combine(std::move(hash), holder.tid);
  }

  pid_t tid = 0;  // 0 if it is not known
  std::string name = {};
  std::shared_ptr<GeneratedCode> code = {};  // of its process
};

// A time in which the track's thread waited for a lock, and `holder` was seen to have it.
struct StoredHold {
  int64_t start;
  int64_t end;
  uint32_t lock;  // a WaitSubject
  uint32_t holder;
  uint32_t stack;  // the holder's, or kNone
  bool is_deadlock;
};

// A time in which an event loop had no heartbeat.
struct Stall {
  int64_t start;
  int64_t end;
};

struct Level {
  enum Kind : uint8_t { kRss, kUss, kEnergy, kLiveBytes };

  int64_t time;
  uint64_t value;  // bytes, or microjoules so far
  Kind kind;
};

// The CPU time that the kernel has counted between two moments, for a thread or for its whole process.
// Samples are held against it when a file is written.
struct CpuUse {
  int64_t start;
  int64_t end;
  int64_t amount;  // negative if it corrects earlier ones
  int64_t in_kernel =
      0;    // about so much of it was system time; only for a thread that is sampled from outside
  Gap gap;  // why a part of it may have no sample
};

// What one thread did in one segment. A process's counters are in its main thread's.
struct Track {
  std::shared_ptr<ThreadInfo> thread;
  std::vector<Span> spans;
  std::vector<Absence> absences;
  std::vector<StoredMarker> markers;
  std::vector<StoredHold> holds;
  std::vector<Stall> stalls;
  std::vector<Level> levels;
  std::vector<CpuUse> thread_cpu;
  std::vector<CpuUse> process_cpu;
};

// A slice of the history with tables of its own, so that dropping it frees all that only it needed.
// Once frozen it never changes, and may be read from any thread.
class Segment {
 public:
  Segment(uint64_t serial, int64_t start) : serial(serial), start(start) {}

  uint32_t intern(std::string_view text) { return strings.intern(text); }
  uint32_t intern_subject(const WaitSubject& subject);
  uint32_t push(uint32_t stack, const Frame& frame) { return stacks.intern({stack, frames.intern(frame)}); }
  Track& track(const std::shared_ptr<ThreadInfo>& thread);

  // Appends to one of a track's lists, or to one of this segment's own, and counts the memory.
  template <class Item>
  void append(std::vector<Item>& list, const Item& item) {
    const size_t before = list.capacity();
    list.push_back(item);
    owned_bytes_ += (list.capacity() - before) * sizeof item;
  }

  // For memory that lasts as long as this segment.
  void charge(size_t bytes) { owned_bytes_ += bytes; }

  size_t bytes() const {
    return owned_bytes_ + frames.bytes() + stacks.bytes() + strings.bytes() + modules.bytes() +
           subjects.bytes() + holders.bytes() + tracks.capacity() * (sizeof(void*) + 1);
  }
  void freeze(int64_t now);

  const uint64_t serial;
  const int64_t start;
  int64_t end = 0;
  model::TextTable strings;
  Interner<std::shared_ptr<Module>> modules;
  Interner<WaitSubject> subjects;
  Interner<Holder> holders;
  Interner<Frame> frames;
  Interner<StackNode> stacks;
  std::vector<StoredField> fields;
  std::vector<Loss> losses;
  std::vector<Throttling> throttlings;
  absl::node_hash_map<uint64_t, Track> tracks;  // by ThreadInfo::serial

 private:
  size_t owned_bytes_ = sizeof(Segment);
};

// The name ("read") of the system call that the innermost frame of `stack` has just made, if the code tells.
std::optional<std::string> system_call_at(const Segment& segment, uint32_t stack);

}  // namespace gyre::collector
