#pragma once

#include <sys/types.h>

#include <string>

#include "platform/io/output_file.h"
#include "profiler/collector/resolver/allocation_totals.h"
#include "profiler/collector/resolver/snapshot_stream.h"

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

// In the format that the name asks for: see recording_format. These throw an Error, or std::bad_alloc.
Summary write_profile(const Snapshot& snapshot, const RecordingFacts& facts, const std::string& path);
Summary write_profile(const Snapshot& snapshot, const RecordingFacts& facts, const std::string& name,
                      OutputFile& file);

// The answers to scrapers, as gzip pprof. The window of a heap's snapshot is one instant.
std::string cpu_scrape(const Snapshot& snapshot, const RecordingFacts& facts);
std::string heap_scrape(const Snapshot& snapshot, const RecordingFacts& facts, AllocationTotals& totals);

}  // namespace gyre::collector
