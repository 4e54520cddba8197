// A tree of processes gives one file, in which each has its own track.
#include <fmt/format.h>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"

namespace gyre::test {
namespace {

class ProcessTree : public EndToEnd {
 protected:
  std::string puppet_named(const std::string& name) const {
    output_of({"cp", program("workloads/puppet"), programs_ / name});
    return programs_ / name;
  }
};

double first_time(const Samples& samples) { return samples.rows.at(0).time; }
double last_time(const Samples& samples) { return samples.rows.at(samples.rows.size() - 1).time; }

TEST_F(ProcessTree, OfAScriptHasATrackNameAndLibrariesForEachOnOneClock) {
  const std::string script =
      fmt::format("{} a=100; cd /; {} b=200; true", puppet_named("one"), puppet_named("two"));
  const Profile profile = profile_of({"sh", "-c", script}, {"GYRE_OUTPUT=profile.json.gz"});
  EXPECT_THAT(dir_.list(), ElementsAre("profile.json.gz"));
  EXPECT_EQ(profile.processes[0].name, "sh");
  const Samples one = profile.process("one").samples().under("burn_a");
  const Samples two = profile.process("two").samples().under("burn_b");
  EXPECT_THAT(one.ms(), is_about(100));
  EXPECT_THAT(two.ms(), is_about(200));
  EXPECT_LT(last_time(one), first_time(two));
  const auto library = [](const char* name) { return Contains(testing::Field(&Library::name, name)); };
  EXPECT_THAT(profile.process("two").libraries, AllOf(library("two"), Not(library("one"))));
}

TEST_F(ProcessTree, KeepsBothSidesOfAForkAndOfAnExec) {
  const Profile profile =
      profile_of({puppet_named("one"), "a=100", "fork", "b=200", "exec", puppet_named("two"), "c=100"});
  ASSERT_THAT(profile.process_names(), ElementsAre("one", "one", "two"));
  EXPECT_THAT(profile.processes[0].samples().under("burn_a").ms(), is_about(100));
  EXPECT_THAT(profile.processes[1].samples().under("burn_b").ms(), is_about(200));
  EXPECT_THAT(profile.processes[2].samples().under("burn_c").ms(), is_about(100));
  EXPECT_EQ(profile.processes[1].samples().under("burn_a").ms(), 0);
  EXPECT_EQ(profile.processes[2].pid, profile.processes[1].pid + ".1");
  EXPECT_LT(last_time(profile.processes[1].samples()), first_time(profile.processes[2].samples()));
}

TEST_F(ProcessTree, IsServedByOneCollector) {
  Process shell({"sh", "-c", "\"$0\" fork exec \"$0\" say=ready wait; true", program("workloads/puppet")},
                preloaded());
  shell.await_out("ready");
  EXPECT_THAT(collectors(), testing::SizeIs(1));
  shell.finish();
}

TEST_F(ProcessTree, KeepsAChildThatOutlivesTheFirstProcess) {
  const std::string gate = programs_ / "gate";
  output_of({"mkfifo", "-m666", gate});
  const std::string script = "(read line <\"$1\"; exec \"$0\" b=200) & \"$0\" a=100";
  const RunResult result =
      run(record() + Strings{"sh", "-c", script, program("workloads/puppet"), gate}, as_user());
  const std::string at_first_exit = programs_.copy(output());
  programs_.write("gate", "\n");
  EXPECT_THAT(ms_in(read_profile(at_first_exit), "burn_a"), is_about(100));
  EXPECT_THAT(result.err, HasSubstr("leaves 1 process running"));
  await_no_collector();
  const Profile profile = read_profile(output());
  EXPECT_THAT(ms_in(profile, "burn_a"), is_about(100));
  EXPECT_THAT(ms_in(profile, "burn_b"), is_about(200));
}

TEST_F(ProcessTree, KeepsADaemonWhoseParentLeavesAtOnce) {
  output_of(puppet({"detach", "detach", "b=200"}), preloaded());
  await_no_collector();
  EXPECT_THAT(ms_in(read_profile(output()), "burn_b"), is_about(200));
}

TEST_F(ProcessTree, LeavesChildrenOutOnRequestButFollowsAnExec) {
  const std::string path = program("workloads/puppet");
  const Profile profile =
      profile_of({"sh", "-c", "\"$0\" b=100; exec \"$0\" a=100 fork c=100", path}, {"GYRE_CHILDREN=off"});
  EXPECT_THAT(ms_in(profile, "burn_a"), is_about(100));
  EXPECT_EQ(ms_in(profile, "burn_b") + ms_in(profile, "burn_c"), 0);
  await_no_collector();
  EXPECT_THAT(dir_.list(), ElementsAre("profile.json.gz"));
}

// The reader sees the end of the pipe only if the collector, which is still running, does not hold it.
TEST_F(ProcessTree, HasPipesThatCloseWhenTheProgramClosesThem) {
  const std::string script =
      "exec 4<&0; env \"$0\" sh -c 'exec >&- 2>&- 3>&-; read line <&4' 2>&1 3>&1 | { cat; echo closed; }";
  Process shell({"sh", "-c", script, installation_.preload()}, as_user());
  shell.await_out("closed");
  EXPECT_THAT(collectors(), testing::SizeIs(1));
  shell.finish();
}

// Being a subreaper is inherited over exec, so here the first profiled process is one from its start.
TEST_F(ProcessTree, GivesASubreaperNoChildThatItDidNotMake) {
  const std::string become_subreaper =
      "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execvp('env', sys.argv)";
  const Strings command = {"/usr/bin/python3",
                           "-c",
                           become_subreaper,
                           installation_.preload(),
                           "GYRE_OUTPUT=" + output(),
                           "perl",
                           "-e",
                           "$SIG{CHLD} = sub { print 'signal' }; $x += $_ for 1..3e6; print wait"};
  RunOptions options = as_user();
  options.timeout_seconds = 20;
  EXPECT_EQ(output_of(command, options), "-1");
  EXPECT_GT(await_profile(output()).process("perl").samples().count(), 0);
}

TEST_F(ProcessTree, OfAParallelMakeLoadsInFirefoxProfiler) {
  programs_.write("Makefile", "all: $(shell seq 200)\n$(shell seq 200):\n\t@./puppet a=10\n");
  program("workloads/puppet");
  const Profile profile = profile_of({"make", "-s", "-j2", "-C", programs_.path()});
  EXPECT_THAT(profile.process_names(), Contains("puppet").Times(200));
  EXPECT_THAT(ms_in(profile, "burn_a"), is_about(2000));
  EXPECT_THAT(FirefoxProfiler(output()).query({"profile", "info"}),
              testing::ContainsRegex("across [2-9][0-9][0-9] processes"));
}

}  // namespace
}  // namespace gyre::test
