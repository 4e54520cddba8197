// Folded stacks: a line for each stack, with its frames from the root and then a count.
//
//     main;parse;hash 41
#pragma once

#include "json/json_input.h"
#include "profiler/formats/input/destination.h"

namespace gyre::folded {

// Whether a file that begins with these bytes is a list of folded stacks.
bool begins_file(std::string_view head);

// The counts are samples that stand for no known time. A line that is no stack is left out, with a note.
void read_profile(json::JsonInput& input, Destination& destination);

}  // namespace gyre::folded
