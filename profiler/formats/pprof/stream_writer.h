#pragma once

#include "platform/io/sink.h"
#include "profiler/model/stream.h"

namespace gyre::pprof {

class Encoder;

// samples/count and cpu/nanoseconds, of running threads only.
void write_cpu_profile(model::Stream& stream, const Sink& sink);

// Adds heap samples with only the two "inuse" values. No block of the stream may be freed in it.
void add_live_blocks(model::Stream& stream, Encoder& encoder);

}  // namespace gyre::pprof
