// Runs hosts under every set of conditions, and prints how often each passed. See scripts/soak-hosts.
#include <fmt/format.h>

#include <cctype>
#include <cstdio>
#include <map>

#include "tests/hosts/trial/trial.h"

namespace gyre::test {
namespace {

struct Plan {
  int runs = 1;
  Strings hosts;
  Strings variables;
};

Plan read_plan(const Strings& arguments) {
  Plan plan;
  for (const std::string& argument : arguments) {
    if (std::isdigit(argument[0])) {
      plan.runs = std::stoi(argument);
    } else {
      plan.hosts.push_back(argument);
    }
  }
  if (plan.hosts.empty()) plan.hosts = host_names();
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (std::string_view(*variable).starts_with("GYRE_")) plan.variables.emplace_back(*variable);
  return plan;
}

int soak(const Plan& plan) {
  const Trial trial;
  fmt::print("{:<20}", "passes of " + std::to_string(plan.runs));
  for (const Conditions& conditions : all_conditions()) fmt::print("{:>20}", describe(conditions));
  fmt::print("\n");

  std::string faults;
  for (const std::string& host : plan.hosts) {
    fmt::print("{:<20}", host);
    for (Conditions conditions : all_conditions()) {
      conditions.more_variables = plan.variables;
      int passes = 0;
      bool is_skipped = false;
      for (int run = 0; run < plan.runs; ++run) {
        const std::string fault = trial.run_profiled(host, conditions);
        passes += fault.empty();
        is_skipped = fault.starts_with(kSkipped);
        if (is_skipped) break;
        if (!fault.empty()) faults += fmt::format("{}, {}: {}\n", host, describe(conditions), fault);
      }
      fmt::print("{:>20}", is_skipped ? "skipped" : std::to_string(passes));
      std::fflush(stdout);
    }
    fmt::print("\n");
  }
  fmt::print("\n{}", faults.empty() ? "all passed\n" : faults);
  return faults.empty() ? 0 : 1;
}

// Only the runs that the test suite makes, and of those only one `part` of so many `parts`.
int run_planned(int part, int parts) {
  const Trial trial;
  std::map<std::string, int> outcomes;
  for (int index = 0; const auto& [host, conditions] : planned_runs()) {
    if (index++ / 2 % parts != part) continue;  // most hosts have two runs, of which one is slower
    const std::string fault = trial.run_profiled(host, conditions);
    ++outcomes[fault.empty() ? "passed" : fault.starts_with(kSkipped) ? "skipped" : "failed"];
    if (!fault.empty()) fmt::print("{}, {}: {}\n", host, describe(conditions), fault);
  }
  for (const auto& [outcome, count] : outcomes) fmt::print("{} runs {}\n", count, outcome);
  return outcomes.contains("failed") ? 1 : 0;
}

}  // namespace
}  // namespace gyre::test

int main(int argc, char** argv) try {
  if (argc == 4 && argv[1] == std::string_view("--planned"))
    return gyre::test::run_planned(std::stoi(argv[2]), std::stoi(argv[3]));
  return gyre::test::soak(gyre::test::read_plan({argv + 1, argv + argc}));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
