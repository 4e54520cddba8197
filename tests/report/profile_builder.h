// Writes Gecko profiles whose figures are known, and runs `gyre report` on them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {

enum CategoryIndex : uint8_t { kOther, kApplication, kBlocked, kKernel };

struct FrameSpec {
  FrameSpec(const char* text) : location(text) {}
  FrameSpec(std::string text, int line = 0, CategoryIndex category = kApplication, int address = 0,
            int inline_depth = 0)
      : location(std::move(text)),
        line(line),
        category(category),
        address(address),
        inline_depth(inline_depth) {}

  std::string location;
  int line = 0;
  CategoryIndex category = kApplication;  // kBlocked has the subcategory "Lock"
  int address = 0;                        // the library "app" begins at 0x1000
  int inline_depth = 0;
};

// Outermost first. An empty one is written as null.
using StackSpec = std::vector<FrameSpec>;

class ThreadBuilder {
 public:
  ThreadBuilder(std::string name, int pid, int tid) : name_(std::move(name)), pid_(pid), tid_(tid) {}

  // Adds rows 1 ms apart, after those so far.
  ThreadBuilder& samples(const StackSpec& stack, int count, int weight = 1);
  ThreadBuilder& marker(const std::string& name, int phase, double start, double end);
  ThreadBuilder& allocation(const StackSpec& stack, double time, int64_t size, int address, double count = 1,
                            int tid = 0);
  std::string json() const;

 private:
  std::string stack_index(const StackSpec& stack);

  std::string name_;
  int pid_, tid_;
  int time_ = 0;
  Strings strings_, frames_, stacks_, samples_, markers_;
};

class ProfileBuilder {
 public:
  // The one with the tid 100 is the main thread of the process "app".
  ThreadBuilder& thread(const std::string& name = "app", int tid = 100, int pid = 100) {
    return threads_.emplace_back(name, pid, tid);
  }
  std::string json() const;

  double start_time = 1.7e12;

 private:
  std::deque<ThreadBuilder> threads_;
};

using Counts = std::map<std::string, double>;

// The value of each line of folded stacks.
Counts parse_folded(const std::string& text);
// The flat value of each function in `go tool pprof -top`, which must print plain numbers of one unit.
Counts go_pprof_top(const Strings& arguments, const TempDir& home);

// `text` with its first `from`, which must be there, replaced.
std::string replaced(std::string text, const std::string& from, const std::string& to);

}  // namespace gyre::test
