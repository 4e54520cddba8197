// How a Gecko file tells who held a lock: in a thread's table `gyreHolds`, which gyre reads, and in a marker
// for each long wait, which is for Firefox Profiler.
#pragma once

#include "json/writer.h"
#include "profiler/formats/gecko/frame_table.h"
#include "profiler/formats/gecko/tables.h"
#include "profiler/model/lock_wait_reader.h"
#include "profiler/model/stream.h"

namespace gyre::gecko {

// The `type` of the markers.
constexpr std::string_view kLockWaitMarker = "gyre.lockWait";

// Fills the holds of `thread`, whose samples must be in place.
void read_holds(const RawThread& raw, TableMerger& tables, model::Thread& thread);

// Writes both for one thread.
class LockWaitWriter {
 public:
  // Call it for each part of the first pass over the thread, while its stacks can be looked up.
  void read(const model::Profile& profile, const model::Thread& part);

  // Rows of the thread's `markers`.
  void write_markers(Writer& json, FrameTable& frames) const;
  // A member of the thread, if it has any holds.
  void write_holds(Writer& json, FrameTable& frames, model::Stream& stream) const;

  // The members of a row of `meta.markerSchema`.
  static void write_schema(Writer& json);

 private:
  struct LongWait {
    std::string_view lock;
    model::TimeRange time;
    model::LockWaitReader::Holder holder;  // for most of the time
  };

  model::LockWaitReader reader_;
  std::vector<LongWait> long_waits_;
  bool has_holds_ = false;
};

}  // namespace gyre::gecko
