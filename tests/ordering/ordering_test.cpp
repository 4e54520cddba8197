#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <utility>

#include "tests/ordering/scenarios.h"

namespace gyre::ordering {
namespace {

TEST(Ordering, TheExplorerFindsTheKnownExecutionsOfLitmusTests) {
  for (const Litmus& litmus : litmus_tests()) {
    SCOPED_TRACE(litmus.scenario.name);
    const Outcome outcome = explore(litmus.scenario);
    EXPECT_EQ(!outcome.failure.empty(), litmus.can_fail) << outcome.failure;
    if (litmus.can_fail) continue;
    EXPECT_EQ(outcome.executions, litmus.executions);
  }
}

TEST(Ordering, EveryScenarioHoldsInEveryExecution) {
  for (const Scenario& scenario : scenarios()) {
    const Outcome outcome = explore(scenario);
    std::cout << scenario.name << ": " << outcome.executions << " executions\n";
    EXPECT_EQ(outcome.failure, "") << scenario.name;
    EXPECT_GT(outcome.executions, 1U) << scenario.name;
  }
}

// Groups sites by the "file:line" from which they were inlined, relative to the project's root.
std::map<std::string, std::set<Site>> by_source_line(const std::set<Site>& sites) {
  std::ostringstream command;
  command << "addr2line --addresses --inlines --exe=/proc/" << getpid() << "/exe" << std::hex;
  for (const Site site : sites) command << ' ' << site - 1;
  // NOLINTNEXTLINE(bugprone-command-processor)
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.str().c_str(), "r"), pclose);
  std::map<std::string, std::set<Site>> lines;
  Site site = 0;
  for (char text[4096]; output != nullptr && std::fgets(text, sizeof text, output.get()) != nullptr;) {
    std::string_view line(text);
    if (line.starts_with("0x")) site = std::stoull(text, nullptr, 16) + 1;
    if (site == 0 || !line.starts_with(GYRE_ROOT)) continue;
    line.remove_prefix(sizeof GYRE_ROOT - 1);
    lines[std::string(line.substr(0, line.find_first_of(" \n")))].insert(std::exchange(site, 0));
  }
  return lines;
}

TEST(Ordering, WeakeningAnyOrderingBreaksAScenario) {
  std::vector<std::pair<Scenario, Outcome>> explored;
  std::set<Site> sites;
  for (const Scenario& scenario : scenarios()) {
    const Outcome& outcome = explored.emplace_back(scenario, explore(scenario)).second;
    ASSERT_EQ(outcome.failure, "") << scenario.name;
    sites.insert(outcome.ordered_sites.begin(), outcome.ordered_sites.end());
  }
  std::ranges::stable_sort(explored, {}, [](const auto& each) { return each.second.executions; });

  size_t placed = 0;
  for (const auto& [line, weakened] : by_source_line(sites)) {
    placed += weakened.size();
    if (line.starts_with("tests/")) continue;
    std::string failure;
    for (const auto& [scenario, outcome] : explored) {
      if (std::ranges::find_first_of(weakened, outcome.ordered_sites) == weakened.end()) continue;
      failure = explore(scenario, weakened).failure;
      if (failure.empty()) continue;
      std::cout << line << ": " << failure << " in " << scenario.name << '\n';
      break;
    }
    EXPECT_NE(failure, "") << "no scenario needs the ordering at " << line;
  }
  EXPECT_GT(placed, 0U);
  EXPECT_EQ(placed, sites.size()) << "addr2line has no line of the project for some atomic operations";
}

}  // namespace
}  // namespace gyre::ordering
