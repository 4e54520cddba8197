// Reads the two formats of Firefox Profiler. Gecko profiles are gyre's, Firefox's (format version 3 and
// later) and perf's. Processed profiles are what the viewer saves and samply writes, in any version.
#pragma once

#include "json/json_input.h"
#include "profiler/formats/input/destination.h"

namespace gyre::gecko {

// Two frames get the same function exactly when they do in Firefox Profiler. Of the counters, those that gyre
// writes are read. Energy counts from the first reading. Times count from the file's meta.startTime.
//
// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
void read_profile(json::JsonInput& input, Destination& destination);
// The same for an input that has been parsed already.
void read_document(json::JsonInput& input, const json::Value& document, Destination& destination);

}  // namespace gyre::gecko
