#pragma once

#include "profiler/collector/notes.h"
#include "profiler/collector/sources/record_decoder.h"

namespace gyre::collector {

// Reads memory and energy from outside the process, and feeds them in as the ring's own entries.
class Counters {
 public:
  // Notes each counter that is asked for and cannot be read.
  Counters(const Settings& settings, RecordDecoder& decoder, Notes& notes);

  // Energy is the whole machine's, and goes with the first process.
  void poll(LiveProcess& process, bool is_first, int64_t now);

 private:
  struct EnergyZone {
    std::string path;
    uint64_t range;  // the counter wraps after this
    uint64_t last;
  };

  void find_energy_zones();
  uint64_t read_energy();
  void record(LiveProcess& process, buffer::Tag tag, uint64_t value, int64_t now);
  void record_change(LiveProcess& process, LiveProcess::Gauge& gauge, buffer::Tag tag, uint64_t value,
                     int64_t now);
  void poll_uss(LiveProcess& process, int64_t now);

  const Settings& settings_;
  RecordDecoder& decoder_;
  Notes& notes_;
  std::vector<EnergyZone> zones_;
  uint64_t energy_ = 0;
  int64_t next_energy_read_ = 0;
};

}  // namespace gyre::collector
