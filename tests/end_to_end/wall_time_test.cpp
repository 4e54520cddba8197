// Wall time adds up, for each thread and each span, with and without perf.
#include <fmt/format.h>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

double wall_ms(const ThreadTrack& thread) { return thread.samples.ms() + thread.waits_for_cpu.ms(); }

testing::Matcher<double> is_life(const Json& bounds) {
  return AllOf(testing::Gt(0.97 * bounds[0].GetDouble()), testing::Lt(1.03 * bounds[1].GetDouble()));
}

// The samples of both kinds whose time lies in a span of that name, and the length of those spans.
std::pair<Samples, double> inside(const ThreadTrack& thread, const std::string& name) {
  std::map<double, double> starts_by_end;
  double length = 0;
  for (const Marker& marker : thread.markers) {
    if (marker.name != name) continue;
    starts_by_end[marker.end.value_or(0)] = marker.start.value_or(0);
    length += marker.end.value_or(0) - marker.start.value_or(0);
  }
  Samples all = thread.samples;
  all.rows.insert(all.rows.end(), thread.waits_for_cpu.rows.begin(), thread.waits_for_cpu.rows.end());
  const auto is_inside = [&](const Sample& sample) {
    const auto span = starts_by_end.upper_bound(sample.time);
    return span != starts_by_end.end() && span->second <= sample.time;
  };
  return {all.where(is_inside), length};
}

// The parameter is the clock, or "refused" for a system with no perf at all.
class WallTime : public EndToEnd, public testing::WithParamInterface<std::string> {
 protected:
  // Returns what the workload printed.
  std::string run_recorded(const std::string& workload, const Strings& arguments) const {
    const bool is_refused = GetParam() == "refused";
    const Strings launcher =
        is_refused ? Strings{program("hosts/launcher_without_perf"), "error"} : Strings{};
    return output_of(launcher + record({"--clock", is_refused ? "auto" : GetParam()}) +
                         Strings{program("workloads/" + workload)} + arguments,
                     as_user());
  }

  checked_json::Document report(const Strings& flags) const {
    return parse_json(output_of(Strings{record().front(), "report", output(), "--json"} + flags, as_user()));
  }
};

TEST_P(WallTime, OfShortSpansIsTheirOwnAndAddsUp) {
  for (const char* microseconds : {"200", "5000"}) {
    SCOPED_TRACE(microseconds);
    run_recorded("requests", {"spans", "2", microseconds});
    const Profile profile = read_profile(output());
    const ThreadTrack& thread = profile.thread("requests");
    const auto [compute, compute_ms] = inside(thread, "compute");
    const auto [query, query_ms] = inside(thread, "query");
    // Running, blocked and queued time are each rounded to whole samples.
    EXPECT_NEAR(compute.ms(), compute_ms, compute_ms * 0.05 + 1.5 * profile.interval);
    EXPECT_NEAR(query.ms(), query_ms, query_ms * 0.05 + 1.5 * profile.interval);
    for (const char* function : {"nap_outside", "work_outside", "nap_in_query", "work_in_query"})
      EXPECT_EQ(compute.under(function).count(), 0) << function;
    for (const char* function : {"nap_outside", "work_outside", "work_in_compute"})
      EXPECT_EQ(query.under(function).count(), 0) << function;
    EXPECT_GT(compute.under("work_in_compute").ms(), compute_ms * 0.8);
    EXPECT_GT(thread.samples.under("nap_outside").ms(), 0);
  }
}

TEST_P(WallTime, OfThreadsOnACrowdedCoreIsTheirLife) {
  const auto lives = parse_json(run_recorded("requests", {"crowd", "2", "4"}));
  const Profile profile = read_profile(output());
  for (const auto& [name, life] : lives.GetObject()) {
    SCOPED_TRACE(text_of(name));
    const ThreadTrack& thread = profile.thread(text_of(name));
    EXPECT_THAT(wall_ms(thread), is_life(life));
    EXPECT_EQ(thread.waits_for_cpu.cpu_ms(), 0);
    if (text_of(name) == "t0") continue;
    EXPECT_GT(thread.waits_for_cpu.under("work_outside").ms(), life[0].GetDouble() * 0.65);
  }
}

TEST_P(WallTime, OfTheSlowestSpansExplainsTheTail) {
  run_recorded("requests", {"tail"});
  const auto tail = report({"--span", "request", "--slowest", "2", "--metric", "wall"});
  const Json& request = tail["markers"][0];
  ASSERT_EQ(request["slowest"].Size(), 2U);
  EXPECT_EQ(request["count"].GetInt(), 2);
  const double total = request["total_ms"].GetDouble();
  EXPECT_NEAR(tail["total"].GetDouble() / 1e6, total, total * 0.05);
  EXPECT_GT(request["slowest"][0]["start_ms"].GetDouble(),
            request["slowest"][1]["start_ms"].GetDouble() + 400);
  EXPECT_NEAR(request["slowest"][0]["parts"]["I/O"].GetDouble(), 600, 30);
  EXPECT_NEAR(request["slowest"][1]["parts"]["I/O"].GetDouble(), 400, 30);
  EXPECT_EQ(text_of(tail["waits"][0]["caller"]), "wait_for_backend");
}

TEST_P(WallTime, OfThreadsThatSwitchTooOftenToLogAddsUp) {
  run_recorded("ping_pong", {"150000"});
  const auto document = parse_json(read_file(output()));
  const Profile profile = read_profile(output());
  for (unsigned i = 0; i < 2; ++i) {
    const ThreadTrack& thread = profile.processes.at(0).threads.at(i);
    const double life = document["threads"][i]["unregisterTime"].GetDouble() - thread.start;
    // The last poll comes up to 40 ms before the end, and what follows it is estimated.
    EXPECT_NEAR(wall_ms(thread), life, life * 0.03 + 40);
  }
}

INSTANTIATE_TEST_SUITE_P(Clocks, WallTime, testing::Values("perf", "timer", "refused"),
                         [](const auto& info) { return info.param; });

using Throttling = EndToEnd;

// Making a real group takes privilege, so this one is files in a mount namespace of the test's own.
TEST_F(Throttling, IsNotedWithItsTime) {
  const std::string prepare = R"(mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup &&
      echo 50000 100000 >cpu.max && echo throttled_usec 1000 >cpu.stat && exec "$@")";
  const Strings throttle = {"sh", "-c", "sleep 1; echo throttled_usec 251000 >next; mv next cpu.stat"};
  const RunResult result =
      run(Strings{"unshare", "-Urm", "sh", "-c", prepare, "sh"} + record() + throttle, as_user());
  const auto says_so = HasSubstr("/sys/fs/cgroup (quota 50 ms in each 100 ms) was throttled, for 250 ms");
  EXPECT_THAT(result.err, says_so);
  EXPECT_THAT(read_profile(output()).notes, Contains(says_so));
}

using ManyThreads = EndToEnd;

TEST_F(ManyThreads, KeepWithinTheLockedMemoryAndAddUp) {
  Process process(Strings{"prlimit", "--memlock=8388608", program("workloads/requests"), "pool", "3", "1000"},
                  preloaded());
  const RunResult result = process.finish();
  ASSERT_EQ(result.err, "");
  const auto lives = parse_json(result.out);
  const auto report =
      parse_json(output_of({record().front(), "report", output(), "--json", "--metric", "wall"}, as_user()));
  int found = 0;
  for (const Json& thread : report["threads"].GetArray()) {
    if (!lives.HasMember(thread["name"])) continue;
    EXPECT_THAT(thread["total"].GetDouble() / 1e6, is_life(lives[thread["name"]]));
    ++found;
  }
  EXPECT_EQ(found, 1000);
}

}  // namespace
}  // namespace gyre::test
