#pragma once

#include <cstdint>
#include <string_view>

#include "profiler/symbols/jit/code_timeline.h"

namespace gyre::symbols {

// Takes apart a runtime's description of its code, such as V8's "JS:*fib /srv/app.js:3:13".
JitFunction parse_jit_name(std::string_view text);

// Puts each whole line of a perf map ("START SIZE name", in hex) into `code`, and returns their length.
uint64_t read_perf_map(std::string_view lines, int64_t time, CodeTimeline& code);

}  // namespace gyre::symbols
