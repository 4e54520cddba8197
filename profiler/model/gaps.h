#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::model {

struct Category;

// Why some CPU time has no stack. gaps.cpp has a row for each cause.
enum class Gap : uint8_t {
  kSignalBlocked,
  kStartUp,
  kExit,
  kBetweenSamples,
  kSamplesMissing,
  kOutOfReach,
  kKernel,  // it is shown as "[kernel]", and all others as "[not sampled]"
};
constexpr size_t kGapCount = static_cast<size_t>(Gap::kKernel) + 1;

// Nanoseconds for each cause.
using GapTimes = std::array<int64_t, kGapCount>;

// The cause's name in files and reports. It is the detail of the category of the gap's frame.
std::string_view name_of(Gap gap);
std::optional<Gap> gap_of(const Category& leaf);

int64_t total_of(const GapTimes& gaps);
// A line for each cause that matters, the largest first, with what the user can do about it. Empty if the
// gaps are no more than any program's start and exit leave.
std::vector<std::string> describe_gaps(const GapTimes& gaps, int64_t cpu_time);

}  // namespace gyre::model
