// Time shares, waits and kernel time match what the workload `split` measures of itself.
#include "tests/end_to_end/end_to_end.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

const Strings kBurners = {"burn_a", "burn_b", "burn_c", "burn_in_kernel"};

// What `split` measured, beside what the profile shows.
struct Split {
  checked_json::Document printed;
  Profile profile;

  double printed_cpu_ms() const {
    double total = 0;
    for (const std::string& burner : kBurners) total += printed["cpu_ms"][burner.c_str()].GetDouble();
    return total;
  }

  double shown_cpu_ms() const {
    double total = 0;
    for (const std::string& burner : kBurners) total += ms_in(profile, burner);
    return total;
  }

  void expect_share(const std::string& burner, double points) const {
    EXPECT_NEAR(100 * ms_in(profile, burner) / shown_cpu_ms(),
                100 * printed["cpu_ms"][burner.c_str()].GetDouble() / printed_cpu_ms(), points)
        << burner;
  }

  void expect_wait(const char* function, const char* kind) const {
    SCOPED_TRACE(function);
    const Samples waits = profile.thread("waiter").samples.under(function).with_leaf_category("Blocked");
    const double expected = printed["wait_ms"][function].GetDouble();
    EXPECT_NEAR(waits.ms() + profile.thread("waiter").waits_for_cpu.under(function).ms(), expected,
                expected / 10);
    EXPECT_EQ(waits.cpu_ms(), 0);
    for (const Sample& sample : waits.rows) ASSERT_EQ(sample.stack->leaf().subcategory, kind);
  }
};

class SplitTest : public EndToEnd, public testing::WithParamInterface<std::string> {
 protected:
  Split measure(const Strings& command, const RunOptions& options) const {
    return {parse_json(output_of(command, options)), read_profile(output())};
  }
};

std::string parameter(const testing::TestParamInfo<std::string>& info) { return info.param; }

using CompilerFlags = SplitTest;

TEST_P(CompilerFlags, SharesMatchTheClockAndTheDeepStackIsWhole) {
  const Split split = measure({program("workloads/" + GetParam()), "3"}, preloaded());
  for (const char* burner : {"burn_a", "burn_b", "burn_c"}) split.expect_share(burner, 2);
  EXPECT_GE(split.shown_cpu_ms() / split.profile.interval / (split.printed_cpu_ms() / 1000), 900);
  EXPECT_EQ(split.printed["interrupted"].GetInt(), 0);

  const Samples deep = split.profile.thread("deep").samples.under("recurse");
  const Samples whole = deep.where([](const Sample& sample) {
    return frames_named(sample, "recurse") == 1001 && sample.stack->frames[0].library == "libc.so.6";
  });
  EXPECT_GT(deep.count(), 20);
  EXPECT_GE(whole.count(), deep.count() - 5);  // the rest are on the way down or up
}

INSTANTIATE_TEST_SUITE_P(Split, CompilerFlags,
                         testing::Values("split", "split_unoptimised", "split_aggressive",
                                         "split_without_tables"),
                         parameter);

using Clocks = SplitTest;

TEST_P(Clocks, WaitsAndKernelTimeMatchTheClock) {
  const bool is_refused = GetParam() == "refused";
  const Strings launcher = {program("hosts/launcher_without_perf"), "error"};
  // The timer takes a quarter as many samples. In that time a share's standard error falls to half a point.
  const std::string seconds = GetParam() == "perf" ? "7" : "28";
  const Strings command =
      record({"--clock", is_refused ? "auto" : GetParam()}) + Strings{program("workloads/split"), seconds};
  RunOptions options = as_user();
  options.timeout_seconds = 170;
  const Split split = measure(is_refused ? launcher + command : command, options);

  EXPECT_EQ(split.profile.clock, GetParam() == "perf" ? "perf" : "timer");
  EXPECT_EQ(split.printed["interrupted"].GetInt(), 0);
  for (const std::string& burner : kBurners) split.expect_share(burner, 3);
  EXPECT_NEAR(split.shown_cpu_ms(), split.printed_cpu_ms(), split.printed_cpu_ms() / 20);
  EXPECT_NEAR(split.profile.thread("crunch").samples.cpu_ms(), split.printed_cpu_ms(),
              split.printed_cpu_ms() / 20);
  split.expect_wait("wait_in_sleep", "Sleep");
  split.expect_wait("wait_in_poll", "Sleep");  // it polls no descriptor
  split.expect_wait("wait_on_condition", "Condition");

  const Samples reading = split.profile.samples().under("burn_in_kernel");
  EXPECT_GT(reading.with_leaf_category("Kernel").under("sys_read").count(), 0.9 * reading.count());
}

INSTANTIATE_TEST_SUITE_P(Split, Clocks, testing::Values("perf", "timer", "refused"), parameter);

}  // namespace
}  // namespace gyre::test
