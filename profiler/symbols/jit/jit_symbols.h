#pragma once

#include <cstdint>
#include <memory>

#include "profiler/symbols/jit/code_timeline.h"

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
  ~JitSymbols();

  // Reads what has been added to the process's perf map and jitdump file, looking for them if need be.
  // Cheap when there is nothing new, and still works just after the process has ended.
  void poll(int64_t now);

  // Code that the process registered through the API.
  void add(uint64_t start, uint64_t size, JitFunction function, int64_t time);
  void retire(uint64_t start, int64_t time);

  // Null if no code is known there.
  std::shared_ptr<const JitFunction> find(uint64_t address, int64_t time) const;
  void forget_before(int64_t time);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gyre::symbols
