// The GYRE_ variables, and `gyre record`.
#include <fmt/format.h>

#include <csignal>
#include <regex>

#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

using Variables = EndToEnd;

TEST_F(Variables, NoneIsNeededAndNothingIsPrinted) {
  Process process(puppet({"a=200", "say=done", "exit=7"}), as_user({installation_.preload()}));
  EXPECT_THAT(process.finish(), testing::FieldsAre(7, 0, false, "done\n", ""));
  const std::string name = fmt::format("gyre-{}.json.gz", process.pid());
  ASSERT_THAT(dir_.list(), ElementsAre(name));
  output_of({"gzip", "--test", dir_ / name});

  const Profile profile = read_profile(dir_ / name);
  EXPECT_THAT(ms_in(profile, "burn_a"), is_about(200));
  EXPECT_EQ(profile.process("puppet").pid, std::to_string(process.pid()));
  EXPECT_NEAR(profile.start_time / 1000, time(nullptr), 120);
  EXPECT_THAT(profile.losses, testing::Each(testing::Pair(testing::_, 0)));
}

TEST_F(Variables, OutputIsAPatternAndItsEndingChoosesPlainText) {
  Process process(puppet({"a=20"}), preloaded({"GYRE_OUTPUT=é %p_%n_%t.json"}));
  process.finish();
  ASSERT_THAT(
      dir_.list(),
      ElementsAre(testing::MatchesRegex(fmt::format("é {}_[0-9]+_[0-9][-0-9T_.]+\\.json", process.pid()))));
  EXPECT_EQ(output_of({"head", "-c1", dir_ / dir_.list()[0]}), "{");
}

TEST_F(Variables, AnInstallationCanBeMoved) {
  output_of({"mv", installation_.prefix() + "/bin", installation_.prefix() + "/lib", programs_.path()});
  EXPECT_THAT(ms_in(profile_of(puppet({"a=100"}), {"LD_PRELOAD=" + programs_ / "lib/libgyre.so"}), "burn_a"),
              is_about(100));
}

TEST_F(Variables, IntervalSetsTheRate) {
  for (const auto& [text, ms] : {std::pair("100us", 0.1), {"250us", 0.25}, {"10ms", 10.0}}) {
    const Profile profile = profile_of(puppet({"a=400"}), {std::string("GYRE_INTERVAL=") + text});
    EXPECT_DOUBLE_EQ(profile.interval, ms);
    EXPECT_THAT(ms_in(profile, "burn_a"), is_about(400)) << text;
  }
}

TEST_F(Variables, ThreadsSelectsByName) {
  const Profile profile =
      profile_of(puppet({"a=100", "thread=io-1", "thread=gc", "thread=other"}), {"GYRE_THREADS=io-*,gc"});
  EXPECT_GT(profile.thread("io-1").samples.count(), 0);
  EXPECT_GT(profile.thread("gc").samples.count(), 0);
  EXPECT_THAT(profile.thread_names(), Not(Contains("other")));
  EXPECT_EQ(ms_in(profile, "burn_a"), 0);
}

TEST_F(Variables, WaitsCanBeLeftOut) {
  EXPECT_GT(profile_of({"sleep", "0.5"}).samples().with_leaf_category("Blocked").ms(), 300);
  EXPECT_EQ(profile_of({"sleep", "0.5"}, {"GYRE_WAITS=off"}).samples().with_leaf_category("Blocked").ms(), 0);
}

TEST_F(Variables, StartCanBeDelayed) {
  Process process(puppet({"a=50", "wait", "b=400"}), preloaded({"GYRE_START=2s"}));
  sleep(3);
  ASSERT_EQ(process.finish().status, 0);
  const Profile profile = read_profile(output());
  EXPECT_EQ(ms_in(profile, "burn_a"), 0);
  EXPECT_GT(ms_in(profile, "burn_b"), 250);
}

TEST_F(Variables, StopWritesTheFileWhileTheProgramRunsOn) {
  Process process(puppet({"a=50", "wait", "b=100"}), preloaded({"GYRE_STOP=1s"}));
  EXPECT_THAT(ms_in(await_profile(output()), "burn_a"), is_about(50));
  EXPECT_TRUE(process.running());
  EXPECT_EQ(process.finish().status, 0);
  await_no_collector();
  EXPECT_THAT(dir_.list(), ElementsAre("profile.json.gz"));
  EXPECT_EQ(ms_in(read_profile(output()), "burn_b"), 0);
}

TEST_F(Variables, AManualStartThatNeverComesLeavesNoFile) {
  EXPECT_EQ(run(puppet({"a=100"}), preloaded({"GYRE_START=manual"})).status, 0);
  await_no_collector();
  EXPECT_THAT(dir_.list(), IsEmpty());
}

TEST_F(Variables, OneSignalTogglesAndEachStopWritesANewFile) {
  const Strings burners = {"a", "b", "c"};
  Strings steps;
  for (const std::string& burner : burners)
    steps = steps + Strings{"template=50",   "say=before " + burner, "wait",
                            burner + "=400", "say=after " + burner,  "wait"};
  Process process(puppet(steps), preloaded({"GYRE_START=signal:USR2", "GYRE_STOP=signal:USR2"}));

  Strings seen;
  for (const std::string& burner : burners) {
    process.await_out("before " + burner);
    process.signal(SIGUSR2);
    process.write("\n");
    process.await_out("after " + burner);
    process.signal(SIGUSR2);
    std::string name;
    ASSERT_TRUE(eventually([&] {
      for (const std::string& entry : dir_.list())
        if (entry[0] != '.' && std::count(seen.begin(), seen.end(), entry) == 0) name = entry;
      return !name.empty();
    }));
    seen.push_back(name);
    const Profile profile = read_profile(dir_ / name);
    EXPECT_GT(ms_in(profile, "burn_" + burner), 250);
    EXPECT_EQ(ms_in(profile, "burn_a") + ms_in(profile, "burn_b") + ms_in(profile, "burn_c"),
              ms_in(profile, "burn_" + burner));
    EXPECT_EQ(ms_in(profile, "stage::act<int>(int)"), 0);
    process.write("\n");
  }
  EXPECT_EQ(process.finish().status, 0);
  await_no_collector();
  EXPECT_THAT(dir_.list(), testing::UnorderedElementsAreArray(seen));
}

struct BadValue {
  std::string variable, flag, value, accepted;
};

const BadValue kBadValues[] = {
    {"GYRE_INTERVAL", "--interval", "fast", "100us"},
    {"GYRE_INTERVAL", "--interval", "1", "100us"},
    {"GYRE_INTERVAL", "--interval", "99us", "100us"},
    {"GYRE_INTERVAL", "--interval", "2s", "1s"},
    {"GYRE_START", "--start", "soon", "manual"},
    {"GYRE_START", "--start", "signal:KILL", "signal:"},
    {"GYRE_STOP", "--stop", "signal:NONE", "exit"},
    {"GYRE_CLOCK", "--clock", "wall\nclock", "timer"},
    {"GYRE_BUFFER", "--buffer", "1K", "64K"},
    {"GYRE_BUFFER", "--buffer", "2G", "1G"},
    {"GYRE_HISTORY", "--history", "long", "duration"},
    {"GYRE_ROTATE", "--rotate", "0s", "off"},
    {"GYRE_WAITS", "--waits", "maybe", "off"},
    {"GYRE_COUNTERS", "--counters", "rss,heat", "power"},
    {"GYRE_ALLOC", "--alloc", "some", "all"},
    {"GYRE_CHILDREN", "--children", "2", "off"},
    {"GYRE_RUNTIMES", "--runtimes", "ruby", "off"},
    {"GYRE_COMMAND_LINES", "--command-lines", "secret", "off"},
};

TEST_F(Variables, ABadValueGetsOneLineAndTheProgramRunsUnprofiled) {
  for (const BadValue& bad : kBadValues) {
    const RunResult result = run(puppet({"exec", "bash", "-c", "/bin/echo ran; exit 7"}),
                                 preloaded({bad.variable + "=" + bad.value}));
    EXPECT_THAT(result,
                testing::FieldsAre(7, 0, false, "ran\n", is_one_line_with({bad.variable, bad.accepted})))
        << bad.value;
  }
  await_no_collector();
  EXPECT_THAT(dir_.list(), IsEmpty());
}

// bash writes to the strings of its environment, those that gyre has added included.
TEST_F(Variables, BashRunsOnWhenThereIsNoRecording) {
  EXPECT_THAT(run({"bash", "-c", "exit 7"}, preloaded({"GYRE_INTERVAL=fast"})),
              testing::FieldsAre(7, 0, false, "", is_one_line_with({"unprofiled"})));
}

TEST_F(Variables, ACollectorThatMayNotBeRunIsNamed) {
  const Installation broken;
  output_of({"chmod", "a-x", broken.gyre()});
  Process program(puppet({"say=ready", "wait"}), as_user({broken.preload()}));
  program.await_out("ready");
  EXPECT_THAT(program.err(), testing::ContainsRegex("forbids this process to run .*bin/gyre"));
  EXPECT_THAT(run({installation_.gyre(), "status", std::to_string(program.pid())}).err,
              testing::HasSubstr("no collector"));
  EXPECT_EQ(program.finish().status, 0);
}

TEST_F(Variables, TheGyreCommandStartsNoRecordingOfItself) {
  output_of({installation_.gyre(), "--version"}, preloaded({}));
  await_no_collector();
  EXPECT_THAT(dir_.list(), IsEmpty());
}

TEST_F(Variables, AnUnknownOneGetsAWarningWithTheNearestName) {
  const RunResult result = run(puppet({"fork", "a=100"}), preloaded({"GYRE_INTERVALL=2ms"}));
  EXPECT_THAT(result.err, is_one_line_with({"GYRE_INTERVALL"}));
  EXPECT_THAT(result.err, testing::ContainsRegex("GYRE_INTERVAL[^L]"));
  EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(100));
}

TEST_F(Variables, OneThatIsLikeNoneGetsNoGuess) {
  EXPECT_THAT(run(puppet({}), preloaded({"GYRE_FREQUENCY=99"})).err,
              is_one_line_with({"GYRE_FREQUENCY", "--help"}));
}

TEST_F(Variables, AnOutputThatCannotBeWrittenIsReportedAtTheStart) {
  for (const std::string& path :
       {dir_ / "missing/out.json", std::string("/usr/out.json"), std::string("/dev/stdout"), dir_.path()}) {
    Process process(puppet({"say=ready", "wait", "exit=7"}), preloaded({"GYRE_OUTPUT=" + path}));
    process.await_out("ready");
    process.await_err(path);
    EXPECT_THAT(process.finish(), testing::FieldsAre(7, 0, false, "ready\n", is_one_line_with({path})));
  }
}

using Record = EndToEnd;

TEST_F(Record, RefusesABadValueBeforeItStartsAnything) {
  const auto expect_refusal = [&](const Strings& flags, const Strings& variables,
                                  const std::string& accepted) {
    const RunResult result = run(record(flags) + Strings{"touch", "ran"}, as_user(variables));
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(accepted));
  };
  for (const BadValue& bad : kBadValues) {
    expect_refusal({bad.flag, bad.value}, {}, bad.accepted);
    expect_refusal({}, {bad.variable + "=" + bad.value}, bad.accepted);
  }
  expect_refusal({"-o", "missing/out.json"}, {}, "missing/out.json");
  EXPECT_THAT(dir_.list(), IsEmpty());
}

TEST_F(Record, PassesOnArgumentsInputOutputAndTheExitStatus) {
  RunOptions options = as_user();
  options.input = "in\n";
  const RunResult result =
      run(record() + Strings{"sh", "-c", "cat; echo \"$@\"; echo err >&2; exit 7", "-", "-o", "a  b", "--"},
          options);
  EXPECT_THAT(result, testing::FieldsAre(7, 0, false, "in\n-o a  b --\n", testing::StartsWith("err\n")));
}

TEST_F(Record, PassesOnSignalsAndStillWritesTheFile) {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1}) {
    Process process(record() + puppet({"a=100", "say=ready", "wait"}), as_user());
    process.await_out("ready");
    process.signal(signal);
    ASSERT_TRUE(eventually([&] { return !process.running(); })) << signal;
    EXPECT_EQ(process.finish().status, 128 + signal);
    EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(100));
    unlink(output().c_str());
  }
}

TEST_F(Record, LeavesTheCommandItsDescriptorsSignalsAndOtherPreloads) {
  const Strings look = {
      "/usr/bin/python3", "-c",
      "import os, signal; print(os.listdir('/proc/self/fd'), os.listdir('/proc/self/task') == "
      "[str(os.getpid())],"
      "signal.pthread_sigmask(signal.SIG_BLOCK, []), [signal.getsignal(s) for s in signal.valid_signals()],"
      "'libjemalloc' in open('/proc/self/maps').read())"};
  const Strings launcher = {"env", "--ignore-signal=HUP", "--block-signal=USR1",
                            "LD_PRELOAD=libjemalloc.so.2"};
  EXPECT_EQ(output_of(launcher + record() + look, as_user()), output_of(launcher + look, as_user()));
}

TEST_F(Record, ReapsOrphansAsAContainersFirstProcess) {
  const Strings container = {"unshare", "--map-current-user", "--pid", "--fork", "--mount-proc"};
  const std::string awaits_orphans_end =
      "orphan=$(sleep 0.1 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.02; done";
  const RunResult result = run(container + record() + Strings{"sh", "-c", awaits_orphans_end}, as_user());
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Record, FlagsOverrideVariablesAndARateIsAnInterval) {
  output_of(record({"-F", "500"}) + puppet({"a=100"}), as_user({"GYRE_INTERVAL=10ms"}));
  EXPECT_EQ(read_profile(output()).interval, 2);
}

TEST_F(Record, EndsWithASummary) {
  const RunResult result =
      run(record() + puppet({"b=100", "a=300", "exec", "perl", "-e", "$x += $_ for 1..8e6"}), as_user());
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, AllOf(HasSubstr("profile.json.gz"), HasSubstr("samples"), HasSubstr("gyre view")));
  EXPECT_THAT(result.err, testing::ContainsRegex("[0-9] ?(Hz|a second|per)"));
  EXPECT_THAT(result.err, testing::ContainsRegex("(burn_a|spin)"));
  // A busy machine adds waits for a CPU, and causes of lost stacks.
  const std::regex of_busy_machine(
      R"(  waits, .*\n( +[0-9.]+ s .*\n){1,3}|(    +[0-9.]+% [a-z -]+: .*\n){1,3})");
  EXPECT_LT(std::ranges::count(std::regex_replace(result.err, of_busy_machine, ""), '\n'), 14) << result;
}

TEST_F(Record, NamesABusyLibraryThatLacksSymbols) {
  output_of({"strip", program("workloads/puppet")});
  EXPECT_THAT(run(record() + puppet({"a=200"}), as_user()).err,
              testing::ContainsRegex("symbols[^\n]*puppet|puppet[^\n]*symbols"));
}

TEST_F(Record, IsSuggestedForASlipOrAProgramsName) {
  for (const std::string word : {"recrod", "./app\x1b"}) {
    EXPECT_THAT(
        run({record().front(), word}, as_user()),
        testing::FieldsAre(2, 0, false, "", AllOf(is_one_line_with({"record"}), Not(HasSubstr("\x1b")))));
  }
}

TEST_F(Record, ExitsAsAShellDoesIfTheCommandCannotRun) {
  EXPECT_THAT(run(record() + Strings{"no-such-command"}, as_user()),
              testing::FieldsAre(127, 0, false, "", is_one_line_with({"no-such-command"})));
  EXPECT_EQ(run(record() + Strings{programs_.write("text", "")}, as_user()).status, 126);
  EXPECT_THAT(dir_.list(), IsEmpty());
}

TEST_F(Record, SaysWhenACommandCannotBePreloaded) {
  output_of({"cp", program("workloads/puppet_static"), programs_ / "first"});
  EXPECT_THAT(run(record({"--mode", "inside"}) + Strings{programs_ / "first", "a=10"}, as_user()).err,
              HasSubstr("static"));
  // `mount` is setuid root on Debian.
  EXPECT_THAT(run(record() + Strings{"mount", "--version"}, as_user()).err, HasSubstr("setuid"));
}

}  // namespace
}  // namespace gyre::test
