// Names the files that people mistake for a profile.
#pragma once

#include "json/json_input.h"

namespace gyre::gecko {

// Throws the Error "FILE is KIND" and `ending` if the file is of another kind: now if its first bytes say so,
// or else during `parse`.
void refuse_other_kinds(json::JsonInput& input, const char* ending);

// V8's CPU and sampling heap profiles share keys with its heap snapshots. Empty unless a JSON object with
// this key, in a file that begins with `head`, is one of them.
std::string_view kind_of_v8_profile(std::string_view key, std::string_view head);

}  // namespace gyre::gecko
