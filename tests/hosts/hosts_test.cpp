#include <gtest/gtest.h>

#include "tests/hosts/trial/trial.h"

namespace gyre::test {
namespace {

class Host : public testing::TestWithParam<std::string> {};

// Each host runs once, and they take turns through the conditions. scripts/soak-hosts tries them all.
TEST_P(Host, IsUndisturbedAndSampled) {
  const Strings names = host_names();
  const std::vector<Conditions> all = all_conditions();
  const Conditions& conditions =
      all[(std::find(names.begin(), names.end(), GetParam()) - names.begin()) % all.size()];
  const Trial trial;
  EXPECT_EQ(trial.run_profiled(GetParam(), conditions), "")
      << describe(conditions) << "\nfault without gyre: " << trial.run_plain(GetParam());
}

TEST_P(Host, IsUndisturbedWithAllocationsSampled) {
  const Strings names = host_names();
  const size_t turn = std::find(names.begin(), names.end(), GetParam()) - names.begin();
  Conditions conditions = all_conditions()[turn / 2 % all_conditions().size()];
  conditions.more_variables = {turn % 2 == 0 ? "GYRE_ALLOC=16K" : "GYRE_ALLOC=all"};
  EXPECT_EQ(Trial().run_profiled(GetParam(), conditions), "")
      << describe(conditions) << ", " << conditions.more_variables[0];
}

// Only the perf clock's signal survives an exec, and the turns may give that host the timer.
TEST(HostWithPerf, LeavesNoSignalToTheNextProgram) {
  EXPECT_EQ(Trial().run_profiled("urgent_exec", {true, "100us", "auto"}), "");
}

INSTANTIATE_TEST_SUITE_P(Hosts, Host, testing::ValuesIn(host_names()),
                         [](const auto& host) { return host.param; });

}  // namespace
}  // namespace gyre::test
