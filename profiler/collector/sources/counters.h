#pragma once

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Reads a process's resident memory from /proc.
std::shared_ptr<Source> make_memory_counters(SourceContext& context, std::shared_ptr<LiveProcess> process);

// Reads the energy that the whole machine's processors have used.
class EnergyMeter {
 public:
  // Leaves a note if the counter is asked for and cannot be read.
  explicit EnergyMeter(SourceContext& context);

  // The readings go on the track of `process`.
  void poll(LiveProcess& process, int64_t now);

 private:
  struct EnergyZone {
    std::string path;
    uint64_t range;  // the counter wraps after this
    uint64_t last;
  };

  History& history_;
  std::vector<EnergyZone> zones_;
  uint64_t energy_ = 0;
  int64_t next_read_ = 0;
};

}  // namespace gyre::collector
