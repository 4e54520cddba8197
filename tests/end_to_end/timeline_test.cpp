// What a profile shows beside user time: waits, page faults, counters and generated code.
#include <fmt/format.h>

#include <filesystem>
#include <numeric>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using Timeline = EndToEnd;

double total_of(const Profile& profile, const std::string& counter) {
  for (const Counter& candidate : profile.processes.at(0).counters) {
    if (candidate.name == counter)
      return std::reduce(candidate.differences.begin(), candidate.differences.end());
  }
  return -1;
}

TEST_F(Timeline, ShowsMemoryAsItGrowsAndTheFaultsThatGrowIt) {
  const Profile profile = profile_of(puppet({"touch=400", "a=100", "sleep=1500"}), {"GYRE_COUNTERS=rss,uss"});
  EXPECT_NEAR(total_of(profile, "RSS") / (1 << 20), 400, 20);
  EXPECT_NEAR(total_of(profile, "USS") / (1 << 20), 400, 20);
  const Samples touching = profile.samples().running().under("touch_pages");
  EXPECT_GT(touching.under("page_fault").count(), touching.count() / 3);
  EXPECT_LT(profile.samples().under("burn_a").under("page_fault").ms(), 10);
  EXPECT_THAT(FirefoxProfiler(output()).query({"counter", "list"}), HasSubstr("Counters (2)"));
}

TEST_F(Timeline, HasNoSampleBeforeItsThreadBegins) {
  const Profile profile = profile_of(puppet(Strings(12, "thread=worker")));
  ASSERT_THAT(profile.processes.at(0).threads, testing::SizeIs(13));
  for (const ThreadTrack& thread : profile.processes[0].threads)
    EXPECT_GE(thread.samples.rows.at(0).time, thread.start);
}

TEST_F(Timeline, DrawsMemoryToTheEndThoughItNoLongerChanges) {
  profile_of(puppet({"touch=10", "sleep=1500"}), {"GYRE_STOP=500ms"});
  const auto profile = parse_json(read_file(output()));
  const auto& rows = profile["counters"][0]["samples"]["data"];
  EXPECT_GE(rows[rows.Size() - 1][0].GetDouble(), profile["meta"]["profilingEndTime"].GetDouble());
}

TEST_F(Timeline, AddsUpEnergyAcrossAWrapOfItsCounter) {
  const TempDir powercap;
  const auto set = [&](const std::string& file, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(powercap / file).parent_path());
    std::filesystem::rename(powercap.write("next", text + "\n"), powercap / file);
  };
  for (const auto& [zone, name] : {std::pair("intel-rapl:0", "package-0"), {"intel-rapl:0:0", "core"}}) {
    set(fmt::format("{}/name", zone), name);
    set(fmt::format("{}/max_energy_range_uj", zone), "10000000");
    set(fmt::format("{}/energy_uj", zone), "8000000");
  }
  Process process(puppet({"sleep=500", "say=ready", "wait", "sleep=1000"}),
                  preloaded({"GYRE_COUNTERS=power", "GYRE_POWERCAP=" + powercap.path()}));
  process.await_out("ready");
  set("intel-rapl:0/energy_uj", "1600000");
  set("intel-rapl:0:0/energy_uj", "9000000");  // a part of the package, and not to be added to it
  EXPECT_EQ(process.finish().err, "");
  constexpr double kPicowattHoursPerJoule = 1e12 / 3600;
  EXPECT_NEAR(total_of(read_profile(output()), "CPU package") / kPicowattHoursPerJoule, 3.6, 1e-6);
  EXPECT_THAT(FirefoxProfiler(output()).query({"counter", "list"}), HasSubstr("CPU package"));
}

TEST_F(Timeline, ReportsACounterThatIsAbsent) {
  const RunResult result =
      run(puppet({"a=50"}), preloaded({"GYRE_COUNTERS=power", "GYRE_POWERCAP=" + programs_.path()}));
  EXPECT_THAT(result.err, is_one_line_with({"power", programs_.path()}));
  const Profile profile = read_profile(output());
  EXPECT_THAT(profile.processes.at(0).counters, IsEmpty());
  EXPECT_THAT(profile.notes, ElementsAre(HasSubstr("power")));
}

TEST_F(Timeline, SaysOnceThatWaitsAreForbiddenAndGoesOn) {
  const RunResult result = run(puppet({"hide", "sleep=500", "a=200", "fork", "sleep=500"}), preloaded());
  EXPECT_THAT(result.err, is_one_line_with({"waits"}));
  EXPECT_THAT(ms_in(read_profile(output()), "burn_a"), is_about(200));
}

TEST_F(Timeline, ThinsTheWaitsOfIdleThreadsAndKeepsTheirTime) {
  const Profile profile = profile_of(puppet({"idle=1000", "sleep=2000"}));
  EXPECT_GT(profile.losses.at("waitsThinned"), 0);
  const Samples idle = profile.samples().under("stay_idle");
  EXPECT_LT(idle.rows.size(), 1'100'000);
  const auto add_weight = [](double total, const Sample& sample) { return total + sample.weight; };
  EXPECT_GT(std::accumulate(idle.rows.begin(), idle.rows.end(), 0.0, add_weight), 1000 * 1900);
  // The viewer's client gives up after 30 s, while its daemon works on. So a slow machine asks again.
  FirefoxProfiler viewer(output());
  std::string info;
  try {
    info = viewer.query({"profile", "info"});
  } catch (const std::exception&) {
    info = viewer.query({"profile", "info"});
  }
  EXPECT_THAT(info, HasSubstr("1001 threads"));
}

TEST_F(Timeline, ShowsJavaScriptBetweenNativeFrames) {
  const std::string script = programs_.write("work.js", R"(
    function parseAll(text) { let size = 0; for (let i = 0; i < 50; i++) size += JSON.parse(text).length; return size; }
    const text = JSON.stringify([...Array(20).keys()].map(String));
    const start = process.cpuUsage();
    while (process.cpuUsage(start).user < 1e6) for (let i = 0; i < 100; i++) parseAll(text);)");
  for (const char* flag : {"--perf-basic-prof", "--perf-prof"}) {
    SCOPED_TRACE(flag);
    Process node(record({"--waits", "off"}) + Strings{"node", flag, script}, as_user());
    ASSERT_EQ(node.finish().status, 0);
    const Profile profile = read_profile(output());
    unlink(fmt::format("/tmp/perf-{}.map", profile.processes.at(0).pid).c_str());
    const Samples between = profile.samples().under("parseAll").where([](const Sample& sample) {
      const Frame* function = sample.stack->find("parseAll");
      return function->category == "JIT" && function->subcategory != "Other" &&
             sample.stack->leaf().category != "JIT" && sample.stack->frames.front().name == "_start";
    });
    EXPECT_GT(between.ms(), 200);
  }
}

}  // namespace
}  // namespace gyre::test
