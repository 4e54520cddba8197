#pragma once

#include <cstdint>
#include <string>

namespace gyre {

// One line on stderr that says how far a long job has come. It appears only if stderr is a terminal and
// the job has taken half a second, and is erased when the job ends. An empty label shows nothing.
class Progress {
 public:
  explicit Progress(const std::string& label);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Costs a clock read. A `total` of 0 means that it is not known, and shows the time spent instead.
  void update(uint64_t done, uint64_t total);

 private:
  std::string label_;  // empty if nothing is to be shown
  int64_t start_;
  int64_t next_draw_;
  bool drawn_ = false;
};

}  // namespace gyre
