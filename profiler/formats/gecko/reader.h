// Reads Gecko profiles: gyre's, Firefox's (format version 3 and later) and perf's.
#pragma once

#include "profiler/model/profile.h"

namespace gyre::gecko {

// Two frames get the same function exactly when they do in Firefox Profiler. Of the counters, those that gyre
// writes are read. Energy counts from the first reading.
//
// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
model::Profile read_profiles(const std::vector<std::string>& paths, bool show_progress = true);

}  // namespace gyre::gecko
