#pragma once

#include <string>
#include <vector>

#include "profiler/attach/inspect/target.h"
#include "profiler/attach/remote_call/script.h"

namespace gyre::attach {

// Makes gyre's library available to the target, which may have another root directory or user,
// and so may not be able to open the file by its path.
class Delivery {
 public:
  enum class Way {
    kOwnPath,   // the target can open the file by its path
    kMemory,    // the target writes the bytes to a memfd, and opens that through /proc
    kHandOver,  // for a target without /proc: gyre fills its memfd, and returns that from a failed open
  };

  // The ways that may work for the file at `path`, the best first.
  static std::vector<Way> ways(const Target& target, const std::string& path);

  Delivery(const Target& target, Way way, std::string path);

  // Adds the calls that prepare the file to `script`, and returns the place of the path to open.
  Script::Place begin(Script& script);
  void end(Script& script) const;

  // For kHandOver. If `call` is the failed open of this file, fills the memfd, makes its descriptor the
  // call's result, and returns true. The parameters are those of a Script::Interceptor.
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
