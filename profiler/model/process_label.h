#pragma once

#include <string>

#include "profiler/model/profile.h"

namespace gyre::model {

// What tells a process from others of its program: its title, or else its name and its arguments. If that
// takes more than `limit` bytes, options go first and the names of files last.
std::string label_of(const Process& process, size_t limit);

}  // namespace gyre::model
