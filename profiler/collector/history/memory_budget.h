#pragma once

#include "profiler/collector/history/history.h"
#include "profiler/collector/history/notes.h"
#include "profiler/collector/settings/settings.h"

namespace gyre::collector {

// Keeps the collector within the memory that it can get, with enough to spare for writing the file. That
// takes up to as much again as the history. So the history may have only half of what it and the free memory
// come to, and a process is turned away if its channel would eat into the other half.
class MemoryBudget {
 public:
  MemoryBudget(const Settings& settings, History& history, Notes& notes);

  // False, with a note, if there is none. A process that `is_essential` may have the reserve too.
  bool make_room_for_process(bool is_essential);
  // Call often. It looks at the limits only when the history has grown, or the reserve has been drawn on.
  void watch();
  // Holds the reserve again, if it has been given up and there is room. That reads /proc, so call it less
  // often.
  void renew_reserve();
  void prepare_to_write();
  // After an allocation has failed.
  void shed();

 private:
  void limit_history(uint64_t bytes);
  void fit_history();
  bool is_history_cut() const { return history_.max_bytes() < settings_.history_bytes; }
  void note_if_history_is_short();

  const Settings& settings_;
  History& history_;
  Notes& notes_;
  const size_t reserve_bytes_;
  size_t history_at_last_look_ = 0;
  bool had_reserve_ = true;
};

}  // namespace gyre::collector
