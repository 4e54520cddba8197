#pragma once

#include "profiler/model/profile.h"

namespace gyre {

// Reads the files into one profile. A file's format is known by its content.
//
// Throws an Error that names the file and what is wrong with it, or what other kind of file it is.
model::Profile read_profiles(const std::vector<std::string>& paths, bool show_progress = true);

}  // namespace gyre
