// The readers' limits, which docs/report.md states. InputFile has the one on gzip's expansion.
#pragma once

#include <cstddef>

namespace gyre::json {

// The bytes of one string or number, or of one run of whitespace. Old Firefox versions put the whole profile
// of a child process into a string.
constexpr size_t kMaxTokenBytes = 64 << 20;

// Lists and objects inside each other. The parser recurses.
constexpr int kMaxNesting = 200;

// The frames of one stack. gyre keeps 3,072 addresses, and each can stand for 256 inlined calls.
constexpr size_t kMaxStackDepth = 1'000'000;

// A pprof file is held in memory as a whole, since its strings come last.
constexpr size_t kMaxPprofBytes = 1 << 30;

// These bound what a few bytes of pprof or of folded stacks can stand for.
constexpr size_t kMaxCallTreeNodes = 30'000'000;
constexpr size_t kMaxLabelledThreads = 500'000;
constexpr size_t kMaxSampleTypes = 64;

}  // namespace gyre::json
