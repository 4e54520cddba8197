#pragma once

#include "profiler/control/client.h"

namespace gyre::cli {

// The status of `gyre record` when it records nothing.
constexpr int kRefused = 2;

// What to do with a recording's last file.
struct Afterwards {
  bool opens_viewer;
  bool writes_page;
  bool is_quiet;  // prints no summary
};

// Waits for the collector's summary and prints it. Returns false, having said why, if none comes.
bool end_with_summary(const control::OwnedCollector& collector, const Afterwards& afterwards);

}  // namespace gyre::cli
