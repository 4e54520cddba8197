#pragma once

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Decides what is sampled from outside, and sets `is_sampled_outside` on it. Other sources do the sampling.
//
// A program with no channel is sampled as a whole, unless it seems about to join. In one that has joined, a
// thread is sampled if the library does not know of it, or if it runs on with the clock's signal blocked.
//
// It also counts a program that ends before anything has sampled it.
std::shared_ptr<Source> make_outside_choice(SourceContext& context, std::shared_ptr<LiveProcess> process);

}  // namespace gyre::collector
