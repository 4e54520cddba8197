#pragma once

#include "json/allocator.h"
#include "profiler/model/profile.h"

namespace gyre::json {
class JsonInput;
}

namespace gyre {

// Reads the files into one profile. A file's format is known by its content.
//
// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
model::Profile read_profiles(const std::vector<std::string>& paths, bool show_progress = true);

// The same for a file that is open, since a pipe can be read only once. `document` is null, or the JSON that
// has been parsed from it.
model::Profile read_opened_profile(json::JsonInput& input, const json::Value* document = nullptr);

}  // namespace gyre
