#pragma once

#include "profiler/heap/views/snapshot.h"

namespace gyre::heap {

// The instances of a class, those that retain most first.
std::string instances_view(const Snapshot& snapshot, const std::string& class_name, const ViewOptions& view);

// One object: what it holds, what holds it, and where it was allocated.
std::string object_view(const Snapshot& snapshot, uint32_t node, const ViewOptions& view);

}  // namespace gyre::heap
