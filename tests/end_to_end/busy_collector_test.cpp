// A collector that is short of CPU time or memory still leaves a file, and says what that lacks.
#include <fmt/format.h>

#include <csignal>

#include "platform/process/proc.h"
#include "tests/end_to_end/terminal.h"

namespace gyre::test {
namespace {

using BusyCollector = EndToEnd;

// Lets the process run for a hundredth of the time, for longer than a silent collector is waited for.
void starve(pid_t pid) {
  for (int round = 0; round < 14; ++round) {
    kill(pid, SIGSTOP);
    usleep(495'000);
    kill(pid, SIGCONT);
    usleep(5'000);
  }
}

TEST_F(BusyCollector, IsWaitedFor) {
  for (const bool under_record : {false, true}) {
    const Strings command = puppet({"leak=100000", "say=ready", "wait"});
    Process process(under_record ? record({"--alloc", "all"}) + command : command,
                    under_record ? as_user() : preloaded({"GYRE_ALLOC=all"}));
    const pid_t collector = collector_of(process, "ready");
    process.write("\n");
    starve(collector);
    const RunResult result = process.finish();
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(result.err, Not(HasSubstr("the profile may be")));
    EXPECT_EQ(unlink(output().c_str()), 0) << "under record: " << under_record;
    await_no_collector();
  }
}

// The collector cannot open a FIFO before its reader does.
TEST_F(BusyCollector, ShowsTheWaitAtExitOnATerminalWhereCtrlCEndsIt) {
  const std::string fifo = dir_ / "fifo";
  output_of({"mkfifo", "-m666", fifo});
  Terminal terminal(as_user());
  terminal.type(fmt::format("{} GYRE_OUTPUT={} {} a=100 exit=7", installation_.preload(), fifo,
                            program("workloads/puppet")));
  terminal.await("gyre: writing the profile, 2 s");
  terminal.press('\x03');
  terminal.await("may be late");
  EXPECT_EQ(terminal.status(), 7);
  EXPECT_THAT(ms_in(read_profile(dir_.write("read.json", output_of({"cat", fifo}))), "burn_a"),
              is_about(100));
}

using ShortOfMemory = EndToEnd;

TEST_F(ShortOfMemory, TurnsProcessesAwayAndCountsThem) {
  constexpr int kWorkers = 300;
  for (int mebibytes = 200; mebibytes < 400; mebibytes += 53) {
    SCOPED_TRACE(mebibytes);
    const Strings limited = {"prlimit", fmt::format("--as={}", mebibytes << 20)};
    const RunResult result =
        run(limited + record() + puppet({fmt::format("workers={}", kWorkers), "a=100"}), as_user());
    EXPECT_THAT(result.err, HasSubstr("no address space left"));
    const Profile profile = read_profile(output());
    // One that is turned away is still seen from outside, but ends before it is sampled there.
    EXPECT_EQ(std::ranges::count(profile.process_names(), "puppet"), kWorkers + 1);
    EXPECT_THAT(profile.losses.at("processesNotSampled"), AllOf(testing::Gt(0), testing::Le(kWorkers)));
    EXPECT_THAT(ms_in(profile, "burn_a"), is_about(100));
    unlink(output().c_str());
  }
}

TEST_F(ShortOfMemory, MapsLittleForAQuietChildAndAllOnceItWorks) {
  constexpr int kChildren = 20;
  // The children work, wait for the end of their input, and work again.
  const std::string script = fmt::format(
      R"(exec 3<&0; "$0" a=300; echo alone; read line; for i in $(seq {}); do "$0" b=15 say=quiet wait c=30 <&3 & done; wait)",
      kChildren);
  Process process(Strings{"sh", "-c", script} + puppet({}), preloaded());
  const pid_t collector = collector_of(process, "alone");
  const auto mapped = [&] {
    uint64_t bytes = 0;
    for (const proc::Mapping& mapping : proc::mappings(collector))
      bytes += mapping.shared ? mapping.end - mapping.start : 0;
    return bytes;
  };
  const uint64_t alone = mapped() + (24 << 20);  // one channel may stay whole
  process.write("\n");
  ASSERT_TRUE(eventually([&] { return std::ranges::count(process.out(), 'q') == kChildren; }));
  EXPECT_TRUE(eventually([&] { return mapped() < alone + kChildren * (2 << 20); })) << mapped() - alone;
  EXPECT_EQ(process.finish().status, 0);
  EXPECT_THAT(ms_in(read_profile(output()), "burn_c"), testing::Gt(kChildren * 30 / 2));
}

class CollectorAtItsLimit : public EndToEnd {
 protected:
  // Runs the steps once the collector can take no more address space than it has.
  Profile profile_of_steps(const Strings& steps, const Strings& variables) const {
    // The thread runs first, so that its perf clock is mapped before there is no room for that.
    Process process(puppet(Strings{"a=300", "say=ready", "wait"} + steps), preloaded(variables));
    const pid_t collector = collector_of(process, "ready");
    const uint64_t kibibytes = proc::number_in(proc::read(collector, "status").value_or(""), "VmSize");
    output_of({"prlimit", fmt::format("--as={}", kibibytes << 10), "--pid", std::to_string(collector)},
              as_user());
    const RunResult result = process.finish();
    EXPECT_TRUE(result.status == 0 && exists(output())) << result;
    return read_profile(output());
  }
};

TEST_F(CollectorAtItsLimit, KeepsLessHistory) {
  const Profile profile = profile_of_steps({"b=100", "wander=30000", "c=100"}, {"GYRE_INTERVAL=100us"});
  EXPECT_THAT(ms_in(profile, "burn_c"), is_about(100));
  EXPECT_GT(profile.losses.at("historyTrimmed"), 0);
  EXPECT_THAT(profile.notes, Contains(HasSubstr("short of memory")));
}

TEST_F(CollectorAtItsLimit, KeepsTheSamplesIfAllocationsDoNotFit) {
  const Profile profile = profile_of_steps({"leak=1000000", "c=100"}, {"GYRE_ALLOC=all"});
  EXPECT_THAT(ms_in(profile, "burn_c"), is_about(100));
  EXPECT_THAT(profile.notes, Contains(AllOf(HasSubstr("allocations"), HasSubstr("memory"))));
  EXPECT_EQ(profile.losses.at("allocationsMissing"), 1);
}

}  // namespace
}  // namespace gyre::test
