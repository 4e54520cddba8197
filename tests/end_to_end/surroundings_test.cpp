// gyre under emulators, and beside another installation of itself.
#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

class Gvisor : public EndToEnd {
 protected:
  void SetUp() override {
    output_of({"runsc", "--version"});
    if (const RunResult trial = run_inside({"/bin/true"}); trial.status != 0)
      GTEST_SKIP() << "runsc cannot run here: " << trial.err;
  }

  RunResult run_inside(const Strings& command) const {
    return run(
        Strings{"runsc", "--root", state_.path(), "--network=none", "--ignore-cgroups", "do"} + command,
        {.cwd = dir_.path()});
  }

  static void expect_unprofiled_run(const RunResult& result) {
    EXPECT_EQ(result.status, 7) << result;
    EXPECT_EQ(result.out, "child\n");
    EXPECT_THAT(result.err, is_one_line_with({"gVisor", "EINTR", "runs unprofiled"}));
  }

  const Strings job_ = {"/bin/sh", "-c", "/bin/echo child; exit 7"};
  TempDir state_;
};

TEST_F(Gvisor, RunsAPreloadedProgramUnprofiled) {
  expect_unprofiled_run(run_inside(Strings{"/usr/bin/env", installation_.preload()} + job_));
}

TEST_F(Gvisor, RunsARecordedCommandUnprofiled) { expect_unprofiled_run(run_inside(record() + job_)); }

TEST_F(Gvisor, RefusesToAttach) {
  const RunResult result = run_inside({installation_.gyre(), "record", "-p", "1"});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, is_one_line_with({"gVisor"}));
}

using Surroundings = EndToEnd;

TEST_F(Surroundings, ValgrindHasNothingToSay) {
  const Profile profile = profile_of(Strings{"valgrind", "-q"} + puppet({"a=300"}));
  EXPECT_GT(profile.samples().under("main").under("burn_a").count(), 0);
}

class TwoInstallations : public EndToEnd {
 protected:
  static void expect_one_recording(const Profile& profile) {
    EXPECT_EQ(profile.processes.size(), 2);
    EXPECT_THAT(ms_in(profile, "burn_a"), is_about(100));
    EXPECT_THAT(ms_in(profile, "burn_b"), is_about(100));
    EXPECT_THAT(profile.losses, testing::Each(testing::Pair(testing::_, 0)));
  }

  Installation other_;
  const Strings job_ = puppet({"a=100", "fork", "b=100"});
};

TEST_F(TwoInstallations, MakeOneRecordingWhenBothArePreloaded) {
  for (const char* allocations : {"GYRE_ALLOC=off", "GYRE_ALLOC=all"})
    expect_one_recording(profile_of(job_, {installation_.preload() + ":" + other_.library(), allocations}));
}

TEST_F(TwoInstallations, MakeOneRecordingWhenOneRecordsAndTheOtherIsPreloaded) {
  const RunResult result = run(record() + job_, as_user({other_.preload()}));
  EXPECT_EQ(result.status, 0) << result;
  expect_one_recording(read_profile(output()));
}

}  // namespace
}  // namespace gyre::test
