#include "profiler/model/gaps.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "profiler/model/profile.h"

namespace gyre::model {
namespace {

struct GapText {
  std::string_view name;
  std::string_view explanation;
};

// In the order of Gap.
constexpr GapText kGapTexts[] = {
    {"signal blocked", "a thread had gyre's signal blocked; `gyre record --mode outside` needs no signal"},
    {"start-up",
     "fork, exec, the loader and constructors; start fewer processes, or see the loader with --mode outside"},
    {"exit", "the kernel freed what ending processes held; start fewer or smaller processes"},
    {"between samples",
     "threads ended, or left the kernel, before a sample; try a shorter --interval on the perf clock"},
    {"samples missing",
     "a thread's signal was blocked, a system call had not ended, or a buffer was full (raise --buffer)"},
    {"out of reach",
     "code without gyre's library; `gyre record` samples it from outside, best where perf is allowed"},
    {"in the kernel",
     "sampling from outside sees user mode only; the library would give system calls their stacks"},
};
static_assert(std::size(kGapTexts) == kGapCount);

}  // namespace

std::string_view name_of(Gap gap) { return kGapTexts[static_cast<size_t>(gap)].name; }

std::optional<Gap> gap_of(const Category& leaf) {
  if (leaf.detail.empty() || (leaf.kind != FrameKind::kOther && leaf.kind != FrameKind::kKernel))
    return std::nullopt;
  const auto* found = std::ranges::find(kGapTexts, leaf.detail, &GapText::name);
  return found == std::end(kGapTexts) ? std::nullopt : std::optional(static_cast<Gap>(found - kGapTexts));
}

int64_t total_of(const GapTimes& gaps) { return std::reduce(gaps.begin(), gaps.end()); }

std::vector<std::string> describe_gaps(const GapTimes& gaps, int64_t cpu_time) {
  constexpr int64_t kLeastGap = 1'000'000, kUsualGap = 20'000'000;
  const int64_t missing = total_of(gaps);
  if (missing < kLeastGap || missing < std::min(std::max(kUsualGap, cpu_time / 100), cpu_time / 5)) return {};
  std::array<size_t, kGapCount> causes{};
  std::iota(causes.begin(), causes.end(), 0);
  std::ranges::stable_sort(causes, std::greater(), [&](size_t cause) { return gaps[cause]; });
  std::vector<std::string> lines;
  for (const size_t cause : causes) {
    if (gaps[cause] * 10 < missing) break;
    lines.push_back(fmt::format("{:.1f}% {}: {}", 100.0 * gaps[cause] / cpu_time, kGapTexts[cause].name,
                                kGapTexts[cause].explanation));
  }
  return lines;
}

}  // namespace gyre::model
