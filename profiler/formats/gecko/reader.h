// Reads Gecko profiles: gyre's, Firefox's (format version 3 and later) and perf's.
#pragma once

#include "profiler/model/profile.h"

namespace gyre::gecko {

// Two frames get the same function exactly when they do in Firefox Profiler. Counters, and the fields and
// stacks of markers, are left out, as no report shows them.
//
// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
model::Profile read_profiles(const std::vector<std::string>& paths, bool show_progress = true);

}  // namespace gyre::gecko
