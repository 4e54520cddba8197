#include "profiler/collector/resolver/summary.h"

#include <gmock/gmock.h>

namespace gyre::collector {
namespace {

using testing::HasSubstr;

TEST(Summary, CountsOneInTheSingular) {
  Summary summary;
  summary.running_rows = 1;
  summary.losses[model::Loss::kStackCut] = 1;
  summary.losses[model::Loss::kProcessesNotSampled] = 2;
  EXPECT_THAT(describe(summary, "a.json", "perf", {}),
              testing::AllOf(HasSubstr(" 1 sample in"), HasSubstr("lost: 1 stack cut"),
                             HasSubstr("; 2 processes not sampled\n")));
}

}  // namespace
}  // namespace gyre::collector
