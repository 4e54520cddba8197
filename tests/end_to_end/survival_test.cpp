// The profile outlives the program, the program outlives the collector, and a recording can go on for ever.
#include <fmt/format.h>

#include <csignal>

#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

using ProgramEnds = EndToEnd;

TEST_F(ProgramEnds, AbruptlyAndKeepsItsStatusAndItsProfile) {
  const std::pair<std::string, int> endings[] = {
      {"fault", 128 + SIGSEGV}, {"abort", 128 + SIGABRT}, {"_exit=3", 3}, {"raise=9", 128 + SIGKILL}};
  for (const auto& [ending, status] : endings) {
    SCOPED_TRACE(ending);
    EXPECT_EQ(run(puppet({"a=200", ending}), preloaded()).status, status);
    EXPECT_THAT(ms_in(await_profile(output()), "burn_a"), is_about(200));
    await_no_collector();
    unlink(output().c_str());
  }
}

TEST_F(ProgramEnds, ByASignalToItsWholeGroupAndKeepsItsProfile) {
  for (const bool under_record : {false, true}) {
    for (const auto& [signal, ms] : {std::pair(SIGINT, 200), {SIGKILL, 2000}}) {
      SCOPED_TRACE(fmt::format("signal {}, under record: {}", signal, under_record));
      const Strings command = puppet({fmt::format("a={}", ms), "say=ready", "b=60000"});
      Process process(under_record ? record() + command : command, under_record ? as_user() : preloaded());
      process.await_out("ready");
      process.signal_group(signal);
      EXPECT_EQ(process.finish().status, 128 + signal);
      EXPECT_THAT(ms_in(await_profile(output()), "burn_a"), is_about(ms));
      await_no_collector();
      unlink(output().c_str());
    }
  }
}

class CollectorFails : public EndToEnd {
 protected:
  // Does `harm` to the collector of a running program, which must finish as if nothing had happened.
  std::string complaint_after(const std::function<void(pid_t)>& harm) const {
    Process process(puppet({"a=100", "say=ready", "wait", "thread=late", "b=100", "say=done", "exit=7"}),
                    preloaded());
    process.await_out("ready");
    harm(the_collector());
    const RunResult result = process.finish();
    EXPECT_THAT(result, testing::FieldsAre(7, 0, false, "ready\ndone\n", testing::_));
    return result.err;
  }
};

TEST_F(CollectorFails, Killed) {
  EXPECT_THAT(complaint_after([](pid_t collector) { kill(collector, SIGKILL); }),
              is_one_line_with({"collector"}));
  EXPECT_THAT(dir_.list(), IsEmpty());
}

TEST_F(CollectorFails, StoppedAndWritesTheFileOnceContinued) {
  EXPECT_THAT(complaint_after([](pid_t collector) { kill(collector, SIGSTOP); }),
              is_one_line_with({"collector"}));
  kill(the_collector(), SIGCONT);
  EXPECT_THAT(ms_in(await_profile(output()), "burn_a"), is_about(100));
}

TEST_F(CollectorFails, ToWriteAndLeavesTheOlderFileWhole) {
  dir_.write("profile.json.gz", "older");
  const auto limit_file_size = [&](pid_t collector) {
    output_of({"prlimit", "--fsize=200", "--pid", std::to_string(collector)}, as_user());
  };
  EXPECT_THAT(complaint_after(limit_file_size), is_one_line_with({"profile.json.gz", "File too large"}));
  await_no_collector();
  EXPECT_THAT(dir_.list(), ElementsAre("profile.json.gz"));
  EXPECT_EQ(read_file(output()), "older");
}

TEST_F(CollectorFails, OnAFullDisk) {
  EXPECT_THAT(run(puppet({"a=50", "exit=7"}), preloaded({"GYRE_OUTPUT=/dev/full"})),
              testing::FieldsAre(7, 0, false, "", is_one_line_with({"/dev/full", "No space left"})));
}

TEST_F(CollectorFails, Missing) {
  ASSERT_EQ(unlink(installation_.gyre().c_str()), 0);
  EXPECT_THAT(run(puppet({"a=50", "exec", "sh", "-c", "/bin/echo ran; exit 7"}), preloaded()),
              testing::FieldsAre(7, 0, false, "ran\n", is_one_line_with({"bin/gyre"})));
}

TEST_F(CollectorFails, KilledAndLaterChildrenStillRun) {
  Process shell({"sh", "-c", "echo ready; read line; for i in 1 2 3; do /bin/echo $i; done"}, preloaded());
  shell.await_out("ready");
  kill(the_collector(), SIGKILL);
  EXPECT_THAT(shell.finish(), testing::FieldsAre(0, 0, false, "ready\n1\n2\n3\n", testing::_));
}

TEST_F(CollectorFails, ToKeepUpAndCountsWhatTheRingLost) {
  Process process(puppet({"a=50", "say=ready", "wait", "b=1000", "say=done", "wait"}),
                  preloaded({"GYRE_BUFFER=64K", "GYRE_INTERVAL=100us"}));
  process.await_out("ready");
  const pid_t collector = the_collector();
  kill(collector, SIGSTOP);
  process.write("\n");
  process.await_out("done");
  kill(collector, SIGCONT);
  ASSERT_EQ(process.finish().status, 0);
  const Profile profile = read_profile(output());
  const double kept = ms_in(profile, "burn_b");
  EXPECT_THAT(kept, AllOf(testing::Gt(0), testing::Lt(500)));
  EXPECT_THAT(kept + profile.losses.at("ringLapped") * profile.interval, is_about(1000));
}

TEST_F(CollectorFails, NotUnderAFilterThatKillsForPerf) {
  const Strings launcher = {program("hosts/launcher_without_perf"), "kill", "env", installation_.preload(),
                            "GYRE_OUTPUT=" + output()};
  output_of(launcher + puppet({"a=300"}), as_user());
  EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(300));
}

using FlightRecorder = EndToEnd;

TEST_F(FlightRecorder, KeepsOnlyTheNewestByDuration) {
  const Profile profile = profile_of(puppet({"a=200", "b=2000", "c=100"}), {"GYRE_HISTORY=1s"});
  EXPECT_EQ(ms_in(profile, "burn_a"), 0);
  EXPECT_THAT(ms_in(profile, "burn_c"), is_about(100));
  const std::vector<Sample> rows = profile.samples().rows;
  EXPECT_NEAR(rows.back().time - rows.front().time, 1000, 300);
  EXPECT_GT(profile.losses.at("historyTrimmed"), 1000);
}

TEST_F(FlightRecorder, KeepsOnlyTheNewestBySizeTablesIncluded) {
  const Profile profile =
      profile_of(puppet({"b=100", "wander=15000", "c=100"}), {"GYRE_HISTORY=1M", "GYRE_INTERVAL=100us"});
  EXPECT_EQ(ms_in(profile, "burn_b"), 0);
  EXPECT_THAT(ms_in(profile, "burn_c"), is_about(100));
  EXPECT_GT(profile.losses.at("historyTrimmed"), 0);
}

TEST_F(FlightRecorder, RotatesWithNoGapOrOverlap) {
  output_of(puppet({"a=2000"}), preloaded({"GYRE_ROTATE=500ms", "GYRE_OUTPUT=part-%n.json"}));
  await_no_collector();
  std::map<double, double> spans;  // from the first sample of each file to its last
  double total = 0;
  for (const std::string& name : dir_.list()) {
    const Profile part = read_profile(dir_ / name);
    const Samples samples = part.samples().under("burn_a");
    total += samples.ms();
    if (samples.count() > 0)
      spans[part.start_time + samples.rows.front().time] = part.start_time + samples.rows.back().time;
  }
  EXPECT_NEAR(total, 2000, 60);
  EXPECT_GE(spans.size(), 3U);
  double previous_end = 0;
  for (const auto& [start, end] : spans) EXPECT_GT(start, std::exchange(previous_end, end));
}

using ManyThreads = EndToEnd;

TEST_F(ManyThreads, ShowTheirTrueTimeUnderTightLimits) {
  for (const char* locked : {"--memlock=8388608", "--memlock=65536"}) {
    const Strings launcher = {"prlimit", "--nofile=1024",         locked,
                              "env",     installation_.preload(), "GYRE_OUTPUT=" + output()};
    output_of(launcher + puppet({"crowd=2000"}), as_user());
    const Profile profile = read_profile(output());
    EXPECT_THAT(ms_in(profile, "burn_b"), is_about(20 * 50)) << locked;
    EXPECT_EQ(profile.losses.at("threadsNotSampled"), 0);
  }
}

using Privacy = EndToEnd;

TEST_F(Privacy, TheFileIsItsOwnersAlone) {
  profile_of({"sh", "-c", "umask 0"});
  EXPECT_EQ(output_of({"stat", "-c%a", output()}), "600\n");
}

TEST_F(Privacy, AnotherUserCannotControlARecording) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can be two users";
  RunOptions as_root = preloaded();
  as_root.unprivileged = false;
  Process process(puppet({"a=50", "say=ready", "wait", "b=100"}), as_root);
  process.await_out("ready");
  const std::string pid = std::to_string(process.pid());
  for (const Strings& request : {Strings{"status", pid}, {"stop", pid}, {"dump", pid, "-o", "copy.json"}})
    EXPECT_NE(run(Strings{installation_.gyre()} + request, as_user()).status, 0) << request[0];
  EXPECT_THAT(dir_.list(), IsEmpty());
  output_of({installation_.gyre(), "status", pid});
  process.finish();
  EXPECT_THAT(ms_in(read_profile(output()), "burn_b"), is_about(100));
}

}  // namespace
}  // namespace gyre::test
