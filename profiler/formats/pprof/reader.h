#pragma once

#include "json/json_input.h"
#include "profiler/formats/input/destination.h"

namespace gyre::pprof {

// Whether a file that begins with these bytes is a pprof profile, in any of its encodings.
bool begins_file(std::string_view head);

// Keeps every sample type, and of the labels those that name a thread or a process.
void read_profile(json::JsonInput& input, Destination& destination);

}  // namespace gyre::pprof
