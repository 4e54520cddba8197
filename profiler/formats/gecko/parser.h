// The first stage of reading a Gecko or a processed profile.
#pragma once

#include "json/json_input.h"
#include "profiler/formats/gecko/raw_profile.h"

namespace gyre::gecko {

// The top-level process comes first. `document` is null, or what has been parsed from the input already.
// Throws an Error if the file is of another kind.
std::deque<RawProcess> parse_profile(json::JsonInput& input, const json::Value* document);

}  // namespace gyre::gecko
