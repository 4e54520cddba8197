#include "tests/hosts/trial/trial.h"

#include <glob.h>

#include <algorithm>
#include <sstream>

#include "platform/error.h"
#include "tests/support/paths.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

bool samples_allocations(const Conditions& conditions) {
  return std::ranges::any_of(conditions.more_variables, [](const std::string& variable) {
    return variable.starts_with("GYRE_ALLOC=") && variable != "GYRE_ALLOC=off";
  });
}

std::string judge(const std::string& path, bool needs_allocations) try {
  const Profile profile = read_profile(path);
  if (profile.samples().running().under("host_work").count() == 0) return "no samples in host_work";
  const auto in_host_alloc = [](const Marker& marker) {
    return marker.stack && marker.stack->find("host_alloc");
  };
  if (needs_allocations && std::ranges::none_of(profile.markers(), in_host_alloc))
    return "no allocations in host_alloc";
  return "";
} catch (const Error& error) {
  return error.what();
}

}  // namespace

std::vector<Conditions> all_conditions() {
  std::vector<Conditions> all;
  for (const bool unprivileged : {true, false})
    for (const char* interval : {"1ms", "100us"})
      for (const char* clock : {"auto", "timer", "outside"})
        if (unprivileged || geteuid() == 0) all.push_back({unprivileged, interval, clock});
  return all;
}

std::string describe(const Conditions& conditions) {
  return fmt::format("{} {} {}", conditions.unprivileged ? "user" : "root", conditions.interval,
                     conditions.clock);
}

std::vector<PlannedRun> planned_runs() {
  std::vector<PlannedRun> runs;
  std::istringstream table(read_file(source_path("tests/hosts/conditions.txt")));
  for (std::string line; std::getline(table, line);) {
    std::istringstream row(line);
    std::string host;
    if (!(row >> host) || host.starts_with('#')) continue;
    for (std::string cell; std::getline(row, cell, ',');) {
      std::istringstream words(cell);
      std::string user;
      Conditions conditions;
      if (!(words >> user >> conditions.interval >> conditions.clock) || (user != "user" && user != "root"))
        fail("conditions.txt has a bad run for {}: {}", host, cell);
      conditions.unprivileged = user == "user";
      if (std::string alloc; words >> alloc) conditions.more_variables = {"GYRE_ALLOC=" + alloc};
      runs.push_back({host, conditions});
    }
  }
  return runs;
}

Strings host_names() {
  const std::string prefix = build_path("hosts/host_");
  glob_t found{};
  if (glob((prefix + "*").c_str(), 0, nullptr, &found) != 0) fail("no hosts have been built");
  Strings names;
  for (size_t i = 0; i < found.gl_pathc; ++i) names.emplace_back(found.gl_pathv[i] + prefix.size());
  globfree(&found);
  return names;
}

Trial::Trial() { output_of({"cp", "-r", build_path("hosts"), installation_.prefix()}); }

std::string Trial::run_host(const std::string& host, RunOptions options, Strings launcher) const {
  options.timeout_seconds = 20;
  launcher.push_back(installation_.prefix() + "/hosts/host_" + host);
  const RunResult result = run(launcher, options);
  if (result.timed_out) return "hung. " + result.err;
  if (result.status == 0 && result.out.starts_with(kSkipped)) return result.out;
  if (result.status != 0 || result.out != "ok\n")
    return fmt::format("status {}. {}{}", result.status, result.out, result.err);
  return "";
}

std::string Trial::run_plain(const std::string& host) const { return run_host(host, {.unprivileged = true}); }

std::string Trial::run_stopped(const std::string& host) const {
  const TempDir dir;
  return run_host(
      host, {.env = {installation_.preload(), "GYRE_START=manual"}, .cwd = dir.path(), .unprivileged = true});
}

std::string Trial::run_profiled(const std::string& host, const Conditions& conditions) const {
  const TempDir dir;
  Strings variables = {"GYRE_OUTPUT=profile.json.gz", "GYRE_INTERVAL=" + conditions.interval};
  variables.insert(variables.end(), conditions.more_variables.begin(), conditions.more_variables.end());
  Strings launcher;
  if (conditions.clock == "outside") {
    launcher = {installation_.gyre(), "record", "--mode", "outside", "--"};
  } else {
    variables.insert(variables.end(), {installation_.preload(), "GYRE_CLOCK=" + conditions.clock});
  }
  std::string outcome = run_host(
      host, {.env = variables, .cwd = dir.path(), .unprivileged = conditions.unprivileged}, launcher);
  if (!outcome.empty() && !outcome.starts_with(kSkipped)) return outcome;

  // The only image of exec_spawn that allocates is started with an empty environment.
  const bool needs_allocations = samples_allocations(conditions) && host != "exec_spawn";
  eventually([&] { return exists(dir / "profile.json.gz"); }, 20);
  const std::string fault = judge(dir / "profile.json.gz", needs_allocations);
  return fault.empty() ? outcome : fault;
}

}  // namespace gyre::test
