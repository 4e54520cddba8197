#pragma once

#include "platform/io/sink.h"
#include "profiler/model/stream.h"

namespace gyre::gecko {

// Writes a Gecko profile, a thread at a time. See docs/profile-format.md.
void write_profile(model::Stream& stream, const Sink& sink);

}  // namespace gyre::gecko
