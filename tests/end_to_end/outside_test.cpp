// Programs and threads that the library cannot reach are sampled from outside, with no flag.
#include <csignal>

#include "platform/process/proc.h"
#include "tests/end_to_end/end_to_end.h"
#include "tests/end_to_end/undisturbed.h"

namespace gyre::test {
namespace {

using testing::DoubleNear;

class Outside : public EndToEnd {
 protected:
  std::string job(const std::string& variant) const { return program("workloads/three_parts_" + variant); }

  // `late_ms` is how much of the start may pass before the collector notices.
  static void expect_three_parts(const Samples& all, double times = 1, double late_ms = 0) {
    const Samples samples = all.running().under("serve");
    SCOPED_TRACE(testing::Message() << "with no stack: " << all.under("[kernel]").cpu_ms()
                                    << " ms in the kernel, and " << all.under("[not sampled]").cpu_ms()
                                    << " ms more");
    const auto ms = [&](const char* caller, const char* part) {
      return samples.under(caller).under(part).cpu_ms() / times;
    };
    EXPECT_THAT(ms("read_request", "parse"), AllOf(testing::Gt(270 - late_ms), testing::Lt(330)));
    EXPECT_THAT(ms("answer_request", "compute"), DoubleNear(200, 20));
    EXPECT_THAT(ms("send_reply", "render"), DoubleNear(100, 10));
  }

  static void expect_nothing_lost(const Profile& profile) {
    EXPECT_THAT(profile.losses, testing::Each(testing::Pair(testing::_, 0)));
  }
};

class EachKindOfProgram : public Outside, public testing::WithParamInterface<std::string> {};

TEST_P(EachKindOfProgram, GivesItsFunctionsTheirTime) {
  const Profile profile = undisturbed([&] { return recording_of({job(GetParam())}); });
  expect_three_parts(profile.samples().under("main"));
  EXPECT_EQ(profile.processes.size(), 1);
  expect_nothing_lost(profile);
}

TEST_P(EachKindOfProgram, GivesThemUnderAnAttach) {
  const Profile profile = undisturbed([&] {
    Process process({job(GetParam()), "wait"}, as_user());
    return attach_to({&process});
  });
  expect_three_parts(profile.samples());
}

INSTANTIATE_TEST_SUITE_P(Outside, EachKindOfProgram,
                         testing::Values("static_glibc", "static_musl", "dynamic_musl", "debug_frame"),
                         [](const auto& kind) { return kind.param; });

// On a crowded machine the collector can take a while to notice a program, hence the naps.
TEST_F(Outside, ReachesAnyProgramInATreeOnce) {
  const std::string script = R"("$0" nap & "$1" nap & env -i "$2" nap; "$2"; wait)";
  const Profile profile =
      recording_of({"sh", "-c", script, job("static_glibc"), job("dynamic_musl"), job("dynamic")});
  size_t jobs = 0;
  for (const ProcessTrack& process : profile.processes) {
    if (!process.name.starts_with("three_parts")) continue;
    ++jobs;
    EXPECT_THAT(process.samples().running().under("main").under("serve").cpu_ms(), DoubleNear(600, 60));
  }
  EXPECT_EQ(jobs, 4);
}

TEST_F(Outside, ReachesAMuslChildOfAPreloadedProgram) {
  expect_three_parts(profile_of({"sh", "-c", R"("$0" nap; true)", job("dynamic_musl")}).samples());
}

TEST_F(Outside, FollowsAForkOfAStaticProgram) {
  const Profile profile = recording_of({job("static_musl"), "fork"});
  ASSERT_EQ(profile.processes.size(), 2);
  expect_three_parts(profile.processes[1].samples());
  EXPECT_GT(profile.processes[0].samples().under("main").with_leaf_category("Blocked").ms(), 500);
}

TEST_F(Outside, ReachesAThreadFromABareClone) {
  expect_three_parts(recording_of({job("dynamic"), "bare"}).samples(), 1, 200);
}

TEST_F(Outside, ReachesAThreadThatHasBlockedEverySignal) {
  expect_three_parts(recording_of({job("dynamic"), "block"}).samples(), 1, 200);
}

TEST_F(Outside, CopiesMoreOfAStackThatWasCut) {
  const Profile profile = recording_of({job("static_glibc"), "large"});
  expect_three_parts(profile.samples());
  EXPECT_GT(profile.losses.at("stackCut"), 0);
  EXPECT_THAT(profile.samples().under("main").under("compute").cpu_ms(), DoubleNear(200, 20));
}

TEST_F(Outside, LoadsNothingInThatMode) {
  const std::string script = R"(grep -c gyre /proc/$$/maps; env | grep -c 'GYRE\|LD_'; exec "$0")";
  const RunResult result =
      run(record({"--mode", "outside"}) + Strings{"sh", "-c", script, job("dynamic")}, as_user());
  EXPECT_EQ(result.out, "0\n0\n") << result;
  expect_three_parts(read_profile(output()).samples().under("main"));
}

TEST_F(Outside, RefusesWhatNeedsTheLibrary) {
  for (const Strings& flags : {Strings{"--alloc", "on"}, {"--start", "signal:USR2"}}) {
    const RunResult result = run(record(Strings{"--mode", "outside"} + flags) + Strings{"true"}, as_user());
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, is_one_line_with({"--mode outside"}));
  }
}

TEST_F(Outside, IsLeftOutInTheModeInside) {
  const RunResult result = run(record({"--mode", "inside"}) + Strings{job("dynamic_musl")}, as_user());
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, AllOf(HasSubstr("musl"), HasSubstr("1 process not sampled")));
}

TEST_F(Outside, StartsDumpsAndStopsOnRequest) {
  Process process(
      record({"--start", "manual"}) + Strings{job("static_glibc"), "serve", "wait", "serve", "say"},
      as_user());
  const auto tell = [&](const Strings& words) {
    output_of(Strings{installation_.gyre(), words[0], std::to_string(process.pid())} +
                  Strings(words.begin() + 1, words.end()),
              as_user());
  };
  process.await_out("ready");
  tell({"start"});
  process.write("\n");
  process.await_out("done");
  tell({"dump", "-o", dir_ / "dump.json"});
  expect_three_parts(read_profile(dir_ / "dump.json").samples());
  tell({"stop"});
  expect_three_parts(read_profile(output()).samples());
  EXPECT_EQ(process.finish().status, 0);
}

TEST_F(Outside, RotatesWithNoGapOrOverlap) {
  output_of(
      {installation_.gyre(), "record", "-o", "part-%n.json", "--rotate", "150ms", "--", job("static_glibc")},
      as_user());
  Samples all;
  for (const std::string& name : dir_.list()) {
    const Samples part = read_profile(dir_ / name).samples();
    all.rows.insert(all.rows.end(), part.rows.begin(), part.rows.end());
  }
  EXPECT_GT(dir_.list().size(), 2);
  expect_three_parts(all);
}

TEST_F(Outside, FitsAThousandThreadsInTheUsualLockedMemory) {
  const Profile profile = recording_of(puppet({"idle=1000", "sleep=1500", "b=300"}), {"--mode", "outside"},
                                       {"prlimit", "--memlock=8388608"});
  EXPECT_EQ(profile.thread_names().size(), 1001);
  EXPECT_THAT(ms_in(profile, "burn_b"), is_about(300));
}

// The job stays on one CPU, since perf tells of a ring's losses only with the next record in that ring.
TEST_F(Outside, CountsWhatAStoppedCollectorMisses) {
  Process process(Strings{"taskset", "-c", std::to_string(sched_getcpu())} + record({"-i", "100us"}) +
                      Strings{job("static_glibc"), "wait", "serve", "say", "serve"},
                  as_user());
  const pid_t collector = collector_of(process, "ready");
  kill(collector, SIGSTOP);
  process.write("\n");
  process.await_out("done");
  kill(collector, SIGCONT);
  EXPECT_THAT(process.finish().err, HasSubstr("of perf, as its ring was full"));
  const Profile profile = read_profile(output());
  EXPECT_NEAR(profile.samples().running().under("serve").count() + profile.losses.at("perfRecordsLost"),
              12'000, 2'400);
}

class WholeService : public Outside, public testing::WithParamInterface<std::string> {};

// Each shell has a child from before the attach, and then runs another program.
TEST_P(WholeService, IsRecordedByOneAttach) {
  const Strings service = {"sh", "-c", R"("$0" wait; "$0" nap; true)", job("dynamic")};
  Process first(service, as_user());
  Process second(service, as_user());
  const Profile profile = attach_to({&first, &second}, {"--mode", GetParam()});
  expect_three_parts(profile.samples().under("main"), 4);
}

INSTANTIATE_TEST_SUITE_P(Outside, WholeService, testing::Values("auto", "outside"),
                         [](const auto& mode) { return mode.param; });

TEST_F(Outside, LeavesChildrenAloneIfAsked) {
  Process service({"sh", "-c", R"("$0" wait; true)", job("static_glibc")}, as_user());
  EXPECT_THAT(attach_to({&service}, {"--children", "off"}).process_names(), ElementsAre("sh"));
}

class WithoutPerf : public Outside {
 protected:
  Strings launcher(const std::string& way = "error") const {
    return {program("hosts/launcher_without_perf"), way};
  }

  // A stop stands for all the time since the last one, which a busy machine can delay.
  static void expect_about_three_parts(const Profile& profile) {
    const Samples samples = profile.samples().running().under("main");
    EXPECT_THAT(samples.under("read_request").under("parse").cpu_ms(), is_about(300));
    EXPECT_THAT(samples.under("answer_request").under("compute").cpu_ms(), is_about(200));
    EXPECT_THAT(samples.under("send_reply").under("render").cpu_ms(), is_about(100));
    EXPECT_THAT(profile.notes, Contains(HasSubstr("by stopping its running threads")));
  }
};

TEST_F(WithoutPerf, AStaticProgramIsSampledByStops) {
  expect_about_three_parts(recording_of({job("static_glibc")}, {}, launcher("older")));
  expect_about_three_parts(recording_of({job("dynamic_musl")}, {}, launcher()));
}

TEST_F(WithoutPerf, SoIsAnyOtherIfAsked) {
  expect_about_three_parts(recording_of({job("debug_frame")}, {"--mode", "outside"}, launcher()));
}

#ifdef __aarch64__
TEST_F(WithoutPerf, AProgramWhoseCallsCannotBeRepeatedIsLeftAlone) {
  const Profile profile = recording_of({job("static_musl")}, {}, launcher());
  EXPECT_THAT(profile.notes, Contains(AllOf(HasSubstr("cannot be stopped"), HasSubstr("could not repeat"))));
  EXPECT_EQ(profile.samples().under("serve").count(), 0);
}
#endif

TEST_F(WithoutPerf, SoItIsUnderAnAttach) {
  Process process(launcher() + Strings{job("static_musl"), "wait"}, as_user());
  expect_about_three_parts(attach_to({&process}, {}, launcher()));
}

TEST_F(WithoutPerf, StopsChangeNothingThatAProgramSees) {
  for (const std::string host : {"blocking_calls", "own_signals", "whole_transfers"}) {
    const Profile profile = recording_of({program("hosts/host_" + host)}, {"--mode", "outside"}, launcher());
    EXPECT_GT(profile.samples().under("host_work").count(), 0) << host;
  }
}

// musl cancels a thread only at its own system call instruction.
TEST_F(WithoutPerf, ASplitWriteIsWholeAndCanBeCancelled) {
  // Every run must end well. One in which the writer was never found running has shown nothing.
  const std::string writer = program("workloads/cancelled_writer_static_musl");
  EXPECT_TRUE(eventually([&] {
    return recording_of({writer}, {}, launcher()).samples().running().under("write_on").count() > 0;
  }));
}

// An exec waits for the tracer of the threads that it kills.
TEST_F(WithoutPerf, ABusyProgramCanExecuteAnother) {
  Strings command;
  for (int i = 0; i < 12; ++i)
    command = command + Strings{program("workloads/puppet_static"), "busy=5", "a=20", "exec"};
  command = command + Strings{program("workloads/puppet_static"), "b=300"};
  EXPECT_GT(ms_in(recording_of(command, {}, launcher()), "burn_b"), 0);
}

TEST_F(WithoutPerf, AProgramOutlivesItsCollectorAmidTransfers) {
  Process process(launcher() + record({"--mode", "outside"}) + Strings{program("hosts/host_whole_transfers")},
                  as_user());
  pid_t collector = 0;
  ASSERT_TRUE(eventually([&] {
    for (const pid_t pid : collectors()) {
      if (proc::read(pid, "comm") == "gyre stopper\n")
        collector = static_cast<pid_t>(proc::number_in(proc::status(pid, pid), "PPid"));
    }
    return collector != 0;
  }));
  usleep(200'000);
  kill(collector, SIGKILL);
  EXPECT_EQ(process.finish().out, "ok\n");
}

TEST_F(WithoutPerf, SaysWhyAProgramCannotBeStopped) {
  const Profile profile =
      recording_of({"gdb", "-batch", "-nx", "-ex", "run", job("static_musl")}, {}, launcher());
  EXPECT_THAT(profile.notes, Contains(AllOf(HasSubstr("cannot be stopped"), HasSubstr("traced by gdb"))));
  EXPECT_THAT(output_of({installation_.gyre(), "report", output()}), HasSubstr("% out of reach"));
}

}  // namespace
}  // namespace gyre::test
