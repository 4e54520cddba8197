#pragma once

#include "json/allocator.h"
#include "json/json_input.h"
#include "profiler/model/profile.h"

namespace gyre {

// As read_profiles, for a file that is open, since a pipe can be read only once. `document` is null, or the
// JSON that has been parsed from it.
model::Profile read_opened_profile(json::JsonInput& input, const json::Value* document = nullptr);

}  // namespace gyre
