#pragma once

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Compares the list of a process's threads with the kernel's, a few times a second. It finds the threads
// that the library does not know of, those that run and send no samples, names that were set through
// /proc, and threads that ended unannounced.
std::shared_ptr<Source> make_census(SourceContext& context, std::shared_ptr<LiveProcess> process);

}  // namespace gyre::collector
