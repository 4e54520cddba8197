#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "tests/report/profile_builder.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// Like `split`: four functions take turns, in slices of random length.
struct Workload {
  unsigned seed;
  int samples;
  int longest_slice = 10;
  std::vector<double> weights{40, 25, 10, 25};
  double speed = 1;

  std::string json() const {
    ProfileBuilder profile;
    ThreadBuilder& thread = profile.thread();
    std::mt19937 random(seed);
    std::discrete_distribution<int> pick(weights.begin(), weights.end());
    std::uniform_real_distribution<double> length(1, longest_slice);
    for (double time = 0; time < samples;) {
      const std::string function(1, "abcd"[pick(random)]);
      const double end = time + length(random) / speed;
      thread.samples({"main", function}, static_cast<int>(end) - static_cast<int>(time));
      time = end;
    }
    return profile.json();
  }
};

std::string phases(const std::vector<std::pair<StackSpec, int>>& stacks) {
  ProfileBuilder profile;
  ThreadBuilder& thread = profile.thread();
  for (const auto& [stack, count] : stacks) thread.samples(stack, count);
  return profile.json();
}

class Diff : public testing::Test {
 protected:
  RunResult diff(const std::string& before, const std::string& after, Strings arguments = {}) {
    arguments.insert(arguments.begin(), {gyre_path(), "diff", dir_.write("before.json", before),
                                         dir_.write("after.json", after)});
    return run(arguments);
  }

  // The functions that changed, each after its sign.
  std::string changes(const std::string& before, const std::string& after, Strings arguments = {}) {
    arguments.emplace_back("--json");
    const auto json = parse_json(diff(before, after, arguments).out);
    std::string names;
    for (const Json& change : json["changes"].GetArray())
      names += (change["change"].GetDouble() > 0 ? "+" : "-") + text_of(change["name"]);
    return names;
  }

  TempDir dir_;
};

// With the longer slices, runs differ by several times the binomial error.
TEST_F(Diff, KeepsQuietAboutCorrelatedNoise) {
  for (const int slice : {2, 10, 40}) {
    int alarms = 0;
    for (unsigned seed = 0; seed < 80; seed += 2) {
      alarms +=
          changes(Workload{seed, 3000, slice}.json(), Workload{seed + 1, 3000, slice}.json()).empty() ? 0 : 1;
    }
    EXPECT_LE(alarms, 2) << "slices of up to " << slice;
  }
}

TEST_F(Diff, StatesTheErrorThatRunsReallyHave) {
  double squares = 0;
  double stated = 0;
  for (unsigned seed = 0; seed < 120; seed += 2) {
    const auto json =
        parse_json(diff(Workload{seed, 3000}.json(), Workload{seed + 1, 3000}.json(), {"--json"}).out);
    for (const Json& function : json["functions"].GetArray()) {
      squares += std::pow(function["self"]["change"].GetDouble(), 2);
      stated += std::pow(function["self"]["error"].GetDouble(), 2);
    }
  }
  EXPECT_NEAR(std::sqrt(stated / squares), 1, 0.2);
}

TEST_F(Diff, FindsFivePoints) {
  const std::vector<double> shifted{45, 20, 10, 25};
  for (unsigned seed = 0; seed < 10; seed += 2) {
    EXPECT_THAT(changes(Workload{seed, 60'000}.json(), Workload{seed + 1, 60'000, 10, shifted}.json()),
                HasSubstr("-b"));
    // Far fewer samples do, if the runs have their order of work in common.
    EXPECT_THAT(changes(Workload{seed, 10'000}.json(), Workload{seed, 10'000, 10, shifted, 1.02}.json()),
                HasSubstr("-b"));
    EXPECT_EQ(changes(Workload{seed, 10'000}.json(),
                      Workload{.seed = seed, .samples = 10'000, .speed = 1.02}.json()),
              "");
  }
}

TEST_F(Diff, FindsAPhaseThatGrewOrIsNew) {
  const std::string before = phases({{{"load"}, 1000}, {{"solve"}, 1000}, {{"save"}, 1000}});
  EXPECT_EQ(changes(before, before), "");
  EXPECT_EQ(changes(before, phases({{{"load"}, 1150}, {{"solve"}, 850}, {{"save"}, 1000}})), "+load-solve");
  EXPECT_EQ(
      changes(before, phases({{{"load"}, 1000}, {{"check"}, 150}, {{"solve"}, 1000}, {{"save"}, 1000}})),
      "+check");
}

TEST_F(Diff, AllowsForTheKernelTimeOfABusyMachine) {
  const std::string quiet = phases({{{"work"}, 5000}, {{"rest"}, 5000}});
  const auto with_faults = [](int count) {
    return phases({{{"work"}, 5000 - count}, {{"work", {"fault", 0, kKernel}}, count}, {{"rest"}, 5000}});
  };
  EXPECT_EQ(changes(quiet, with_faults(150)), "");
  EXPECT_THAT(changes(quiet, with_faults(150), {"--drift", "0"}), HasSubstr("+fault"));
  EXPECT_THAT(changes(quiet, with_faults(500)), HasSubstr("+fault"));
}

TEST_F(Diff, ComparesSharesUnlessAskedForTimes) {
  const std::string before = phases({{{"a"}, 1000}, {{"b"}, 1000}});
  const std::string slower = phases({{{"a"}, 2000}, {{"b"}, 2000}});
  EXPECT_EQ(changes(before, slower), "");
  EXPECT_THAT(diff(before, slower).out, HasSubstr("--absolute"));
  EXPECT_EQ(changes(before, slower, {"--absolute"}), "+a+b");
  const std::string faster = phases({{{"a"}, 1000}, {{"b"}, 200}});
  EXPECT_EQ(changes(before, faster), "-b+a");
  EXPECT_EQ(changes(before, faster, {"--absolute"}), "-b");
}

TEST_F(Diff, LeadsWithTheCauseAndSetsTheStatus) {
  const std::string before = phases({{{"main", "outer", "hot (app:1)[0]"}, 2000}, {{"main", "cold"}, 8000}});
  const std::string after = phases({{{"main", "outer", "hot (app2:9)[0]"}, 3000}, {{"main", "cold"}, 7000}});
  const RunResult result = diff(before, after, {"--fail-above", "9"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(
      result.out,
      ContainsRegex("\\+10.0 +±0.6 +2000 ms +20.0% +3000 ms +30.0% +self +hot\n.*Callers.*total +outer\n"));
  EXPECT_THAT(result.err, HasSubstr("hot grew by 10.0%"));
  EXPECT_EQ(diff(before, after, {"--fail-above", "11"}).status, 0);
  EXPECT_EQ(diff(before, after).status, 0);
  EXPECT_EQ(diff(before, phases({})).status, 2);
  const std::string svg = diff(before, after, {"--format", "svg"}).out;
  EXPECT_THAT(svg, ContainsRegex("<title>hot [^\n]*\\+10.0 ±0.6 points[^\n]*hsl\\(4,"));
  EXPECT_THAT(svg, ContainsRegex("<title>cold [^\n]*hsl\\(215,"));
  EXPECT_THAT(svg, ContainsRegex("<title>main [^\n]*hsl\\(0,0%"));
}

// Twenty more blocks of `cache` are lost in the noise of 400, unless the 400 are known to be the same ones.
TEST_F(Diff, ShowsWhatGrewBetweenDumps) {
  const auto dump = [](int cached, int first_buffer, int buffers) {
    ProfileBuilder profile;
    ThreadBuilder& thread = profile.thread().samples({"main"}, 100);
    for (int i = 1; i <= cached; ++i) thread.allocation({"main", "cache"}, 1, 1 << 19, i, 1000);
    for (int i = 0; i < buffers; ++i)
      thread.allocation({"main", "buffer"}, 1, 1 << 19, first_buffer + i, 1000);
    return profile.json();
  };
  const std::string before = dump(400, 1000, 50);
  const std::string after = dump(420, 2000, 58);
  EXPECT_EQ(changes(before, after, {"--metric", "live"}), "+cache");
  EXPECT_THAT(
      diff(before, after).out,
      ContainsRegex("Stacks that changed.*\\+10.0 MiB +±2.2 MiB +200.0 MiB +210.0 MiB +cache\n +main\n"));
  EXPECT_EQ(diff(before, after, {"--metric", "live", "--fail-above", "4"}).status, 1);
}

}  // namespace
}  // namespace gyre::test
