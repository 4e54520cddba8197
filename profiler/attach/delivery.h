#pragma once

#include <string>
#include <vector>

#include "profiler/attach/script.h"
#include "profiler/attach/target.h"

namespace gyre::attach {

// Brings a file within the reach of a process that may have another root directory, or another user.
class Delivery {
 public:
  enum class Way {
    kOwnPath,   // it sees the file where it is
    kMemory,    // it writes the bytes to a memfd, and opens that through its /proc
    kHandOver,  // it makes a memfd, and gets that, filled, in place of a file that it fails to open
  };

  // Those that may work for all of `paths`, the best first.
  static std::vector<Way> ways(const Target& target, const std::vector<std::string>& paths);

  Delivery(const Target& target, Way way, std::string path);

  // Adds the calls that come before the file's use, and returns the place of its name.
  Script::Place begin(Script& script);
  void end(Script& script) const;

  // For kHandOver, as a Script::Mender is called. Returns whether it has handed the file over.
  bool hand_over(pid_t tid, uint64_t script, TracedRegisters& call) const;

 private:
  const Target& target_;
  Way way_;
  std::string path_;  // as the process is to name it
  std::string name_;
  std::string bytes_;
  Script::Word descriptor_{};
};

}  // namespace gyre::attach
