#include "profiler/formats/input/destination.h"

namespace gyre {

Destination::Destination(model::Profile& empty) : profile(empty), tables(empty) {
  category(model::FrameKind::kOther);
  // The variant keeps it apart from a label of this name.
  add_stack(model::kNone, tables.frame({tables.function({"[no stack]"}, {"", 0, false})}));
}

uint32_t Destination::add_stack(uint32_t prefix, uint32_t frame) {
  const uint32_t own = profile.frames[frame].category;
  const uint32_t inherited = prefix == model::kNone ? kOtherCategory : profile.stacks[prefix].category;
  profile.stacks.push_back({prefix, frame, own == model::kNone ? inherited : own});
  return profile.stacks.size() - 1;
}

uint32_t Destination::category(model::FrameKind kind) {
  const bool is_user_code = kind == model::FrameKind::kUserCode;
  return tables.category({kind, is_user_code ? "User" : model::kKindNames[static_cast<size_t>(kind)]});
}

void shift_readings(std::vector<model::Counter>& counters, double offset) {
  for (model::Counter& counter : counters) {
    for (model::Counter::Reading& reading : counter.readings) reading.time += offset;
  }
}

}  // namespace gyre
