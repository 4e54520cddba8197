#pragma once

#include "profiler/control/client.h"

namespace gyre::cli {

// The status of `gyre record` when it records nothing.
constexpr int kRefused = 2;

// Waits for the collector's summary and prints it. Returns false, having said why, if none comes.
bool end_with_summary(const control::OwnedCollector& collector, bool opens_viewer);

}  // namespace gyre::cli
