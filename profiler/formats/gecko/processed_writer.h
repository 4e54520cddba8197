#pragma once

#include "platform/io/sink.h"
#include "profiler/model/profile.h"

namespace gyre::gecko {

// Writes a profile of one file that has only amounts, for Firefox Profiler. That takes the processed format,
// since the Gecko format has no weights. Each sample type is a track, on which the stacks lie side by side.
void write_amounts(const model::Profile& profile, const Sink& sink);

}  // namespace gyre::gecko
