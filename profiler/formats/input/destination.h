#pragma once

#include "profiler/model/table_builder.h"

namespace gyre {

// The stack of a sample that has none. It is one frame, "[no stack]".
constexpr uint32_t kNoStack = 0;
constexpr uint32_t kOtherCategory = 0;

// The profile that the readers of all formats add their files to.
struct Destination {
  explicit Destination(model::Profile& empty);

  // Appends a stack without looking for an equal one, and returns its index.
  uint32_t add_stack(uint32_t prefix, uint32_t frame);
  // For a format that has no categories of its own.
  uint32_t category(model::FrameKind kind);

  model::Profile& profile;
  model::TableBuilder tables;
};

void shift_readings(std::vector<model::Counter>& counters, double offset);

}  // namespace gyre
