// Go programs as an unprivileged user records them, with no flag.
#include "tests/end_to_end/end_to_end.h"
#include "tests/end_to_end/undisturbed.h"
#include "tests/go/go_programs.h"

namespace gyre::test {
namespace {

using testing::DoubleNear;

bool has_go_root(const Sample& sample) {
  const Strings roots = {"runtime.goexit",
                         "runtime.mstart",
                         "runtime.rt0_go",
                         "runtime.mcall",
                         "runtime.morestack",
                         "runtime.clone",
                         "gogo"};
  return std::ranges::count(roots, sample.stack->frames.front().name) > 0;
}

// The samples that have these calls, one right after the other.
Samples with_calls(const Samples& samples, const Strings& calls) {
  return samples.where([&](const Sample& sample) {
    const Strings names = sample.stack->names();
    return !std::ranges::search(names, calls).empty();
  });
}

class GoRecording : public EndToEnd {
 protected:
  std::string copy_of(const std::string& build) const { return programs_.copy(go_program(build)); }
};

class GoJob : public GoRecording, public testing::WithParamInterface<std::string> {
 protected:
  static void expect_true_times(const Profile& profile, double error = 0.1) {
    const Samples running = profile.samples().running();
    const auto expect_ms = [&](double ms, const Strings& calls) {
      EXPECT_THAT(with_calls(running, Strings{"runtime.goexit"} + calls).ms(), DoubleNear(ms, ms * error))
          << testing::PrintToString(calls);
    };
    const Strings job = {"runtime.main", "main.main", "main.job", "main.repeatFor"};
    expect_ms(150, job + Strings{"main.first", "main.spin"});
    expect_ms(200,
              {"main.otherThread", "main.repeatFor", "main.second", "main.inlinedInSecond", "main.spin"});
    expect_ms(250, job + Strings{"main.third"});
    if (GetParam().starts_with("cgo")) {
      const Samples calls =
          with_calls(running.under("main.third"), {"runtime.cgocall", "runtime.asmcgocall"});
      EXPECT_THAT(calls.under("spin_in_c").ms(), DoubleNear(250, 250 * error));
    }
  }
};

TEST_P(GoJob, HasItsTimesUnderItsCallers) {
  const std::string job = copy_of(GetParam());
  expect_true_times(undisturbed([&] { return recording_of({job, "job"}); }));
}

TEST_P(GoJob, HasThemUnderAnAttach) {
  Process target({copy_of(GetParam()), "ready", "job"}, as_user());
  expect_true_times(attach_to({&target}));
}

// Without perf, a thread is sampled only when the collector gets a CPU. On a busy machine, one sample then
// stands for tens of milliseconds of this short job.
TEST_P(GoJob, HasThemRoughlyWherePerfIsRefused) {
  expect_true_times(
      recording_of({copy_of(GetParam()), "job"}, {}, {program("hosts/launcher_without_perf"), "error"}), 0.5);
}

INSTANTIATE_TEST_SUITE_P(, GoJob, testing::Values("plain", "stripped", "pie", "cgo"),
                         [](const auto& info) { return info.param; });

// A static program is sampled from outside, and one with cgo by the library.
class GoRuntime : public GoRecording, public testing::WithParamInterface<std::string> {};

TEST_P(GoRuntime, HasCallersAcrossItsStacks) {
  const Samples all = recording_of({copy_of(GetParam()), "clock", "sleep"}).samples();
  const Samples running = all.running();
  const auto under_main = [&](const char* function) { return running.under("main.main").under(function); };
  EXPECT_GT(under_main(kClockFunction).ms(), 20);
  EXPECT_GT(under_main("main.readClock").ms(), 120);
  EXPECT_GT(with_calls(all, {"main.main", "main.sleep", "syscall.Nanosleep"}).ms(), 70);
  if (GetParam() == "cgo") {
    EXPECT_GT(all.under("main.sleep").under("sleep_in_c").ms(), 70);
  }
}

TEST_P(GoRuntime, HasCallersOnADeepStackThatHasMoved) {
  const Samples running = recording_of({copy_of(GetParam()), "deep"}).samples().running();
  EXPECT_GT(running.under("main.main").under("main.descend").under("main.first").ms(), 80);
}

TEST_P(GoRuntime, HasCallersOfWorkOnItsSystemStack) {
  const Samples reading = recording_of({copy_of(GetParam()), "system"})
                              .samples()
                              .running()
                              .under("main.main")
                              .under("main.readStack");
  EXPECT_GT(with_calls(reading, {"runtime.callers", "runtime.systemstack"}).ms(), 20);
  EXPECT_GT(reading.ms(), 120);
}

INSTANTIATE_TEST_SUITE_P(, GoRuntime, testing::Values("stripped", "cgo"),
                         [](const auto& info) { return info.param; });

TEST_F(GoRecording, GoesThroughCInBothDirections) {
  const Samples spinning =
      recording_of({copy_of("cgo_pie"), "callback"}).samples().running().under("main.spin");
  EXPECT_GT(spinning.under("main.callback").under("call_go").under("main.calledFromC").ms(), 120);
}

TEST_F(GoRecording, ReachesRootsInTheGarbageCollector) {
  const Samples running =
      recording_of({copy_of("stripped"), "garbage"}).samples().running().where([](const Sample& sample) {
        return sample.stack->find("[not sampled]") == nullptr && sample.stack->find("[kernel]") == nullptr;
      });
  EXPECT_GT(with_calls(running, {"runtime.gcBgMarkWorker", "runtime.systemstack"}).count(), 0);
  EXPECT_GT(running.where(has_go_root).count(), 0.95 * running.count());
}

}  // namespace
}  // namespace gyre::test
