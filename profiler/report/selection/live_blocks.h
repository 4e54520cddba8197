#pragma once

#include <functional>
#include <vector>

#include "profiler/model/profile.h"
#include "profiler/report/selection/metric.h"

namespace gyre::report {

// Replays the allocations and frees that `tables` hold before the time `end`, and visits the blocks that were
// allocated, that are live at the end, or that were live when their process had the most bytes live.
// Of several files about one process, the last tells its end and the highest its peak. A block that
// several processes have through fork counts once.
void for_each_block(const model::Profile& profile, const std::vector<const model::Thread*>& tables,
                    Source source, double end, const std::function<void(const model::Allocation&)>& visit);

}  // namespace gyre::report
