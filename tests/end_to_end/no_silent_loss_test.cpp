// What a recording lacks is counted or said, and no file takes another's place.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "platform/process/proc.h"
#include "tests/end_to_end/end_to_end.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;

using FailedRotation = EndToEnd;

TEST_F(FailedRotation, IsToldAtOnceInTheStatusAndInTheSummary) {
  output_of({"mkdir", "parts"}, as_user());
  Process process(Strings{installation_.gyre(), "record", "--rotate", "100ms", "-o", "parts/%n.json", "--"} +
                      puppet({"say=ready", "wait"}),
                  as_user());
  const auto status = [&] {
    return output_of({installation_.gyre(), "status", std::to_string(process.pid())});
  };
  process.await_out("ready");
  ASSERT_TRUE(eventually([&] { return exists(dir_ / "parts/2.json"); }));
  output_of({"mv", "parts", "away"}, as_user());
  EXPECT_THAT(process.await_err("\n"), is_one_line_with({"cannot write", "parts/", "No such file"}));
  EXPECT_THAT(status(),
              AllOf(ContainsRegex("files_failed +[1-9]"), ContainsRegex("last_error +cannot write")));
  output_of({"mv", "away", "parts"}, as_user());
  output_of({installation_.gyre(), "stop", std::to_string(process.pid())});

  int files = 0, last = 0;
  for (const auto& entry : std::filesystem::directory_iterator(dir_ / "parts")) {
    ++files;
    last = std::max(last, std::atoi(entry.path().filename().c_str()));
  }
  EXPECT_THAT(status(),
              ContainsRegex(fmt::format("files_written +{}\nfiles_failed +{}\n", files, last - files)));
  EXPECT_THAT(process.finish().err,
              ContainsRegex(fmt::format("lost: {} earlier files? that could not", last - files)));
  EXPECT_EQ(read_profile(dir_ / fmt::format("parts/{}.json", last)).losses.at("filesNotWritten"),
            last - files);
}

using MissingChildren = EndToEnd;

// The limit on descriptors is also that on those in flight to the collector.
TEST_F(MissingChildren, AreCountedWhenTheCollectorsQueueIsFull) {
  for (const char* shell : {"dash", "bash"}) {
    const std::string script =
        "echo ready; read line; ulimit -n 64; for i in $(seq 100); do /bin/true; done; echo done; read line";
    Process process({shell, "-c", script}, preloaded());
    const pid_t collector = collector_of(process, "ready");
    kill(collector, SIGSTOP);
    process.write("\n");
    process.await_out("done");
    kill(collector, SIGCONT);
    process.finish();
    const Profile profile = read_profile(output());
    const double lost = profile.losses.at("processesNotSampled");
    // Each that joins has two descriptors in flight. Those of other tests may have kept seq out too.
    EXPECT_THAT(lost, AllOf(testing::Ge(100 - 64 / 2 - 1), testing::Le(101))) << shell;
    // dash tells which programs it runs. bash forks first, and then only the sum of their time is known.
    const Strings names = profile.process_names();
    EXPECT_TRUE(std::ranges::count(names, "true") == 100 ||
                std::ranges::count(names, "[unseen children]") == 1)
        << shell << testing::PrintToString(names);
    await_no_collector();
  }
}

TEST_F(MissingChildren, AreCountedOnceHoweverTheyAreRun) {
  const std::string script = R"(
import os, subprocess, sys
static = sys.argv[1]
subprocess.run([static])
subprocess.run([static], preexec_fn=lambda: None)
os.waitpid(os.posix_spawn(static, [static], os.environ), 0)
os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)
subprocess.run(['unshare', '-Urn', 'true'])
subprocess.run(['true'])
os.waitpid(os.posix_spawn('/bin/true', ['true'], os.environ), 0)
try: subprocess.run(['no such program'])
except OSError: pass
os.system('true')
del os.environ['LD_PRELOAD']
os.system('true'))";
  const Strings command = {"/usr/bin/python3", "-c", script, program("workloads/puppet_static")};
  ASSERT_EQ(run(record({"--mode", "inside"}) + command, as_user()).status, 0);
  EXPECT_EQ(read_profile(output()).losses.at("processesNotSampled"), 6);
  // The collector's polls reach some of them from outside, if they happen to come in time.
  EXPECT_THAT(profile_of(command).losses.at("processesNotSampled"), AllOf(testing::Ge(1), testing::Le(6)));
}

using MissingSchedstat = EndToEnd;

TEST_F(MissingSchedstat, IsCountedAndNamed) {
  for (const char* contents : {"", "0 0 0\n"}) {
    const std::string script = R"(mount --bind "$0" /proc/$$/task/$$/schedstat && exec env "$@")";
    const Strings launcher = {"unshare",
                              "-Urm",
                              "sh",
                              "-c",
                              script,
                              programs_.write("schedstat", contents),
                              installation_.preload(),
                              "GYRE_OUTPUT=" + output()};
    const RunResult result = run(launcher + puppet({"a=100", "sleep=1000"}), as_user());
    EXPECT_THAT(result.err, is_one_line_with({"waits are not recorded", "schedstat"}));
    const Profile profile = read_profile(output());
    EXPECT_EQ(profile.losses.at("waitsNotSampled"), 1);
    EXPECT_THAT(ms_in(profile, "burn_a"), is_about(100));
  }
}

using PendingRequest = EndToEnd;

TEST_F(PendingRequest, IsAnsweredWhenTheRecordingEnds) {
  Process process(puppet({"a=100", "say=ready", "wait"}), preloaded());
  const pid_t collector = collector_of(process, "ready");
  kill(collector, SIGSTOP);
  kill(collector, SIGTERM);
  process.write("\n");
  // The program has asked for its file once it waits on a futex.
  EXPECT_TRUE(eventually(
      [&] { return proc::read(process.pid(), "wchan").value_or("").find("futex") != std::string::npos; }));
  kill(collector, SIGCONT);
  EXPECT_THAT(process.finish(), testing::FieldsAre(0, 0, false, "ready\n", ""));
  EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(100));
}

class TimeNamespace : public EndToEnd, public testing::WithParamInterface<std::string> {
 protected:
  Strings shifted() const { return {"unshare", "-Ur", "-T", "--monotonic", GetParam(), "-f"}; }
};

TEST_P(TimeNamespace, OfAChildKeepsItsSamplesInOrder) {
  const std::string script =
      R"(puppet=$1; shift; $puppet a=100; "$@" $puppet b=200 leak=10000; $puppet c=100)";
  const Profile profile = profile_of(
      Strings{"sh", "-c", script, "sh", program("workloads/puppet")} + shifted(), {"GYRE_ALLOC=all"});
  const Samples inside = profile.samples().under("burn_b");
  ASSERT_THAT(inside.ms(), is_about(200));
  EXPECT_GT(inside.rows.front().time, profile.samples().under("burn_a").rows.back().time);
  EXPECT_GT(inside.rows.back().time - inside.rows.front().time, 150);
  EXPECT_LT(inside.rows.back().time, profile.samples().under("burn_c").rows.front().time);
  EXPECT_THAT(output_of({installation_.gyre(), "report", output(), "-m", "live", "-f", "folded", "--function",
                         "leak"}),
              HasSubstr("leak"));
}

TEST_P(TimeNamespace, OfTheCollectorAndAChildDiffer) {
  const Strings inner = {"unshare", "-T", "--monotonic", "5000", "-f"};
  output_of(shifted() + record() + inner + puppet({"b=200"}), as_user());
  EXPECT_THAT(ms_in(read_profile(output()), "burn_b"), is_about(200));
}

TEST_P(TimeNamespace, OfAnAttachedProcess) {
  Process target(shifted() + Strings{"sh", "-c", R"(echo $$; exec "$0" say=ready wait b=200)",
                                     program("workloads/puppet")},
                 as_user());
  const std::string pid = std::to_string(std::stoi(target.await_out("ready")));
  Process recorder({installation_.gyre(), "record", "-o", output(), "-p", pid}, as_user());
  recorder.await_err("attached");
  target.finish();
  EXPECT_THAT(recorder.finish().err, HasSubstr("lost: nothing"));
  EXPECT_THAT(ms_in(read_profile(output()), "burn_b"), is_about(200));
}

INSTANTIATE_TEST_SUITE_P(Seconds, TimeNamespace, testing::Values("-1", "100000"));

class OneFileForATree : public EndToEnd {
 protected:
  // A Go program that goes through the loader, and runs its arguments.
  std::string go_launcher() const {
    const std::string source = programs_.copy(source_path("tests/end_to_end/jobs/launcher.go"));
    output_of({"go", "build", "-buildmode=pie", "-o", programs_ / "launcher", source});
    return programs_ / "launcher";
  }
};

TEST_F(OneFileForATree, UnderAGoParent) {
  const std::string launcher = go_launcher();
  const Strings named_again = {"wait", "GYRE_OUTPUT=" + output()};
  for (const Strings& how : {Strings{"wait", "A=1"}, {"leave", "A=1"}, named_again}) {
    SCOPED_TRACE(testing::PrintToString(how));
    EXPECT_EQ(run(Strings{launcher} + how + puppet({"b=200"}), preloaded()).err, "");
    await_no_collector();
    const Profile profile = read_profile(output());
    EXPECT_THAT(profile.process_names(), ElementsAre("launcher", "puppet"))
        << output_of({installation_.gyre(), "report", output()});
    EXPECT_THAT(ms_in(profile, "burn_b"), is_about(200));
    EXPECT_THAT(dir_.list(), ElementsAre("profile.json.gz"));
  }
  unlink(output().c_str());
  output_of(Strings{launcher, "wait", "A=1"} + puppet({"b=200"}), as_user({installation_.preload()}));
  await_no_collector();
  ASSERT_THAT(dir_.list(), testing::SizeIs(1));
  EXPECT_THAT(read_profile(dir_ / dir_.list()[0]).process_names(), ElementsAre("launcher", "puppet"))
      << output_of({installation_.gyre(), "report", dir_ / dir_.list()[0]});
}

TEST_F(OneFileForATree, IsNotReplacedByARecordingWithin) {
  const RunResult result =
      run(record() + puppet({"a=100", "exec"}) + record() + puppet({"b=200"}), as_user());
  EXPECT_THAT(result.err, HasSubstr("belongs to the recording that this one runs in"));
  await_no_collector();
  ASSERT_THAT(dir_.list(), ElementsAre(testing::MatchesRegex("profile-[0-9]+.json.gz"), "profile.json.gz"));
  EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(100));
  EXPECT_THAT(ms_in(read_profile(dir_ / dir_.list()[0]), "burn_b"), is_about(200));
}

using StandardOutput = EndToEnd;

TEST_F(StandardOutput, TakesOneProfileAndNothingElse) {
  const Strings command = puppet({"say=hello", "a=100", "detach", "sleep=300"});
  const RunResult result = run(Strings{installation_.gyre(), "record", "-o", "-", "--"} + command, as_user());
  await_no_collector();
  EXPECT_THAT(result.err, AllOf(HasSubstr("hello\n"), HasSubstr("lost: nothing")));
  EXPECT_THAT(ms_in(read_profile(programs_.write("out.json", result.out)), "burn_a"), is_about(100));
  const std::string out = output_of(puppet({"b=100"}), preloaded({"GYRE_OUTPUT=-"}));
  EXPECT_THAT(ms_in(read_profile(programs_.write("out.json", out)), "burn_b"), is_about(100));
  EXPECT_THAT(dir_.list(), IsEmpty());
}

}  // namespace
}  // namespace gyre::test
