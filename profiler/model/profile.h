// The typed profile: what was recorded, with its names resolved, in no file's format. The collector and the
// readers of files fill it, and every writer and report reads it.
//
// Times are in milliseconds since the recording began. Tables refer to each other by index.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profiler/model/packed_table.h"
#include "profiler/model/text_table.h"

namespace gyre::model {

// In place of an index.
constexpr uint32_t kNone = UINT32_MAX;

// The library of a frame that is no code, but names what a thread waited for: see waits.h.
constexpr std::string_view kSubjectLibrary = "waited for";

struct Function {
  std::string_view name;
  std::string_view library = {};  // empty for a label, a script, or a placeholder such as "[frames cut]"
  std::string_view file = {};
  uint32_t line = 0;          // where it begins; 0 if not known
  bool lacks_symbol = false;  // it is named by its address, as its library is stripped

  // A script has a file and no library.
  std::string_view origin() const { return library.empty() ? file : library; }
  bool is_subject() const { return library == kSubjectLibrary; }
};

struct Library {
  std::string_view name;
  std::string_view path;
  std::string_view build_id = {};
  uint64_t size = 0;  // 0 if it is no file, as the kernel and generated code are not
};

enum class FrameKind : uint8_t {
  kOther,
  kApplication,  // the executable
  kLibrary,
  kKernel,  // the leaf of time spent running in the kernel
  kWait,    // the leaf of time spent blocked
  kGenerated,
  kLabel,
  kUserCode,  // in another profiler's file, which does not say whether it is the application's own
  kScript,    // a function of an interpreted language, which its category is named after
};

// The names of the categories that gyre records, in the order of FrameKind. A label may have its own.
constexpr std::string_view kKindNames[] = {"Other",   "Application", "Library", "Kernel",
                                           "Blocked", "JIT",         "Label"};

// Code decides by `kind`. The names are only for showing.
struct Category {
  FrameKind kind;
  std::string_view name = {};
  // The kind of wait, or the tier of generated code. A script has one only if it is not the user's own.
  std::string_view detail = {};
};

struct Frame {
  uint32_t function;
  uint32_t line = 0;
  uint32_t library = kNone;
  uint32_t category = kNone;  // kNone: that of its caller
  uint64_t offset = 0;        // of its address in the library; 0 if not known
  uint32_t inline_depth = 0;  // 0 for a real function, and counting up through the calls inlined into it
};

struct Stack {
  uint32_t prefix;  // a lower index, or kNone
  uint32_t frame;
  uint32_t category;
};

// A stretch of a thread's time under one stack.
struct Span {
  enum Activity : uint8_t { kUnknown, kUser, kKernel, kWait, kWaitForEvents };

  double time;       // of its last sample
  double cpu_ns;     // NaN if the file does not say
  double intervals;  // its length, in sampling intervals
  uint32_t stack;
  uint32_t samples = 1;       // that it counts as: fewer than `intervals` if a long wait has been thinned
  uint32_t frame_number = 0;  // of a render loop
  Activity activity = kUnknown;
  double earliest = 0;  // its samples come after this time, or they would fall among other open markers

  bool is_wait() const { return activity >= kWait; }
};

// A thread's spans. A file can have tens of millions, so a reader leaves them packed, as one sample a row,
// and they are decoded on each pass.
struct Spans {
  struct Packed {
    PackedTable rows;
    int stack_column = 0, time_column = 0, cpu_column = 0, weight_column = 0;
    uint32_t first_stack = 0;  // is added to each row's
    uint32_t missing_stack = 0;
    double time_offset = 0;
    double ns_per_cpu_unit = 0;    // NaN if the file has no CPU times
    bool weight_is_count = false;  // a row counts as that many samples, and not as one that was thinned
  };

  size_t size() const { return list.size() + packed.rows.size(); }
  bool has_cpu_times() const { return !std::isnan(packed.ns_per_cpu_unit); }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Span& span : list) visit(span);
    for (PackedTable::Cursor row(packed.rows); row.next();) {
      const double stack = row[packed.stack_column];
      const double weight = std::isnan(row[packed.weight_column]) ? 1 : row[packed.weight_column];
      visit(Span{.time = row[packed.time_column] + packed.time_offset,
                 .cpu_ns = row[packed.cpu_column] * packed.ns_per_cpu_unit,
                 .intervals = weight,
                 .stack = std::isnan(stack) ? packed.missing_stack
                                            : packed.first_stack + static_cast<uint32_t>(stack),
                 .samples = packed.weight_is_count ? static_cast<uint32_t>(weight) : 1});
    }
  }

  std::vector<Span> list;
  Packed packed;
};

// A kind of value that a file has in place of spans and allocations, such as pprof's "inuse_space".
struct SampleType {
  enum Role : uint8_t {
    kOther,
    kSamples,
    kCpuTime,
    kWallTime,
    kAllocatedBytes,
    kAllocatedBlocks,
    kLiveBytes,
    kLiveBlocks
  };
  enum Unit : uint8_t { kCount, kNanoseconds, kBytes };

  std::string name;
  Unit unit = kCount;
  Role role = kOther;
  bool is_difference = false;  // it has negative values, which no report can show
};

// Some of a sample type under one stack.
struct Amount {
  uint32_t stack;
  double value;
  double count = 0;  // the samples, blocks or events that it stands for; 0 if the file does not say
  double picks = 0;  // the random samples that it was estimated from, which give its error; 0 if it is exact
  double time = 0;
};

struct Field {
  enum Type : uint8_t { kNumber, kBytes, kDuration, kText };

  Type type;
  std::string_view key;
  std::string_view text;
  double number;  // milliseconds for a duration
};

struct Marker {
  enum Kind : uint8_t { kPlain, kCounter, kRenderFrame, kGeneratedCode };

  std::string_view name;
  double start;
  double end;
  bool instant;
  bool unfinished;  // one of its ends lies outside the recording
  Kind kind = kPlain;
  uint8_t field_count = 0;
  uint32_t first_field = 0;  // in its thread's `fields`
  uint32_t stack = kNone;
};

// Where a block was allocated: in this file, before its window, or by the parent of a fork.
enum class Origin : uint8_t { kHere, kEarlier, kParent };

// An allocation, or with negative bytes a free.
struct Allocation {
  double time;
  double bytes;
  double blocks;     // 0 if the file does not say
  uint64_t address;  // 0 if it is not known, or the blocks were too short-lived to count as live
  uint32_t stack;    // may be kNone for a free
  uint32_t thread;   // the one that allocated, or if that is not listed, the one that holds this entry
  int32_t tid = 0;   // of the one that allocated
  Origin origin = Origin::kHere;
};

struct TimeRange {
  double start, end;
};

// A time in which a thread waited for a lock, and another was seen to hold it.
struct Hold {
  TimeRange time;
  std::string_view lock;    // the name of the wait's subject
  std::string_view holder;  // its thread's name
  int32_t holder_tid;       // 0 if the holder is not known
  uint32_t stack;           // the holder's, or kNone
  bool is_deadlock;
};

struct Counter {
  enum Kind : uint8_t { kResidentBytes, kPrivateBytes, kMicrojoules, kLiveBytes };
  struct Reading {
    double time;
    int64_t value;  // holds until the next one
  };

  Kind kind;
  std::vector<Reading> readings;
};

// One program that one process runs.
struct Process {
  std::string name;
  std::string pid;  // unique in its file: after an exec it reads "4100.1"
  std::optional<double> end = {};
  std::vector<Counter> counters = {};
  // Empty unless gyre recorded its allocations. `serial` is the same in all the files of a recording.
  // Processes that may share blocks through forks have one `family`, and `generation` counts those forks.
  std::string serial = {}, family = {};
  double generation = 0;

  std::string parent = {};                // a `pid`, which need not be in the file; empty if not known
  std::vector<std::string> command = {};  // empty if not known, or left out
  std::string title = {};                 // what it has last written over its arguments
  std::optional<int> exit_code = {};
  std::optional<int> exit_signal = {};
  // Within its file. The CPU time is exact, while its spans are rounded to intervals.
  std::optional<double> cpu_ms = {}, wall_ms = {};
};

struct Thread {
  uint32_t file = 0;
  uint32_t process = 0;
  std::string name;
  std::string tid;  // unique in its file, as a pid is
  bool is_main = false;
  double start = 0;
  std::optional<double> end;
  std::vector<TimeRange> stalls;  // in which its event loop had no heartbeat

  Spans spans;
  std::vector<Marker> markers;
  std::vector<Field> fields;
  std::vector<Hold> holds;  // of the locks that it waited for. A stream gives them before any span.
  std::vector<Allocation> allocations;       // by time. gyre keeps a process's in its main thread.
  std::vector<std::vector<Amount>> amounts;  // by the index of its file's sample type, as far as it has any
};

// What one file holds of a recording, and how that was made.
struct File {
  std::string path = {};
  std::string product;
  double interval = 1;  // 0 if its samples stand for no known time
  double epoch = 0;     // when the recording began, in milliseconds since 1970; 0 if not known
  double start = 0;     // of the part of the recording that the file holds
  double end = 0;
  std::map<std::string, double> losses = {};  // by the keys of losses.h, or those of a later gyre
  std::vector<std::string> notes;
  std::string recording = {};  // the same in all the files of one, if they say
  double window_start = 0;     // where the file's times begin in it
  std::string clock = {};
  double requested_interval = 0;
  std::vector<SampleType> sample_types = {};
  uint32_t default_type = kNone;  // of those. A file that has one has no spans.
  bool has_timeline = true;       // if not, no time in it means anything but `end`, which is 0 if not known
};

// The contents of some files, with tables in common. Every index in it is in range.
struct Profile {
  Profile() = default;
  Profile(Profile&&) noexcept = default;

  std::vector<File> files;
  std::vector<Process> processes;
  std::deque<Thread> threads;
  std::vector<Function> functions;
  std::vector<Library> libraries;
  std::vector<Category> categories;
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  TextTable strings;  // what the views above refer to

  const Frame& leaf(uint32_t stack) const { return frames[stacks[stack].frame]; }
  const Category& category(uint32_t stack) const { return categories[stacks[stack].category]; }
  FrameKind kind(const Frame& frame) const {
    return frame.category == kNone ? FrameKind::kOther : categories[frame.category].kind;
  }
  const Process& process(const Thread& thread) const { return processes[thread.process]; }
  // Whether gyre has put its process's allocations in the thread, be there none.
  bool records_allocations(const Thread& thread) const {
    return thread.is_main && !process(thread).serial.empty();
  }
};

}  // namespace gyre::model
