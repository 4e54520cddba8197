// The first stage of reading a Gecko profile.
#pragma once

#include "profiler/formats/gecko/raw_profile.h"

namespace gyre::gecko {

// The top-level process comes first. Throws an Error unless the file is a Gecko profile.
std::deque<RawProcess> parse_gecko(const std::string& path, bool show_progress);

}  // namespace gyre::gecko
