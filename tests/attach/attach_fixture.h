#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "platform/process/blocked_call.h"
#include "platform/process/proc.h"
#include "tests/support/files.h"
#include "tests/support/installation.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {

using testing::AllOf;
using testing::HasSubstr;

inline std::string program(const std::string& name) { return build_path("tests/attach/programs/" + name); }

inline double cpu_ms_of(pid_t pid) {
  double total = 0;
  for (const pid_t tid : proc::threads(pid))
    total += std::atof(proc::read(pid, tid, "schedstat").value_or("").c_str());
  return total / 1e6;
}

class Attach : public testing::Test {
 protected:
  void start(const Strings& command, const RunOptions& options = {}) {
    process_.emplace(command, options);
    process_->await_out("ready");
    pid_ = process_->pid();
  }

  void await_sleep() const {
    ASSERT_TRUE(eventually([&] { return blocked_call(pid_, pid_).has_value(); }));
  }

  void await_sleep_of_all() const {
    for (const pid_t tid : proc::threads(pid_))
      ASSERT_TRUE(eventually([&] { return blocked_call(pid_, tid).value_or(BlockedCall()).number >= 0; }));
  }

  // A stop counts as one.
  uint64_t sleeps_of(pid_t tid) const {
    return proc::number_in(proc::read(pid_, tid, "status").value_or(""), "voluntary_ctxt_switches");
  }

  Strings command() const { return {gyre_, "record", "-p", std::to_string(pid_), "-o", output_}; }

  // It fails where the library cannot be loaded.
  RunResult attach_briefly() const {
    Strings brief = command();
    brief.insert(brief.end(), {"-d", "20ms", "--mode", "inside"});
    return run(brief, options_);
  }

  // Records from before `action` to after it, and ends as Ctrl-C does.
  Profile record(const std::function<void()>& action) const {
    Process recorder(command(), options_);
    recorder.await_err("attached");
    action();
    recorder.signal(SIGINT);
    const RunResult result = recorder.finish();
    EXPECT_EQ(result.status, 0) << result;
    return read_profile(output_);
  }

  Profile record_cpu_ms(double ms) const {
    return record([&] {
      const double end = cpu_ms_of(pid_) + ms;
      EXPECT_TRUE(eventually([&] { return cpu_ms_of(pid_) >= end; }));
    });
  }

  void expect_work_is_seen() const {
    const Profile profile = record_cpu_ms(200);
    EXPECT_GT(profile.samples().under("work_until_told").under("host_work").ms(), 150);
    EXPECT_THAT(profile.losses, testing::Each(testing::Pair(testing::_, 0)));
  }

  void expect_refusal(const std::string& cause, const std::string& way_out) const {
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, AllOf(HasSubstr(cause), HasSubstr(way_out)));
    EXPECT_FALSE(exists(output_));
  }

  void expect_no_harm() {
    kill(pid_, SIGUSR1);
    const RunResult result = process_->finish();
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(result.err, "");
  }

  void use_unprivileged_gyre() {
    gyre_ = installation_.emplace().gyre();
    options_.unprivileged = true;
  }

  const TempDir dir_;
  const std::string output_ = dir_ / "profile.json";
  std::optional<Installation> installation_;
  std::string gyre_ = gyre_path();
  RunOptions options_;
  std::optional<Process> process_;
  pid_t pid_ = 0;
};

}  // namespace gyre::test
