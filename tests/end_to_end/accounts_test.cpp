// Processes are told apart, and the profile's CPU time is the kernel's.
#include <fmt/format.h>

#include <csignal>
#include <numeric>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;
using testing::DoubleNear;

// An entry of `processes` in the report's JSON.
struct Listed {
  std::string pid, parent, name, title, exit, signal;
  Strings command;
  double cpu_ms, wall_ms;
};

struct Report {
  // The only process whose last argument is this.
  const Listed& with(const std::string& argument) const {
    const auto has_it = [&](const Listed& one) {
      return !one.command.empty() && one.command.back() == argument;
    };
    if (std::ranges::count_if(processes, has_it) != 1)
      throw std::runtime_error("not one process has " + argument + ":\n" + text);
    return *std::ranges::find_if(processes, has_it);
  }

  std::string text;
  double cpu_ms = 0;
  double listed_cpu_ms = 0;
  std::vector<Listed> processes = {};
  std::map<std::string, double> programs = {};     // how many processes each has
  std::map<std::string, double> not_sampled = {};  // milliseconds by cause
};

enum class Way : uint8_t { kRecord, kRecordWithoutPerf, kPreload };

class Accounts : public EndToEnd {
 protected:
  RunResult profile(Way way, const Strings& command) const {
    const Strings launcher =
        way == Way::kRecordWithoutPerf ? Strings{program("hosts/launcher_without_perf"), "error"} : Strings{};
    return way == Way::kPreload ? run(command, preloaded()) : run(launcher + record() + command, as_user());
  }

  Report report(const Strings& files = {}) const {
    Report report{output_of(Strings{installation_.gyre(), "report", "-m", "cpu", "--json"} +
                            (files.empty() ? Strings{output()} : files))};
    const auto json = parse_json(report.text);
    report.cpu_ms = json["total"].GetDouble() / 1e6;
    for (const Json& one : json["processes"].GetArray()) {
      Strings command;
      for (const Json& word : one["command"].GetArray()) command.push_back(text_of(word));
      report.processes.push_back({text_of(one["pid"]), text_of(one["parent"]), text_of(one["name"]),
                                  text_of(one["title"]), text_of(one["exit"]), text_of(one["signal"]),
                                  command, one["cpu_ms"].GetDouble(), one["wall_ms"].GetDouble()});
      report.listed_cpu_ms += one["cpu_ms"].GetDouble();
    }
    for (const Json& one : json["programs"].GetArray())
      report.programs[text_of(one["name"])] = one["processes"].GetDouble();
    for (const Json& one : json["not_sampled"].GetArray())
      report.not_sampled[text_of(one["cause"])] = one["ms"].GetDouble();
    return report;
  }
};

class EachWay : public Accounts, public testing::WithParamInterface<Way> {
 protected:
  RunResult profile(const Strings& command) const { return Accounts::profile(GetParam(), command); }

  // Runs the script in bash, whose `times` gives the kernel's count for itself and all its children. In each
  // form the profile must be within 3% of that, and of the few milliseconds that follow `times`.
  Report expect_to_add_up(const std::string& script) {
    result_ = profile({"bash", "-c", script + " && times", program("workloads/puppet"),
                       program("workloads/puppet_static")});
    EXPECT_EQ(result_.status, 0) << result_;
    std::array<double, 4> seconds{};
    std::istringstream times(result_.out);
    for (double& time : seconds) times.ignore(64, 'm') >> time;
    const double kernels = 1000 * std::reduce(seconds.begin(), seconds.end());
    EXPECT_GT(kernels, 30) << result_;
    const auto is_the_kernels = DoubleNear(kernels + 4, 0.03 * kernels + 4);

    const Report found = report();
    EXPECT_THAT(found.cpu_ms, is_the_kernels) << result_;
    EXPECT_THAT(found.listed_cpu_ms, is_the_kernels);
    const Samples running = read_profile(output()).samples().running();
    EXPECT_THAT(running.cpu_ms(), is_the_kernels);
    EXPECT_THAT(running.ms(), DoubleNear(found.cpu_ms, 0.01 * kernels + 2 * running.interval));
    return found;
  }

  RunResult result_;
};

TEST_P(EachWay, ALoopOfShortProcessesAddsUp) {
  Report found = expect_to_add_up("for ((i = 0; i < 150; ++i)); do /bin/true; done");
  EXPECT_EQ(found.programs["true"], 150);
  EXPECT_GT(found.not_sampled["start-up"], found.cpu_ms / 4);
  EXPECT_GT(found.not_sampled["exit"], 0);
  if (GetParam() != Way::kPreload) {
    EXPECT_THAT(result_.err, AllOf(ContainsRegex(" [0-7]?[0-9]\\.[0-9]% of the CPU time has a stack"),
                                   HasSubstr("% start-up: "), Not(HasSubstr("lost: nothing"))));
  }
  EXPECT_THAT(output_of({installation_.gyre(), "report", output()}),
              AllOf(HasSubstr("% start-up: "), Not(HasSubstr("Losses: none"))));
}

TEST_P(EachWay, AMakeAddsUpAndSaysWhichFileWasSlow) {
  std::string slow;
  for (int i = 0; i < 40; ++i)
    slow += fmt::format("int f{0}(int n) {{ int s = 0; while (n--) s += n % ({0} + 2); return s; }}\n", i);
  dir_.write("slow.c", slow);
  dir_.write("quick.c", "int g;\n");
  dir_.write("Makefile", "CFLAGS = -O2\nall: quick.o slow.o\n");
  const Report found = expect_to_add_up("make -s -j2");
  EXPECT_EQ(found.processes.at(0).name, "cc1");
  EXPECT_THAT(found.processes.at(0).command, Contains("slow.c"));
  EXPECT_EQ(found.processes.at(0).parent, found.with("slow.c").pid);
  EXPECT_EQ(found.with("slow.c").parent, found.with("-j2").pid);
  EXPECT_THAT(output_of({installation_.gyre(), "report", output()}),
              ContainsRegex("Command\n[^\n]* cc1 [^\n]*slow\\.c"));
}

// The Go tools are static, and start each other by bare system calls.
TEST_P(EachWay, AGoBuildAddsUp) {
  dir_.write("go.mod", "module tiny\n");
  for (const char* name : {"a", "b", "c", "d"}) {
    output_of({"mkdir", name}, as_user());
    std::string code = fmt::format("package {}\n", name);
    for (int i = 0; i < 50; ++i)
      code += fmt::format("func F{0}(n int) []int {{ return append([]int{{n}}, {0}) }}\n", i);
    dir_.write(fmt::format("{}/code.go", name), code);
  }
  expect_to_add_up("GOPROXY=off go build ./...");
}

TEST_P(EachWay, ProgramsThatNeverJoinAddUp) {
  const Report found = expect_to_add_up(
      R"("$1" a=60 exit=3; "$1" a=20 fork b=40 exec "$0" c=30; env -i "$0" b=50; )"
      R"(perl -e 'system("$ARGV[0] a=30; :")' "$1"; for ((i = 0; i < 20; ++i)); do "$1"; done)");
  EXPECT_EQ(found.with("exit=3").name, "puppet_static");
  EXPECT_EQ(found.with("exit=3").exit, "3");
  EXPECT_THAT(found.with("exit=3").cpu_ms, DoubleNear(65, 5));
}

TEST_P(EachWay, ThreadsShorterThanATickAddUp) { expect_to_add_up(R"("$0" brief=400)"); }

// As Chromium's zygote is, it is reaped by an ancestor after its parent has gone.
TEST_P(EachWay, AChildThatItsParentLeavesUnreapedIsCountedOnce) {
  const std::string reaper = programs_.write("reaper.py", R"(import ctypes, os, sys, time
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
if os.fork() == 0:
    os.waitid(os.P_PID, os.posix_spawn(sys.argv[1], ['puppet', 'a=300'], os.environ), os.WEXITED | os.WNOWAIT)
    time.sleep(0.3)
    os._exit(0)
os.wait()
os.wait())");
  expect_to_add_up("/usr/bin/python3 " + reaper + R"( "$0")");
}

TEST_P(EachWay, WhatFollowsAFloodOfContextSwitchesAddsUp) {
  const Report found = expect_to_add_up(program("workloads/ping_pong") + R"( 30000 >/dev/null; "$1" b=300)");
  EXPECT_THAT(found.with("b=300").cpu_ms, is_about(300));
  EXPECT_GT(ms_in(read_profile(output()), "burn_b"), 0);
}

TEST_P(EachWay, TheEndOfAKilledProcessAddsUp) {
  const Report found = expect_to_add_up(R"({ "$0" a=70 touch=128 raise=9; } 2>/dev/null; :)");
  EXPECT_EQ(found.with("raise=9").exit, "137");
  EXPECT_EQ(found.with("raise=9").signal, "SIGKILL");
}

TEST_P(EachWay, ProcessesHaveTheirCommandsParentsTitlesAndEnds) {
  const std::string odd = "two words\n\x1b[31m\"";
  const std::string long_word = "say=" + std::string(5000, 'x');
  const std::string script =
      R"("$0" a=50 sleep=200 exit=7; "$0" _exit=300; "$0" abort; /bin/true '' "$1"; )"
      R"("$0" "$2" b=1 >/dev/null; "$0" title=early sleep=300 fork 'title=pg: late'; exit 5)";
  EXPECT_EQ(profile({"sh", "-c", script, program("workloads/puppet"), odd, long_word, "last"}).status, 5);
  const Report found = report();
  const Listed& shell = found.with("last");
  EXPECT_EQ(shell.exit, "5");
  const Listed& sleeper = found.with("exit=7");
  EXPECT_THAT(sleeper.command, ElementsAre(program("workloads/puppet"), "a=50", "sleep=200", "exit=7"));
  EXPECT_EQ(sleeper.parent, shell.pid);
  EXPECT_EQ(sleeper.exit, "7");
  EXPECT_EQ(sleeper.title, "null");
  EXPECT_THAT(sleeper.cpu_ms, DoubleNear(60, 10));
  EXPECT_THAT(sleeper.wall_ms, AllOf(testing::Gt(250), testing::Lt(shell.wall_ms - 300)));
  EXPECT_EQ(found.with("_exit=300").exit, "44");
  EXPECT_EQ(found.with("abort").signal, "SIGABRT");
  EXPECT_THAT(found.with(odd).command, ElementsAre("/bin/true", "", odd));
  EXPECT_THAT(found.with("b=1").command, Contains(long_word));
  const auto titled = [](const char* title) {
    return Contains(testing::Field(&Listed::title, title)).Times(1);
  };
  EXPECT_THAT(found.processes, AllOf(titled("early"), titled("pg: late")));
  EXPECT_THAT(output_of({installation_.gyre(), "report", output()}),
              AllOf(HasSubstr("SIGABRT"), Not(HasSubstr("\x1b"))));
}

constexpr const char* kWayNames[] = {"Record", "RecordWithoutPerf", "Preload"};
INSTANTIATE_TEST_SUITE_P(, EachWay, testing::Values(Way::kRecord, Way::kRecordWithoutPerf, Way::kPreload),
                         [](const auto& way) { return kWayNames[way.index]; });

TEST_F(Accounts, NameTheTracksOfFirefoxProfiler) {
  profile_of({"sh", "-c", R"("$0" a=30; "$0" 'title=pg: writer' b=30; :)", program("workloads/puppet")});
  EXPECT_THAT(FirefoxProfiler(output()).query({"profile", "info", "--all"}),
              AllOf(HasSubstr("puppet a=30"), HasSubstr("pg: writer")));
}

TEST_F(Accounts, LeaveCommandLinesOutOnRequest) {
  const Strings command = {"sh", "-c", R"("$0" title=hunter2 a=30 sleep=300; "$1" say=hunter2 >/dev/null; :)",
                           program("workloads/puppet"), program("workloads/puppet_static")};
  for (const char* file : {"profile.json", "profile.pb"}) {
    const RunResult result = run(record({"--command-lines", "off", "-o", dir_ / file}) + command, as_user());
    EXPECT_THAT(result.err + read_file(dir_ / file), AllOf(HasSubstr("burn_a"), Not(HasSubstr("hunter2"))));
  }
  EXPECT_THAT(report({dir_ / "profile.json"}).programs, Contains(testing::Pair("puppet_static", 1)));
}

TEST_F(Accounts, OfRotatedFilesAddUpToOneProcess) {
  output_of(Strings{installation_.gyre(), "record", "--rotate", "100ms", "-o", "%n.json", "--"} +
                puppet({"a=200", "brief=200", "b=200", "exit=0"}),
            as_user());
  Strings files;
  for (const std::string& name : dir_.list()) files.push_back(dir_ / name);
  ASSERT_GT(files.size(), 1);
  const Report found = report(files);
  EXPECT_EQ(found.with("exit=0").exit, "0");
  EXPECT_THAT(found.listed_cpu_ms, AllOf(testing::Gt(500), testing::Lt(650)));
  EXPECT_THAT(found.cpu_ms, DoubleNear(found.listed_cpu_ms, 2.0 * files.size()));
}

TEST_F(Accounts, KeepTheSamplesOfAProgramThatFollowsOneWithThreads) {
  for (const char* next : {"workloads/puppet", "workloads/puppet_static"}) {
    const Profile profile =
        profile_of(puppet({"thread=one", "thread=two", "exec", program(next), "sleep=200", "a=300"}));
    EXPECT_THAT(ms_in(profile, "burn_a"), DoubleNear(300, 30)) << next;
  }
}

TEST_F(Accounts, CountOnceWhatATracerIsToldOf) {
  profile_of(Strings{"strace", "-f", "-o", "/dev/null", "-e", "none"} + puppet({"a=200", "brief=20"}));
  EXPECT_THAT(report().cpu_ms, AllOf(testing::Gt(200), testing::Lt(500)));
}

TEST_F(Accounts, LeaveOutWhatRanBeforeAStart) {
  Process process(puppet({"a=200", "say=ready", "wait", "b=100", "say=done", "wait", "c=100"}),
                  preloaded({"GYRE_START=manual"}));
  process.await_out("ready");
  output_of({installation_.gyre(), "start", std::to_string(process.pid())});
  process.write("\n");
  process.await_out("done");
  output_of({installation_.gyre(), "stop", std::to_string(process.pid())});
  process.finish();
  EXPECT_THAT(report().cpu_ms, DoubleNear(102, 4));
}

TEST_F(Accounts, LeaveOutWhatRanBeforeAnAttach) {
  Process target(puppet({"a=200", "title=pg: busy", "say=ready", "wait", "b=100", "raise=15"}), as_user());
  target.await_out("ready");
  Process recorder({installation_.gyre(), "record", "-o", output(), "-p", std::to_string(target.pid())},
                   as_user());
  recorder.await_err("attached");
  target.write("\n");
  recorder.finish();
  const Report found = report();
  EXPECT_THAT(found.cpu_ms, DoubleNear(105, 10));
  EXPECT_EQ(found.processes.at(0).signal, "SIGTERM");
}

}  // namespace
}  // namespace gyre::test
