// What threads wait for, and who holds their locks.
#include <map>
#include <set>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;
using testing::EndsWith;
using testing::Ge;
using testing::Le;
using testing::StartsWith;

// The time of those `waiters` or `holders` of a lock whose stack has a function with this in its name.
double ms_under(const Json& stacks, const std::string& function) {
  double sum = 0;
  for (const Json& entry : stacks.GetArray()) {
    if (text_of(entry["stack"]).find(function) != std::string::npos) sum += entry["ms"].GetDouble();
  }
  return sum;
}

class Locks : public EndToEnd {
 protected:
  RunResult record_of(const Strings& command, const Strings& flags = {}) const {
    RunResult result = run(record(flags) + command, as_user());
    EXPECT_EQ(result.status, 0) << result;
    return result;
  }

  std::string report(const Strings& flags = {}) const {
    return output_of(Strings{installation_.gyre(), "report", output()} + flags);
  }
  checked_json::Document report_json(const Strings& flags = {}) const {
    return parse_json(report(flags + Strings{"--json"}));
  }

  // Runs the two holders, checks what each is charged to within `error`, and returns the lock's name.
  std::string check_holders(const Strings& arguments, const Strings& flags, double error) const {
    const RunResult result = record_of(Strings{program("workloads/locks"), "holders"} + arguments, flags);
    const auto truth = parse_json(result.out);
    const auto json = report_json({"--function", "wait_for_lock"});
    SCOPED_TRACE(report());
    EXPECT_EQ(json["locks"].Size(), 1);
    const Json& lock = json["locks"][0];
    const double total = lock["ms"].GetDouble();
    for (const char* holder : {"hold_asleep", "hold_busy"}) {
      EXPECT_THAT(ms_under(lock["holders"], holder), AllOf(Ge((1 - error) * truth[holder][0].GetDouble()),
                                                           Le((1 + error) * truth[holder][1].GetDouble())))
          << holder;
    }
    EXPECT_NEAR(ms_under(lock["holders"], ""), total, 0.01);
    EXPECT_NEAR(ms_under(lock["waiters"], "wait_for_lock"), total, 0.01);
    // Samples cannot say whether they hold the lock of a FILE, nor any from outside. The nearest one is taken
    // then.
    const bool samples_tell = arguments[0] != "stdio" && std::ranges::count(flags, "outside") == 0;
    EXPECT_LE(ms_under(lock["holders"], "work_unlocked") + ms_under(lock["holders"], "\"main\""),
              samples_tell ? 0 : total / 20);
    return lock["name"].GetString();
  }
};

class LocksOnClock : public Locks, public testing::WithParamInterface<std::string> {};

TEST_P(LocksOnClock, ASleepingAndABusyHolderAreEachCharged) {
  EXPECT_EQ(check_holders({"plain", "20", "50"}, {"--clock", GetParam()}, 0.1), "g_cache+0x28");
}

TEST_P(LocksOnClock, AnAttachShowsTheCycleOfADeadlock) {
  Process stuck({program("workloads/locks"), "deadlock"}, as_user());
  stuck.await_out("stuck");
  const RunResult result = run({installation_.gyre(), "record", "-p", std::to_string(stuck.pid()), "-d", "1s",
                                "--clock", GetParam(), "-o", output()},
                               as_user());
  ASSERT_EQ(result.status, 0) << result;
  const auto shows_cycle =
      AllOf(ContainsRegex(R"(left \([0-9]+\) waits in take_both for g_right, held by right \()"),
            ContainsRegex(R"(right \([0-9]+\) waits in .* for thread helper \()"),
            ContainsRegex(R"(helper \([0-9]+\) waits in take_both for g_left, held by left \()"));
  EXPECT_THAT(result.err, AllOf(HasSubstr("deadlock:"), shows_cycle));
  EXPECT_THAT(report(), AllOf(HasSubstr("Deadlock"), shows_cycle));
  const auto json = report_json();
  ASSERT_EQ(json["deadlocks"].Size(), 1);
  EXPECT_EQ(json["deadlocks"][0]["cycle"].Size(), 3);
  EXPECT_FALSE(report_json({"--thread", "bystander"}).HasMember("deadlocks"));
  EXPECT_EQ(stuck.finish().status, 0);
}

TEST_P(LocksOnClock, ARustProgramsHolderIsTheStackThatWakesTheWaiter) {
  const std::string rust = programs_ / "holder";
  output_of({"rustc", "-O", "-o", rust, source_path("tests/end_to_end/jobs/holder.rs")});
  record_of({rust}, {"--clock", GetParam()});
  SCOPED_TRACE(report());
  const auto json = report_json();
  const Json& lock = json["locks"][0];
  EXPECT_THAT(lock["name"].GetString(), StartsWith("lock first waited for in holder::look_up"));
  EXPECT_GT(ms_under(lock["holders"], "holder::rebuild_index"), 0.9 * lock["ms"].GetDouble());
  const auto of_main = report_json({"--function", "holder::main"});
  EXPECT_EQ(of_main["waits"][0]["kind"].GetString(), std::string("Condition"))
      << "the channel's is its longest";
}

TEST_P(LocksOnClock, TheDemosSummaryNamesItsLockAndItsHolder) {
  const RunResult result = record_of({program("examples/slow_lock_server"), "300"}, {"--clock", GetParam()});
  EXPECT_THAT(result.err,
              AllOf(ContainsRegex("lock: .* first waited for in shop::Catalog::"),
                    ContainsRegex("% held in shop::Catalog::rank_best_sellers"), Not(HasSubstr("deadlock"))));
  const auto json = report_json();
  EXPECT_EQ(ms_under(json["locks"][0]["holders"], "render_page"), 0) << "that runs with no lock";

  // A worker reads a request outside any span, and a client reads its reply.
  for (const Json& wait : json["waits"].GetArray()) {
    const std::string thread = wait["thread"].GetString();
    if (thread.starts_with("client")) {
      EXPECT_FALSE(wait["idle"].GetBool());
    }
  }
  const auto browsing = report_json({"--span", "browse"});
  EXPECT_THAT(browsing["locks"][0]["ms"].GetDouble(), AllOf(Ge(1), Le(json["locks"][0]["ms"].GetDouble())));
  EXPECT_EQ(report_json({"--thread", "client-*"})["locks"].Size(), 0);
}

INSTANTIATE_TEST_SUITE_P(Locks, LocksOnClock, testing::Values("perf", "timer"),
                         [](const auto& info) { return info.param; });

class KindOfLock : public Locks, public testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(KindOfLock, HasItsNameAndItsHolders) {
  const auto [kind, name] = GetParam();
  EXPECT_THAT(check_holders({kind, "2", "150"}, {}, 0.25), ContainsRegex(name));
}

constexpr std::pair<const char*, const char*> kKindsOfLock[] = {
    {"recursive", R"(^g_cache\+0x28$)"},
    {"timed", R"(^g_cache\+0x28$)"},
    {"robust", R"(^g_cache\+0x28$)"},
    {"inheriting", R"(^g_cache\+0x28$)"},
    {"reader", "^g_table$"},
    {"writer", "^g_table$"},
    {"bare", "^g_bare$"},
    {"stdio", "^(_IO_stdfile_2_lock|lock first waited for in )"},
    {"heap", "^lock first waited for in .* at locks.cpp:[0-9]+$"},
    {"shared", "^lock first waited for in "},
    {"namespace", "^lock first waited for in "}};
INSTANTIATE_TEST_SUITE_P(Locks, KindOfLock, testing::ValuesIn(kKindsOfLock),
                         [](const auto& info) { return info.param.first; });

TEST_F(Locks, HoldersAreFoundFromOutsideInAPidNamespace) {
  EXPECT_THAT(check_holders({"namespace", "2", "150"}, {"--mode", "outside"}, 0.25),
              StartsWith("lock first"));
}

TEST_F(Locks, OneOnTheHeapIsNamedByItsAllocation) {
  EXPECT_THAT(check_holders({"heap", "2", "150"}, {"--alloc", "all"}, 0.25),
              StartsWith("lock allocated in make_mutex"));
}

TEST_F(Locks, ALongWaitIsAMarkerInFirefoxProfiler) {
  record_of({program("workloads/locks"), "holders", "plain", "1", "300"});
  const Profile profile = read_profile(output());
  const std::vector<Marker>& markers = profile.thread("waiter").markers;
  const auto longest = std::ranges::max(markers, {}, [](const Marker& one) { return *one.end - *one.start; });
  EXPECT_EQ(longest.fields.at("lock"), "g_cache+0x28");
  EXPECT_EQ(longest.fields.at("holder"), "burner (" + profile.thread("burner").tid + ")");
  EXPECT_EQ(report_json()["markers"].Size(), 0) << "it is none of the program's own";

  const FirefoxProfiler viewer(output());
  viewer.select_thread("waiter");
  viewer.query({"thread", "markers"});  // numbers them, the longest first
  EXPECT_THAT(viewer.query({"marker", "info", "m-1"}),
              AllOf(HasSubstr("g_cache+0x28"), HasSubstr("burner (")));
}

TEST_F(Locks, OtherWaitsSayWhatFor) {
  const auto printed = parse_json(record_of({program("workloads/waiters"), "1500"}).out);
  const std::string address = "127.0.0.1:" + text_of(printed["port"]);
  std::map<std::string, std::string> longest;  // by thread
  std::set<std::string> spooled;
  const auto json = report_json();
  for (const Json& wait : json["waits"].GetArray()) {
    const std::string thread = wait["thread"].GetString();
    const std::string subject = wait["for"].GetString();
    longest.emplace(thread, text_of(wait["kind"]) + "|" + subject);
    if (thread == "spooler" && subject.starts_with(dir_ / "spool/")) spooled.insert(subject);
    EXPECT_EQ(wait["idle"].GetBool(), subject.starts_with("idle: "));
  }
  EXPECT_EQ(longest["condition"], "Condition|g_reply_ready");
  EXPECT_EQ(longest["pool"], "Condition|idle: condition variable");
  EXPECT_EQ(longest["future"], "Condition|futex") << "several wait in one place, but each for its own result";
  EXPECT_EQ(longest["unknown"], "Blocked|futex");
  EXPECT_EQ(json["locks"].Size(), 0);
  EXPECT_THAT(longest["joiner"], StartsWith("Join|thread joined ("));
  EXPECT_THAT(longest["parent"], StartsWith("Child|child cat ("));
  EXPECT_EQ(longest["piped"], "I/O|pipe from cat");
  EXPECT_EQ(longest["file"], "I/O|" + dir_ / "\x1b[31m \"odd\" (in name)");
  EXPECT_EQ(longest["client"], "I/O|TCP socket to " + address);
  EXPECT_EQ(longest["poller"], "I/O|TCP socket to " + address);
  EXPECT_EQ(longest["server"], "I/O|TCP socket on " + address + " from 127.0.0.1");
  EXPECT_EQ(longest["acceptor"], "I/O|idle: TCP socket on " + address);
  EXPECT_EQ(longest["local client"], "I/O|Unix socket to service.sock");
  EXPECT_EQ(longest["local server"], "I/O|Unix socket on service.sock");
  EXPECT_EQ(longest["loop"], "I/O|idle: events");
  if (printed["faults"].GetBool()) {
    EXPECT_EQ(longest["faulting"], "Page fault|major fault");
  }
  EXPECT_EQ(spooled.size(), 17) << "sixteen of the forty files, and one name for the rest";
  EXPECT_THAT(spooled, Contains(EndsWith("/spool/*")));
  EXPECT_THAT(report({"--top", "100"}), AllOf(HasSubstr("Idle: waits for work"), HasSubstr(R"(\x1b[31m)")));
}

}  // namespace
}  // namespace gyre::test
