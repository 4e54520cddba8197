#pragma once

#include <string>

#include "profiler/collector/file_schedule.h"

namespace gyre::collector {

// The answer to `gyre status`, for people or as JSON.
std::string describe_status(const Settings& settings, ProcessSet& processes, const FileSchedule& schedule,
                            bool as_json);

}  // namespace gyre::collector
