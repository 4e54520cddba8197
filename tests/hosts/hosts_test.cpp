#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "tests/hosts/trial/trial.h"

namespace gyre::test {
namespace {

class Host : public testing::TestWithParam<PlannedRun> {};

TEST_P(Host, IsUndisturbedAndSampled) {
  const auto& [host, conditions] = GetParam();
  if (!conditions.unprivileged && geteuid() != 0) GTEST_SKIP() << "this run needs root";
  const Trial trial;
  const std::string fault = trial.run_profiled(host, conditions);
  if (fault.starts_with(kSkipped)) GTEST_SKIP() << fault;
  EXPECT_EQ(fault, "") << "fault without gyre: " << trial.run_plain(host);
}

std::string name_of(const testing::TestParamInfo<PlannedRun>& run) {
  std::string name = run.param.host + " " + describe(run.param.conditions);
  for (const std::string& variable : run.param.conditions.more_variables) name += " " + variable;
  std::ranges::replace_if(
      name, [](char letter) { return letter == ' ' || letter == '='; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Hosts, Host, testing::ValuesIn(planned_runs()), name_of);

std::vector<PlannedRun> runs_from_outside() {
  std::vector<PlannedRun> runs;
  for (const std::string& host : host_names()) runs.push_back({host, {true, "1ms", "outside"}});
  return runs;
}

INSTANTIATE_TEST_SUITE_P(HostsFromOutside, Host, testing::ValuesIn(runs_from_outside()), name_of);

TEST(HostsTable, RunsEveryHostWithAllocationsSampledAndWithout) {
  std::set<std::string> with;
  std::set<std::string> without;
  for (const PlannedRun& run : planned_runs())
    (run.conditions.more_variables.empty() ? without : with).insert(run.host);
  EXPECT_THAT(with, testing::UnorderedElementsAreArray(host_names())) << "see tests/hosts/conditions.txt";
  EXPECT_EQ(with, without);
}

// A slow timer ticks even then.
TEST(HostsWhileStopped, KeepTheirRingWaits) {
  const std::string fault = Trial().run_stopped("ring_waits");
  if (fault.starts_with(kSkipped)) GTEST_SKIP() << fault;
  EXPECT_EQ(fault, "");
}

}  // namespace
}  // namespace gyre::test
