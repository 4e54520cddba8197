#pragma once

#include <string>
#include <vector>

#include "platform/unique_fd.h"
#include "profiler/attach/script.h"
#include "profiler/attach/target.h"

namespace gyre::attach {

// Brings a file within the reach of a process that may have another root directory, or another user.
class Delivery {
 public:
  enum class Way {
    kOwnPath,        // it sees the file where it is
    kMemory,         // it writes the bytes to a memfd, and opens that through its /proc
    kTemporaryFile,  // a copy lies in its root directory for as long as this object lives
  };

  // Those that may work for all of `paths`, the best first.
  static std::vector<Way> ways(const Target& target, const std::vector<std::string>& paths);

  // Throws an Error if a temporary file cannot be made.
  Delivery(const Target& target, Way way, std::string path);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  // Adds the calls that come before the file's use, and returns the place of its name.
  Script::Place begin(Script& script);
  void end(Script& script) const;

 private:
  void make_temporary_file();

  const Target& target_;
  Way way_;
  std::string path_;  // as the process is to name it
  std::string name_;
  std::string bytes_;
  Script::Word descriptor_{};
  UniqueFd temporary_directory_;
};

}  // namespace gyre::attach
