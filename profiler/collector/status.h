#pragma once

#include <string>

#include "profiler/collector/recording.h"

namespace gyre::collector {

// The answer to `gyre status`, for people or as JSON.
std::string describe_status(const Settings& settings, Recorder& recorder, const Recording& recording,
                            bool as_json);

}  // namespace gyre::collector
