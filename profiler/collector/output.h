#pragma once

#include <sys/types.h>

#include <string>

#include "platform/unique_fd.h"
#include "profiler/collector/streamer/profile_streamer.h"

namespace gyre::collector {

// Puts `suffix` before the extensions: "app-2.json.gz".
std::string with_suffix(std::string name, const std::string& suffix);

// Makes the names of a recording's files from GYRE_OUTPUT.
class OutputNames {
 public:
  OutputNames(std::string pattern, pid_t pid) : pattern_(std::move(pattern)), pid_(pid) {}

  // Never the same twice: a name that would repeat gets the file's number before its extension.
  std::string next();
  int count() const { return count_; }

  // Throws an Error unless the first file could be written.
  void check() const;

 private:
  std::string expand(int number) const;

  std::string pattern_;
  pid_t pid_;
  int count_ = 0;
  std::string last_;
};

// As Gecko JSON, or as pprof if the name ends in ".pb.gz". Throws an Error.
Summary write_profile(const Snapshot& snapshot, const RecordingFacts& facts, const std::string& path);

// Plain Gecko JSON in a file that has no name, and a path by which this process can open such a file.
UniqueFd write_profile_to_memory(const Snapshot& snapshot, const RecordingFacts& facts,
                                 Summary* summary = nullptr);
std::string path_of_descriptor(const UniqueFd& file);

// Writes plain Gecko JSON again under a name, in the form that the name asks for.
void save_profile(const UniqueFd& json, const std::string& path);

}  // namespace gyre::collector
