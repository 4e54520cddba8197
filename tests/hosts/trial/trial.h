#pragma once

#include <string>
#include <vector>

#include "tests/support/installation.h"
#include "tests/support/process.h"

namespace gyre::test {

struct Conditions {
  bool unprivileged = false;
  std::string interval;
  std::string clock;  // GYRE_CLOCK, or "outside" for `gyre record --mode outside` in place of LD_PRELOAD
  Strings more_variables{};
};

// Each user that the caller can be, at 1ms and 100us, on both clocks and from outside.
std::vector<Conditions> all_conditions();

std::string describe(const Conditions& conditions);

struct PlannedRun {
  std::string host;
  Conditions conditions;
};

// The rows of tests/hosts/conditions.txt.
std::vector<PlannedRun> planned_runs();

// How the result of a run begins if the system does not let the host reach its subject.
inline constexpr std::string_view kSkipped = "skipped: ";

// Without their "host_", sorted.
Strings host_names();

// Runs hosts as a user would: against an installation, with nothing of the checkout in use.
class Trial {
 public:
  Trial();

  // Each returns what went wrong, or nothing. A host passes if it prints "ok" and exits with 0 within 20 s.
  std::string run_plain(const std::string& host) const;
  // With the library preloaded, and a recording that is never started.
  std::string run_stopped(const std::string& host) const;
  // It must also leave a profile with samples in host_work and, if allocations are sampled, in host_alloc.
  std::string run_profiled(const std::string& host, const Conditions& conditions) const;

 private:
  std::string run_host(const std::string& host, RunOptions options, Strings launcher = {}) const;

  Installation installation_;
};

}  // namespace gyre::test
