#include "profiler/model/losses.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"

namespace gyre::model {
namespace {

struct Phrase {
  const char* thing;  // that is counted
  const char* rest;
};

struct LossText {
  const char* key;
  Phrase in_summary;
  Phrase in_report = in_summary;
};

// In the order of Loss::Cause.
constexpr LossText kTexts[] = {
    {"ringLapped",
     {"sample", ", as the ring lapped (raise GYRE_BUFFER)"},
     {"sample", " overwritten before being read (raise --buffer)"}},
    {"markersLost", {"marker", ", as the ring lapped (raise GYRE_BUFFER)"}, {"marker", " lost"}},
    {"stackCut", {"stack", " cut, being too deep"}, {"sample", " with a stack too deep to keep whole"}},
    {"unwindFailed",
     {"stack", " where unwinding failed before the root"},
     {"sample", " with a stack that could not be unwound to its root"}},
    {"threadsNotSampled", {"thread", " not sampled"}},
    {"processesNotSampled", {"process", " not sampled"}},
    {"historyTrimmed",
     {"sample", " older than GYRE_HISTORY keeps"},
     {"old sample", " dropped (raise --history)"}},
    {"waitsThinned",
     {"row", " of long waits, thinned to keep the file loadable"},
     {"sample", " of long waits left out (--metric wall counts them)"}},
    {"waitsNotSampled", {"thread", " whose waits were not sampled"}},
    {"filesNotWritten", {"earlier file", " that could not be written"}},
    {"allocationsMissing", {"process", " whose allocations are missing"}},
    {"runtimeFramesLost", {"sample", " with native frames only, as the interpreter's could not be read"}},
    {"perfRecordsLost",
     {"record", " of perf, as its ring was full (raise GYRE_INTERVAL, or `ulimit -l`)"},
     {"record", " of perf dropped before being read (raise --interval, or `ulimit -l`)"}},
};
static_assert(std::size(kTexts) == Loss::kCauses);

}  // namespace

const char* key_of(Loss::Cause cause) { return kTexts[cause].key; }

void add_loss(File& file, Loss::Cause cause, uint64_t count) {
  file.losses[key_of(cause)] += static_cast<double>(count);
}

LossCounts loss_counts(const File& file) {
  LossCounts counts{};
  for (int cause = 0; cause < Loss::kCauses; ++cause) {
    if (const auto found = file.losses.find(kTexts[cause].key); found != file.losses.end())
      counts[cause] = static_cast<uint64_t>(found->second);
  }
  return counts;
}

std::vector<std::string> describe_each(const LossCounts& losses) {
  std::vector<std::string> phrases;
  for (int cause = 0; cause < Loss::kCauses; ++cause) {
    const Phrase& phrase = kTexts[cause].in_summary;
    if (losses[cause] > 0) phrases.push_back(count_text(losses[cause], phrase.thing) + phrase.rest);
  }
  return phrases;
}

std::string describe_in_report(std::string_view key, double count) {
  const auto* known = std::ranges::find(kTexts, key, &LossText::key);
  if (known == std::end(kTexts)) return fmt::format("{:.0f} {}", count, key);
  return count_text(std::llround(count), known->in_report.thing) + known->in_report.rest;
}

}  // namespace gyre::model
