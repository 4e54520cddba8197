#pragma once

#include "profiler/cli/command.h"

namespace gyre::cli {

std::vector<Option> record_options();

// `gyre record`. If it `is_quiet`, it prints only what has gone wrong.
int record(const Arguments& arguments, bool is_quiet);

}  // namespace gyre::cli
