#pragma once

#include <functional>
#include <vector>

#include "json/gecko_reader.h"
#include "profiler/report/metric.h"

namespace gyre::report {

// Replays the allocations and frees that `tables` hold before the time `end`, and visits the blocks that were
// allocated, that are live at the end, or that were live when their process had the most bytes live.
// Of several files about one process, the last tells its end and the highest its peak. A block that
// several processes have through fork counts once.
void for_each_block(const gecko::Profile& profile, const std::vector<const gecko::Thread*>& tables,
                    Source source, double end, const std::function<void(const gecko::Allocation&)>& visit);

}  // namespace gyre::report
