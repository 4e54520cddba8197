#pragma once

#include <array>

#include "profiler/symbols/jit/growing_file.h"
#include "profiler/symbols/jit/jitdump.h"

namespace gyre::symbols {

// The generated code of one process, over time. Times are CLOCK_MONOTONIC nanoseconds.
//
// An address may hold different functions in turn; `find` gives the one that was there at that time.
// It is asked about each sample within a second or so, and `forget_before` drops what is older.
class JitSymbols {
 public:
  // `pid` is the process as seen from here, `own_pid` as it sees itself. Files written before
  // `start_time`, when the process began, are left over from an earlier process.
  // `clock_shift` is what has to be added to the process's own times.
  JitSymbols(int pid, int own_pid, int64_t start_time, int64_t clock_shift = 0);

  // Reads what has been added to the process's perf map and jitdump file, looking for them if need be.
  // Cheap when there is nothing new, and still works just after the process has ended.
  void poll(int64_t now);

  // Whether either file has been found. It is looked for if there has been no poll yet.
  bool has_file(int64_t now);

  // Code that the process registered through the API.
  void add(uint64_t start, uint64_t size, JitFunction function, int64_t time);
  void retire(uint64_t start, int64_t time);

  // Null if no code is known there.
  std::shared_ptr<const JitFunction> find(uint64_t address, int64_t time) const;
  void forget_before(int64_t time);

 private:
  void follow_process();
  void open(GrowingFile& file, const std::string& own_path) const;
  void look_for_files(int64_t now);

  // Where the process keeps its files, in a form that outlasts it.
  const int pid_;
  const std::string map_path_, dump_name_;
  UniqueFd root_;  // only if its /tmp is not ours
  std::string directory_;
  std::array<uid_t, 2> owners_ = {0, geteuid()};

  GrowingFile map_file_, dump_file_;
  JitdumpReader dump_reader_;
  int64_t next_search_ = INT64_MIN;
  int64_t search_pause_;
  int64_t last_poll_ = INT64_MIN;
  CodeTimeline registered_, dumped_, mapped_;
};

}  // namespace gyre::symbols
