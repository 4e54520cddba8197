// `gyre top`: a live table of a Feed.
#pragma once

#include "profiler/top/feed.h"
#include "profiler/top/table.h"

namespace gyre::top {

// Shows it in the terminal until the user quits.
void watch(Feed& feed, View view, const model::OwnRules& rules);

// Waits for so long, or until the recordings end, and prints one table.
void print_once(Feed& feed, const View& view, const model::OwnRules& rules, int64_t duration,
                size_t most_rows);

}  // namespace gyre::top
