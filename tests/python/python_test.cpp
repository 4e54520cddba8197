// The frames of CPython, in real interpreters. scripts/test-pythons runs these tests on other versions.
#include <fmt/format.h>

#include <csignal>
#include <ranges>
#include <sstream>

#include "profiler/runtimes/python/layout.h"
#include "tests/python/fixture.h"

namespace gyre::test {
namespace {

using runtimes::python::Layout;

// The bytes of a string, as if they were at address 0.
class CopiedMemory final : public runtimes::Memory {
 public:
  explicit CopiedMemory(const std::string& bytes) : Memory(false) {
    set_window(0, bytes.size(), bytes.data());
  }

 private:
  const char* fetch(uintptr_t, size_t) override { return nullptr; }
};

class PythonLayout : public Python {
 protected:
  static std::string start_of_runtime() {
    return output_of({python(), "-c",
                      "import ctypes, sys; runtime = ctypes.c_char.in_dll(ctypes.pythonapi, '_PyRuntime');"
                      "sys.stdout.buffer.write(ctypes.string_at(ctypes.addressof(runtime), 1024))"});
  }
  static uint32_t version() { return std::stoul(evaluate("sys.hexversion")); }
  static std::optional<Layout> layout_of(uint32_t version, const std::string& runtime) {
    CopiedMemory memory(runtime);
    return runtimes::python::find_layout(version, 0, memory);
  }
};

TEST_F(PythonLayout, IsThatOfTheHeaders) {
  const std::string probe = programs_ / "print_layout";
  output_of({"cc", "-w", "-DNDEBUG", "-I" + evaluate("sysconfig.get_path('include')"),
             source_path("tests/python/programs/print_layout.c"), "-o", probe});
  std::map<std::string, uint32_t> expected;
  std::istringstream lines(output_of({probe}));
  for (std::string name; lines >> name;) lines >> expected[name];

  const Layout layout = layout_of(version(), start_of_runtime()).value();
#define FIELD(name) \
  { #name, layout.name }
  // clang-format off
  const std::map<std::string, uint32_t> actual = {
      FIELD(runtime.finalizing), FIELD(runtime.interpreters), FIELD(interpreter.next), FIELD(interpreter.threads),
      FIELD(thread.next), FIELD(thread.pthread), FIELD(thread.tid), FIELD(thread.frame), FIELD(thread.chunk),
      FIELD(cframe.frame), FIELD(cframe.previous), FIELD(frame.previous), FIELD(frame.code),
      FIELD(frame.instruction), FIELD(frame.owner), FIELD(frame.copy_index), FIELD(frame.stack),
      FIELD(first_entry_owner), FIELD(frame.locals), FIELD(gil.place), FIELD(gil.owner), FIELD(gil.size),
      FIELD(type.size), FIELD(type.dict), FIELD(dict.shared_keys), FIELD(dict.managed), FIELD(dict.keys),
      FIELD(dict.first_value),
      FIELD(code.name), FIELD(code.file), FIELD(code.first_line), FIELD(code.lines), FIELD(code.instructions),
      FIELD(code.serial), FIELD(code.copies), FIELD(object.type), FIELD(object.size), FIELD(type.name),
      FIELD(type.flags), FIELD(bytes.data), FIELD(string.length), FIELD(string.state), FIELD(string.ascii_data),
      FIELD(string.data), FIELD(string.kind_shift)};
  // clang-format on
  EXPECT_EQ(actual.size() + 1, sizeof layout / sizeof layout.minor) << "a field is not checked";
  for (const auto& [name, offset] : actual) expected.try_emplace(name, 0);  // this version lacks it
  EXPECT_EQ(actual, expected);
}

TEST_F(PythonLayout, IsNeverGuessed) {
  const std::string runtime = start_of_runtime();
  for (const uint32_t unknown : {0x020712f0, 0x030812f0, 0x030c00b1, 0x036300f0, 0x040b00f0})
    EXPECT_FALSE(layout_of(unknown, runtime)) << std::hex << unknown;
  const std::string header("xdebugpy\xf0\x00\x0d\x03\x00\x00\x00\x00", 16);
  for (const char filler : {'\0', '\x7f'})
    EXPECT_FALSE(layout_of(0x030d00f0, header + std::string(1000, filler)));
}

TEST_F(PythonLayout, ACorruptChainGivesNativeFramesAndACountedLoss) {
  const uint32_t offset = layout_of(version(), start_of_runtime()).value().thread.frame;
  const Profile profile = profile_of(script("lives.py", {"is_corrupt", std::to_string(offset)}));
  const Samples corrupt = profile.samples().running().under("native_burn");
  EXPECT_THAT(corrupt.ms(), is_about(100));
  EXPECT_EQ(with_path(corrupt, "(native_corrupt )?native_burn").count(), corrupt.count());
  EXPECT_THAT(profile.losses.at("runtimeFramesLost"), is_about(100));
  EXPECT_THAT(ms_in(profile, "after"), is_about(60));
}

// Runs split.py, which prints the CPU time of four lines on each of its two threads.
class PythonSplit : public Python {
 protected:
  struct Line {
    std::string function;
    int number;
    double share;  // of its thread's time
  };

  void record_split(const Strings& flags) {
    result_ = run(record(flags) + script("split.py", {"120", "5"}), as_user());
    ASSERT_EQ(result_.status, 0) << result_;
    profile_ = read_profile(output());
    std::istringstream text(result_.out);
    std::map<std::string, double> totals;
    Line line;
    for (std::string thread; text >> thread >> line.function >> line.number >> line.share;) {
      truth_[thread].push_back(line);
      totals[thread] += line.share;
    }
    ASSERT_THAT(truth_, ElementsAre(testing::Pair("first", testing::SizeIs(4)),
                                    testing::Pair("second", testing::SizeIs(4))));
    for (auto& [thread, lines] : truth_) {
      for (Line& each : lines) each.share /= totals[thread];
    }
  }

  static double share_of(const Line& line, const Samples& all) {
    const auto is_on_line = [&](const Sample& sample) {
      return sample.stack->find(line.function)->line == line.number;
    };
    return all.under(line.function).where(is_on_line).count() / all.count();
  }

  RunResult result_;
  Profile profile_;
  std::map<std::string, std::vector<Line>> truth_;
};

TEST_F(PythonSplit, GivesEachFunctionAndLineOfTwoThreadsItsTime) {
  ASSERT_NO_FATAL_FAILURE(record_split({"-i", "250us"}));
  for (const auto& [thread, lines] : truth_) {
    const Samples all = profile_.thread(thread).samples.running();
    double in_count = 0;
    for (const Line& line : lines) {
      EXPECT_NEAR(share_of(line, all), line.share, 0.05) << thread << ":" << line.number;
      if (line.number == line_of("split.py", "count(20_000") ||
          line.number == line_of("split.py", "count(60_000"))
        in_count += line.share;
    }
    EXPECT_NEAR(all.under("count").count() / all.count(), in_count, 0.05) << thread;
    // A function that only computes has its time as self time, apart from what the kernel takes.
    const Samples self = all.where([](const Sample& sample) { return sample.stack->leaf().name == "count"; });
    const Samples in_kernel = all.under("count").with_leaf_category("Kernel");
    EXPECT_GT(self.count() + in_kernel.count(), 0.97 * all.under("count").count()) << thread;
    EXPECT_GT(self.count(), in_kernel.count()) << thread;
    EXPECT_THAT(self.rows.at(0).stack->leaf().location,
                testing::StartsWith(fmt::format("count (split.py:{})[", line_of("split.py", "def count"))));
    EXPECT_EQ(self.rows.at(0).stack->leaf().file, programs_ / "split.py");
  }
  EXPECT_LT(profile_.losses.at("runtimeFramesLost"), profile_.samples().count() / 100);
  EXPECT_THAT(result_.err, HasSubstr("%  count  (split.py:"));
  EXPECT_THAT(output_of({gyre_path(), "report", output()}), testing::ContainsRegex("count +split.py"));
}

// The samples between two looks of the collector share one reading, so there are few independent ones.
TEST_F(PythonSplit, IsRoughlyRightFromOutside) {
  ASSERT_NO_FATAL_FAILURE(record_split({"--mode", "outside"}));
  for (const auto& [thread, lines] : truth_) {
    const Samples all = profile_.thread(thread).samples.running();
    const Samples named = all.under("work");
    EXPECT_GT(named.count(), all.count() / 2) << thread;
    for (const Line& line : lines)
      EXPECT_NEAR(share_of(line, named), line.share, 0.3) << thread << ":" << line.number;
  }
  EXPECT_THAT(profile_.notes, Contains(HasSubstr("some milliseconds after each sample")));
}

TEST_F(Python, FromOutsideHasNativeFramesOnlyUnderTheirTrueCallers) {
  output_of(record({"--mode", "outside"}) + script("lives.py", {"alternates"}), as_user());
  const Samples samples = read_profile(output()).samples().running();
  EXPECT_GT(with_path(samples, "<module> alternates in_library \\+ native_burn").count(), 0);
  EXPECT_GT(with_path(samples, "<module> alternates burn").count(), 0);
  EXPECT_EQ(samples.under("native_burn").under("burn").count(), 0);
  // The thread sleeps after each round, and does no work on that line.
  EXPECT_LT(samples.under("rests").ms(), 30);
}

TEST_F(Python, TheSummaryAdvisesNoDebugPackageForTimeWithPythonFrames) {
  const RunResult result = run(record() + Strings{python(), "-c", "sum(range(5 * 10 ** 6))"}, as_user());
  EXPECT_THAT(result.err, AllOf(HasSubstr("%  <module>  (<string>:1)\n"), Not(HasSubstr("debug packages"))));
}

TEST_F(Python, PutsEachKindOfCallInItsPlace) {
  const Samples samples = profile_of(script("shapes.py"), {"GYRE_INTERVAL=250us"}).samples().running();
  const int minor = minor_version();
  const auto qualified = [&](const std::string& scope) { return minor >= 11 ? scope + "." : ""; };
  const std::string comprehension =
      minor >= 12 ? "" : qualified("through_comprehension.<locals>") + "<listcomp> ";
  const std::pair<std::string, double> expected[] = {
      {"through_library \\+ native_call \\+ called_back burn", 40},
      {"through_library \\+ native_call \\+ called_back \\+ native_burn", 40},
      {"through_builtin key burn", 40},
      {"through_generators outer_generator inner_generator burn", minor > 9 ? 80 : 40},
      {"run .*_run_once .*outer_coroutine inner_coroutine burn", 40},
      {"through_comprehension " + comprehension + "burn", 40},
      {"through_constructor " + qualified("Shop") + "__init__ burn", 60},
      {"import_module _gcd_import .*exec_module _call_with_frames_removed <module> burn", 40},
      {"函数 größe burn", 40},
      {"goes_back " + qualified("goes_back.<locals>") + "<lambda> burn", 40}};
  for (const auto& [path, ms] : expected)
    EXPECT_THAT(with_path(samples, "<module> " + path).ms(), is_about(ms)) << path;
  EXPECT_THAT(samples.where([](const Sample& sample) { return frames_named(sample, "recurse") == 400; }).ms(),
              is_about(40));
  // In 3.9, throw() does not link the generators to their caller.
  EXPECT_THAT(samples.under("outer_generator").under("[frames cut]").ms(), is_about(minor > 9 ? 0 : 40));
  for (const Sample& sample : samples.under("goes_back").under("burn").rows)
    ASSERT_EQ(sample.stack->find("goes_back")->line, line_of("shapes.py", "return max("));
  for (const Sample& sample : samples.under("burn").rows)
    ASSERT_EQ(sample.stack->frames.front().name, "_start");
}

TEST_F(Python, GivesNoWrongNameWhenAddressesAreReused) {
  const char* seconds = std::getenv("TEST_PYTHON_SECONDS");
  RunOptions options = preloaded({"GYRE_INTERVAL=100us"});
  options.timeout_seconds = 600;
  ASSERT_EQ(run(script("reuse.py", {seconds != nullptr ? seconds : "0.6"}), options).status, 0);
  std::map<std::string, int> seen;
  for (const Sample& sample : read_profile(output()).samples().running().rows) {
    const std::vector<Frame>& frames = sample.stack->frames;
    const auto via =
        std::ranges::find_if(frames, [](const Frame& frame) { return frame.name.starts_with("via_"); });
    if (via == frames.end() || via + 1 == frames.end() || !is_python(via[1])) continue;
    const Frame& callee = via[1];
    const int number = via->name.back() - '0';
    ++seen[callee.name];
    ASSERT_THAT(callee.name, testing::AnyOf(fmt::format("name_{}", number), "by_file", "by_line"));
    ASSERT_EQ(callee.file, callee.name == "by_file" ? fmt::format("file_{}.py", number) : "same.py");
    ASSERT_THAT(callee.line, testing::AnyOf(1, 2 + (callee.name == "by_line" ? number : 0)));
  }
  EXPECT_EQ(seen.size(), 5);
  EXPECT_THAT(seen, testing::Each(testing::Pair(testing::_, testing::Gt(50))));
}

TEST_F(Python, NamesFunctionsWhenTheirTableIsFull) {
  output_of(record({"--alloc", "all"}) + script("lives.py", {"fills_the_table"}), as_user());
  const Profile profile = read_profile(output());
  EXPECT_THAT(with_path(profile.samples().running(), "<module> fills_the_table after burn").ms(),
              is_about(60));
}

// Before 3.11 each call takes native stack too, so Python itself cannot go as deep.
TEST_F(Python, GoesOnWorkingUnderMoreFramesThanCanBeFollowed) {
  const bool is_past_limit = minor_version() >= 11;
  const Profile profile = profile_of(script("lives.py", {"is_very_deep", is_past_limit ? "140000" : "2000"}),
                                     {"GYRE_INTERVAL=100us"});
  EXPECT_LT(profile.samples().cpu_ms(), 5000);
  EXPECT_THAT(profile.notes, Not(Contains(HasSubstr("from outside"))));
  EXPECT_GT(is_past_limit ? profile.losses.at("runtimeFramesLost")
                          : profile.samples().under("[frames cut]").under("before").count(),
            0);
}

TEST_F(Python, KeepsItsNamesInTheChildOfAFork) {
  const Profile profile = profile_of(script("lives.py", {"forks"}), {"PYTHONWARNINGS=ignore"});
  ASSERT_EQ(profile.processes.size(), 2);
  const Samples child = profile.processes[1].samples();
  EXPECT_THAT(with_path(child.running(), ".*fork before burn").ms(), is_about(60));
  EXPECT_THAT(with_path(child.running(), ".*fork after burn").ms(), is_about(60));
  EXPECT_GT(with_path(child.with_leaf_category("Blocked"), ".*run .*fork").ms(), 200);
}

TEST_F(Python, KeepsItsNamesAfterSigkill) {
  EXPECT_EQ(run(script("lives.py", {"is_killed"}), preloaded()).signal, SIGKILL);
  EXPECT_THAT(with_path(await_profile(output()).samples(), "<module> is_killed before burn").ms(),
              is_about(60));
}

TEST_F(Python, ShowsWhereEachThreadWaits) {
  const Profile profile = profile_of(script("lives.py", {"waits"}));
  const std::vector<ThreadTrack>& threads = profile.processes.at(0).threads;
  ASSERT_EQ(threads.size(), 4);
  EXPECT_GT(with_path(threads[0].samples.with_leaf_category("Blocked"), "<module> waits .*join.*").ms(), 200);
  for (const ThreadTrack& thread : threads | std::views::drop(1)) {
    const Samples asleep =
        with_path(thread.samples.with_leaf_category("Blocked"), ".*_bootstrap .*run sleeper");
    ASSERT_GT(asleep.ms(), 300);
    EXPECT_EQ(asleep.rows.back().stack->find("sleeper")->line, line_of("lives.py", "time.sleep(0.4)"));
  }
}

TEST_F(Python, GivesAMarkerItsStack) {
  const std::vector<Marker> markers = profile_of(script("lives.py", {"marks"})).markers();
  const auto marker = std::ranges::find(markers, "checkpoint", &Marker::name);
  ASSERT_NE(marker, markers.end());
  EXPECT_EQ(path_of(*marker->stack), "<module> marks + native_marker ");
}

// Before 3.11 a frame does not say where on the native stack it is, so the collector cannot place it.
TEST_F(Python, HasNoFrameAboveTheRootWhenTheCollectorFinishesAWalk) {
  program("tests/python/libbare.so");
  const Profile profile = profile_of(script("lives.py", {"calls_bare_code"}), {"GYRE_INTERVAL=250us"});
  const Samples samples = profile.samples().running().under("before");
  EXPECT_THAT(samples.ms(), is_about(60));
  for (const Sample& sample : samples.rows) ASSERT_EQ(sample.stack->frames.front().name, "_start");
  const double partial =
      samples.count() - with_path(samples, "<module> calls_bare_code \\+ before.*").count();
  EXPECT_LE(partial, minor_version() < 11 ? profile.losses.at("runtimeFramesLost") : 0);
}

TEST_F(Python, IsLikeAnyOtherCodeToPprofAndDiff) {
  const std::string before = dir_ / "before.json.gz";
  profile_of({python(), "-c", "import work; work.burn(300)"}, {"PYTHONPATH=" + programs_.path()});
  std::filesystem::rename(output(), before);
  profile_of(script("lives.py", {"in_library"}));
  EXPECT_THAT(output_of({gyre_path(), "diff", before, output()}),
              testing::ContainsRegex("-[0-9.]+ [^\n]* burn\n"));
  output_of({gyre_path(), "report", before, "-m", "cpu", "-o", dir_ / "cpu.pb.gz"});
  EXPECT_THAT(
      output_of({"go", "tool", "pprof", "-top", "-lines", dir_ / "cpu.pb.gz"},
                {.env = {"HOME=" + dir_.path()}}),
      HasSubstr(fmt::format(" burn {}:{}\n", programs_ / "work.py", line_of("work.py", "total += "))));
}

TEST_F(Python, IsSeenByEachOfTwoAttaches) {
  Process server(script("lives.py", {"serves"}), as_user());
  server.await_out("ready");
  for (int attach = 0; attach < 2; ++attach) {
    const RunResult result = run(
        {installation_.gyre(), "record", "-p", std::to_string(server.pid()), "-d", "500ms", "-o", output()},
        as_user());
    ASSERT_EQ(result.status, 0) << result;
    const Samples samples = read_profile(output()).samples();
    EXPECT_GT(with_path(samples.running(), ".*serve before burn").count(), 10);
    EXPECT_GT(with_path(samples.with_leaf_category("Blocked"), "<module> serves").ms(), 200);
  }
  EXPECT_EQ(server.finish().status, 0);
}

TEST_F(Python, IsFoundInALibraryThatIsOpenedLate) {
  const Profile profile =
      profile_of({program("tests/python/embed"), shared_library(), programs_ / "imported.py"},
                 {"PYTHONHOME=" + evaluate("sys.prefix")});
  EXPECT_THAT(with_path(profile.samples().under("main"), "<module> burn").ms(), is_about(40));
}

TEST_F(Python, LetsDaemonThreadsOutliveTheInterpreter) {
  const Profile profile = profile_of(script("lives.py", {"leaves_daemons"}), {"GYRE_INTERVAL=100us"});
  EXPECT_GT(with_path(profile.samples(), ".*run \\+ native_burn").count(), 20);
}

TEST_F(Python, CanBeSwitchedOff) {
  const Samples samples =
      profile_of(script("lives.py", {"forks"}), {"GYRE_RUNTIMES=off", "PYTHONWARNINGS=ignore"}).samples();
  EXPECT_GT(samples.running().under("_PyEval_EvalFrameDefault").ms(), 120);
  EXPECT_EQ(with_path(samples, ".+").count(), 0);
}

TEST_F(Python, OfAnUnknownVersionHasNativeFramesAndANote) {
  const RunResult result = run(record() + Strings{program("tests/python/future_python")}, as_user());
  EXPECT_EQ(result.status, 0) << result;
  const Profile profile = read_profile(output());
  EXPECT_THAT(ms_in(profile, "_PyEval_EvalFrameDefault"), is_about(100));
  EXPECT_THAT(profile.notes, Contains(AllOf(HasSubstr("native frames only"), HasSubstr("Python 3.99"))));
}

}  // namespace
}  // namespace gyre::test
