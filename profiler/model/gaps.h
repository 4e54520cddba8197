#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gyre::model {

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
std::optional<Gap> gap_named(std::string_view name);
// What the time was spent on, and what the user can do about it.
std::string_view explain(Gap gap);

}  // namespace gyre::model
