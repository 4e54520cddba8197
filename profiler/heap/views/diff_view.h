#pragma once

#include "profiler/heap/views/snapshot.h"

namespace gyre::heap {

// The classes that have more instances or more bytes in `after`, each with the chain that holds its growth.
std::string diff_view(const Snapshot& before, const Snapshot& after, const ViewOptions& view);

}  // namespace gyre::heap
