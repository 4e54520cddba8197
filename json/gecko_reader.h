// Reads Gecko profiles: gyre's, Firefox's (format version 3 and later) and perf's.
#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "json/packed_table.h"

namespace gyre::gecko {

// In place of an index.
constexpr uint32_t kNone = UINT32_MAX;
// The stack of a sample that has none. It is one frame, "[no stack]".
constexpr uint32_t kNoStack = 0;

// Two frames have the same function exactly when they do in Firefox Profiler.
struct Function {
  std::string_view name;
  std::string_view library = {};
  std::string_view file = {};
  uint32_t line = 0;  // where it begins; 0 if not known

  // A script has a file and no library.
  std::string_view origin() const { return library.empty() ? file : library; }
};

struct Library {
  std::string_view name;
  std::string_view path;
  std::string_view build_id;
  uint64_t size;
};

struct Category {
  std::string_view name;
  std::string_view subcategory;
  bool waiting;
};

struct Frame {
  uint32_t function;
  uint32_t line = 0;
  uint32_t library = kNone;
  uint32_t category = kNone;  // kNone: that of its caller
  uint64_t offset = 0;        // of its address in the library; 0 if not known
  bool inlined = false;
};

struct Stack {
  uint32_t prefix;  // a lower index, or kNone
  uint32_t frame;
  uint32_t category;
};

// Times are milliseconds since the recording began.
struct Sample {
  uint32_t stack;
  double time;
  double cpu_ns;     // NaN if the file does not say
  double intervals;  // more than 1 in a thinned wait
};

struct Marker {
  std::string_view name;
  double start;
  double end;
  bool instant;
  bool unfinished;  // one of its ends lies outside the recording
};

// Where a block was allocated: in this file, before its window, or by the parent of a fork.
enum class Origin : uint8_t { kHere, kEarlier, kParent };

// An allocation, or with negative bytes a free.
struct Allocation {
  double time;
  double bytes;
  double blocks;
  uint64_t address;  // 0 if the file does not say
  uint32_t stack;
  uint32_t thread;  // the one that allocated
  Origin origin = Origin::kHere;
};

// A thread's samples, in the order of the file. They stay packed, and are decoded on each pass.
struct Samples {
  json::PackedTable rows;
  int stack_column = 0, time_column = 0, cpu_column = 0, weight_column = 0;
  uint32_t first_stack = 0;
  double time_offset = 0;
  double ns_per_cpu_unit = 0;

  template <class Visit>
  void for_each(Visit visit) const {
    for (json::PackedTable::Cursor row(rows); row.next();) {
      const double stack = row[stack_column];
      visit(Sample{.stack = std::isnan(stack) ? kNoStack : first_stack + static_cast<uint32_t>(stack),
                   .time = row[time_column] + time_offset,
                   .cpu_ns = row[cpu_column] * ns_per_cpu_unit,
                   .intervals = std::isnan(row[weight_column]) ? 1 : row[weight_column]});
    }
  }
};

struct Thread {
  uint32_t file = 0;
  std::string name, tid, process_name, pid;
  Samples samples;
  std::vector<Marker> markers;
  std::vector<Allocation> allocations;  // by time
  // Of a main thread whose allocations gyre has recorded, and otherwise empty. See docs/profile-format.md.
  std::string process, family;
  double generation = 0;
};

struct File {
  std::string path;
  std::string product;
  double interval = 1;
  double epoch = 0;  // when the recording began, in milliseconds since 1970
  double start = 0;  // of the part of the recording that the file holds
  double end = 0;
  std::map<std::string, double> losses;
  std::vector<std::string> notes;
  std::string recording = {};  // the same in all the files of one, if they say
  double window_start = 0;     // where the file's times begin in it
};

// The contents of some files, with tables in common. Every index in it is in range.
struct Profile {
  Profile() = default;
  Profile(Profile&&) noexcept = default;

  std::vector<File> files;
  std::deque<Thread> threads;
  std::vector<Function> functions;
  std::vector<Library> libraries;
  std::vector<Category> categories;
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  std::deque<std::string> strings;  // what the views above refer to

  const Frame& leaf(uint32_t stack) const { return frames[stacks[stack].frame]; }
  const Category& category(uint32_t stack) const { return categories[stacks[stack].category]; }
};

// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
Profile read_profiles(const std::vector<std::string>& paths, bool show_progress = true);

}  // namespace gyre::gecko
