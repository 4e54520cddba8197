#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "platform/signal_safe/clock_signal.h"
#include "platform/trace/traced_thread.h"
#include "platform/unique_fd.h"
#include "profiler/attach/inspect/stop_cost.h"
#include "tests/attach/attach_fixture.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using testing::Contains;
using testing::Field;

pid_t child_of(pid_t pid) { return std::atoi(proc::read(pid, pid, "children").value_or("").c_str()); }

TEST_F(Attach, SeesMostOfTheTimeTwiceInARowWithoutPrivilege) {
  use_unprivileged_gyre();
  process_.emplace(Strings{dir_.copy(workload_path("split")), "2.5"}, options_);
  pid_ = process_->pid();
  ASSERT_TRUE(eventually([&] { return proc::threads(pid_).size() == 3; }));
  for (int round = 0; round < 2; ++round) {
    const Profile profile = record_cpu_ms(500);
    EXPECT_GT(profile.thread("crunch").samples.running().ms(), 400);
    EXPECT_GT(profile.thread("waiter").samples.under("wait_in_sleep").count(), 0);
  }
  EXPECT_EQ(parse_json(process_->finish().out)["interrupted"].GetInt(), 0);
}

TEST_F(Attach, LeavesNoClockDescriptorOrThreadBehind) {
  start({program("patient"), "work"});
  const std::string listing = fmt::format("ls /proc/{0}/fd /proc/{0}/task", pid_);
  const std::string before = output_of({"sh", "-c", listing});
  expect_work_is_seen();
  EXPECT_EQ(output_of({"sh", "-c", listing}), before);

  // A traced process stops for each signal.
  const auto run_for = [&](double ms) {
    const double end = cpu_ms_of(pid_) + ms;
    return eventually([&] { return cpu_ms_of(pid_) >= end; }, 10);
  };
  ASSERT_TRUE(run_for(50));
  ASSERT_EQ(ptrace(PTRACE_SEIZE, pid_, nullptr, nullptr), 0);
  EXPECT_TRUE(run_for(100));
}

TEST_F(Attach, EndsWhenTheProcessDoes) {
  start({workload_path("puppet"), "say=ready", "wait", "a=100", "fork", "b=100"});
  Process recorder(command());
  recorder.await_err("attached");
  EXPECT_EQ(process_->finish().status, 0);
  EXPECT_EQ(recorder.finish().status, 0);
  const Profile profile = read_profile(output_);
  EXPECT_GT(profile.samples().under("burn_a").ms(), 70);
  EXPECT_GT(profile.samples().under("burn_b").ms(), 70);
}

TEST_F(Attach, FollowsTheChildOfAThreadThatWasNeverSampled) {
  start({program("patient"), "fork"});
  await_sleep();
  const Profile profile = record([&] { EXPECT_EQ(process_->finish().status, 0); });
  const auto has_worked = [](const ProcessTrack& child) {
    return child.samples().under("host_work").count() > 0;
  };
  EXPECT_EQ(std::ranges::count_if(profile.processes, has_worked), 3);
}

TEST_F(Attach, RestoresRegistersRedZoneErrnoAndMask) {
  start({program("keeps_state")});
  for (int round = 0; round < 2; ++round) EXPECT_EQ(attach_briefly().status, 0);
  expect_no_harm();
}

class AttachInCall : public Attach, public testing::WithParamInterface<const char*> {};

TEST_P(AttachInCall, LetsItGoOn) {
  start({program("patient"), "call", GetParam()});
  for (int round = 0; round < 2; ++round) {
    await_sleep();
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 0) << result;
  }
  await_sleep();
  expect_no_harm();
}

TEST_P(AttachInCall, LetsItGoOnThoughAClockTicksDuringTheStop) {
  start({program("patient"), "call", GetParam()},
        {.env = {"LD_PRELOAD=" + libgyre_path()}, .cwd = dir_.path()});
  await_sleep_of_all();
  auto thread = TracedThread::interrupt(pid_, pid_);
  ASSERT_EQ(thread->wait(30'000'000'000), TracedThread::State::kStopped);
  siginfo_t tick{};
  tick.si_code = SI_TIMER;
  tick.si_value.sival_ptr = reinterpret_cast<void*>(kTimerCookie);
  ASSERT_EQ(syscall(SYS_rt_tgsigqueueinfo, pid_, pid_, kClockSignal, &tick), 0);
  thread.reset();
  await_sleep_of_all();
  expect_no_harm();
}

// Writing the registers is how an attach puts a thread back.
TEST_P(AttachInCall, EndsItForASignalThatComesDuringTheStop) {
  start({program("patient"), "call", GetParam()});
  await_sleep();
  auto thread = TracedThread::interrupt(pid_, pid_);
  ASSERT_EQ(thread->wait(30'000'000'000), TracedThread::State::kStopped);
  ASSERT_TRUE(thread->set_registers(thread->registers()));
  kill(pid_, SIGUSR1);
  thread.reset();
  EXPECT_EQ(process_->finish().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, AttachInCall,
                         testing::Values("nanosleep", "poll", "pause", "epoll_wait", "sigtimedwait",
                                         "sigsuspend"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Attach, RestartsNoCallThatAHandlerHasJustInterrupted) {
  start({program("patient"), "call", "pause"});
  await_sleep();
  auto thread = TracedThread::interrupt(pid_, pid_);
  ASSERT_EQ(thread->wait(30'000'000'000), TracedThread::State::kStopped);
  kill(pid_, SIGUSR1);
  ASSERT_TRUE(thread->step_system_call(SYS_rt_sigreturn, 30'000'000'000));
  EXPECT_EQ(thread->registers().system_call_result(), -EINTR);
  thread.reset();
  EXPECT_EQ(process_->finish().status, 0);
}

TEST_F(Attach, CutsNoWriteShort) {
  start({program("patient"), "write"});
  await_sleep();
  for (int round = 0; round < 2; ++round) {
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 0) << result;
  }
  expect_no_harm();
}

TEST_F(Attach, CutsNoReadShort) {
  start({program("patient"), "random"});
  for (int round = 0; round < 3; ++round) EXPECT_EQ(attach_briefly().status, 0);
  expect_no_harm();
}

TEST_F(Attach, WaitsUntilTheThreadIsOutOfTheAllocator) {
  for (int round = 0; round < 6; ++round) {
    start({program(round % 2 == 0 ? "slow_allocator" : "slow_allocator_user")});
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 0) << result;
    expect_no_harm();
  }
}

TEST_F(Attach, WaitsUntilTheLoadersLockIsFree) {
  start({program("patient"), "loader"});
  EXPECT_EQ(attach_briefly().status, 0);
  expect_no_harm();
}

class AttachEntangled : public Attach, public testing::WithParamInterface<const char*> {};

TEST_P(AttachEntangled, WithAnotherThreadEndsInNoDeadlock) {
  start({program("entangled"), GetParam()});
  const RunResult result = attach_briefly();
  ASSERT_EQ(result.status, 0) << result;
  expect_no_harm();
}

INSTANTIATE_TEST_SUITE_P(Each, AttachEntangled,
                         testing::Values("walk_modules", "fork", "stop_the_world", "walk_in_allocator"),
                         [](const auto& info) { return std::string(info.param); });

class AttachAsleep : public Attach, public testing::WithParamInterface<const char*> {};

TEST_P(AttachAsleep, DoesNoHarm) {
  start({program("sleepers"), GetParam()});
  await_sleep_of_all();
  record([&] { expect_no_harm(); });
}

INSTANTIATE_TEST_SUITE_P(Each, AttachAsleep,
                         testing::Values("coroutines", "datagram", "dlerror", "vfork", "join"),
                         [](const auto& info) { return std::string(info.param); });

TEST(AttachTransfer, IsCompletedOnlyOnAStream) {
  const auto is_completed = [](int family, int type) {
    const UniqueFd end(socket(family, type, 0));
    const uint64_t arguments[] = {static_cast<uint64_t>(end.get()), 0, 100, MSG_WAITALL};
    return attach::transfers_all(getpid(), SYS_recvfrom, arguments);
  };
  EXPECT_TRUE(is_completed(AF_UNIX, SOCK_STREAM));
  EXPECT_TRUE(is_completed(AF_INET, SOCK_STREAM));
  EXPECT_FALSE(is_completed(AF_UNIX, SOCK_DGRAM));
  EXPECT_FALSE(is_completed(AF_UNIX, SOCK_SEQPACKET));
  EXPECT_FALSE(is_completed(AF_INET, SOCK_DGRAM));
}

TEST_F(Attach, LeavesASplitWriteFitToBeUnwoundAndCancelled) {
  start({program("sleepers"), "cancel"});
  await_sleep_of_all();
  const auto writer_is_seen = [&] {
    return record([] { usleep(100'000); }).samples().under("write_under_lock").count() > 0;
  };
  EXPECT_TRUE(eventually(writer_is_seen));
  expect_no_harm();
}

TEST_F(Attach, ArmsThreadsInTimedCallsOnlyOnceTheyWake) {
  start({program("sleepers"), "timed"});
  await_sleep_of_all();
  const auto sleeps_of_timed = [&] {
    std::vector<uint64_t> counts;
    for (const pid_t tid : proc::threads(pid_)) counts.push_back(tid == pid_ ? 0 : sleeps_of(tid));
    return counts;
  };
  const auto before = sleeps_of_timed();
  const Profile profile = record([&] {
    EXPECT_EQ(sleeps_of_timed(), before);
    expect_no_harm();
  });
  EXPECT_GT(profile.thread("in_epoll").samples.under("host_work").count(), 0);
  EXPECT_GT(profile.thread("in_recv").samples.under("host_work").count(), 0);
}

TEST_F(Attach, LetsTheProgramsSigurgThroughToAWaitThatOpensIt) {
  start({program("sleepers"), "urgent"});
  await_sleep_of_all();
  record([&] {
    kill(pid_, SIGURG);
    expect_no_harm();
  });
}

TEST_F(Attach, StopsNoThreadWhileTheLoaderIsBusy) {
  start({program("sleepers"), "loader"});
  await_sleep_of_all();
  const uint64_t before = sleeps_of(pid_);
  Process recorder(command());
  usleep(500'000);
  EXPECT_EQ(sleeps_of(pid_), before);
  kill(pid_, SIGUSR2);
  recorder.await_err("attached");
  expect_no_harm();
}

TEST_F(Attach, LetsGoOfAThreadForWhichTheAllocatorsLockWaits) {
  start({program("sleepers"), "allocator"});
  await_sleep_of_all();
  const uint64_t before = sleeps_of(pid_);
  Process recorder(command());
  ASSERT_TRUE(eventually([&] { return sleeps_of(pid_) > before + 5; }));
  kill(pid_, SIGUSR2);
  recorder.await_err("attached");
  expect_no_harm();
}

TEST_F(Attach, RebindsVeryManySlotsAndKeepsTheirProtection) {
  start({program("many_slots")});
  EXPECT_EQ(attach_briefly().status, 0);
  expect_no_harm();
}

class AttachKilled : public Attach, public testing::WithParamInterface<Strings> {};

TEST_P(AttachKilled, AfterAnyStepLeavesTheProcessWell) {
  Strings subject = GetParam();
  subject[0] = program(subject[0]);
  start(subject);
  int step = 1;
  for (bool has_attached = false; !has_attached; ++step) {
    options_.env = {fmt::format("DIE_AT_PTRACE={}", step)};
    gyre_ = build_path("sabotaged/gyre");
    const RunResult result = attach_briefly();
    has_attached = result.status == 0;
    ASSERT_TRUE(process_->running()) << step << process_->err();
    ASSERT_TRUE(eventually([&] { return run({gyre_, "status", std::to_string(pid_)}).status != 0; }));
    ASSERT_LT(step, 200) << result;
  }
  EXPECT_GT(step, 15);
  expect_no_harm();
}

INSTANTIATE_TEST_SUITE_P(Each, AttachKilled,
                         testing::Values(Strings{"keeps_state"}, Strings{"patient", "call", "nanosleep"}));

TEST_F(Attach, SamplesAThreadThatBlocksEverySignal) {
  start({program("patient"), "block"});
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(Attach, SamplesAThreadWithNoRoomForASignal) {
  start({program("patient"), "tiny"});
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(Attach, ArmsAThousandSleepingThreads) {
  start({program("patient"), "crowd"});
  const Profile profile = record([&] { expect_no_harm(); });
  const auto has_worked = [](const ThreadTrack& thread) {
    return thread.samples.under("host_work").count() > 0;
  };
  EXPECT_EQ(std::ranges::count_if(profile.processes.at(0).threads, has_worked), 10);
}

class AttachLinked : public Attach, public testing::WithParamInterface<const char*> {};

TEST_P(AttachLinked, FollowsLaterThreadsModulesAndMarkers) {
  start({program(GetParam()), "threads", program("liblate_plugin.so")});
  const Profile profile = record([&] { expect_no_harm(); });
  EXPECT_GT(profile.thread("later").samples.under("host_work").count(), 10);
  EXPECT_GT(profile.thread("plugin").samples.under("host_work").count(), 10);
  EXPECT_THAT(profile.markers(), AllOf(Contains(Field(&Marker::name, "from the program")),
                                       Contains(Field(&Marker::name, "from the plugin"))));
}

INSTANTIATE_TEST_SUITE_P(Each, AttachLinked, testing::Values("patient", "patient_bound", "patient_fixed"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Attach, AProgramMayOpenTheLibraryItself) {
  output_of({program("patient"), "open", libgyre_path()}, {.env = {"GYRE_OUTPUT=" + output_}});
  const Profile profile = read_profile(output_);
  EXPECT_GT(profile.thread("earlier").samples.under("host_work").count(), 10);
  EXPECT_GT(profile.thread("later").samples.under("host_work").count(), 10);
  EXPECT_THAT(profile.markers(), Contains(Field(&Marker::name, "from the program")));
}

// Root's gyre lies in a directory that the other user cannot enter.
TEST_F(Attach, ReachesAProcessThatCannotReadTheLibrary) {
  gyre_ = installation_.emplace().gyre();
  ASSERT_EQ(chown(installation_->prefix().c_str(), geteuid(), getegid()), 0);
  output_of({"chmod", "go=", installation_->prefix()});
  start({dir_.copy(program("patient")), "work"}, {.unprivileged = true});
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(Attach, ReachesAProcessThatMayNotMapTheLibrarysFile) {
  use_unprivileged_gyre();
  start({"unshare", "--map-root-user", "--mount", "sh", "-c", "mount --bind -o noexec $0 $0 && exec $1 work",
         installation_->prefix(), dir_.copy(program("patient"))},
        options_);
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(Attach, FollowsAnExecThatComesAsItStopsTheThreads) {
  for (int round = 0; round < 5; ++round) {
    start({program("execs_when_traced"), "sh", "-c", "read one; read none; exit 7"});
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 0) << result;
    process_->write("\n");
    EXPECT_EQ(process_->finish().status, 7);
  }
}

TEST_F(Attach, AHeapSnapshotKeepsNoExecWaitingEither) {
  for (int round = 0; round < 5; ++round) {
    start({program("execs_when_traced"), "sh", "-c", "read one; read none; exit 7"});
    EXPECT_FALSE(
        run({gyre_, "heap", "snapshot", std::to_string(pid_), "-o", dir_ / "heap.heapsnapshot"}).timed_out);
    process_->write("\n");
    EXPECT_EQ(process_->finish().status, 7);
  }
}

TEST_F(Attach, ReachesIntoOtherMountPidNetworkAndUserNamespaces) {
  use_unprivileged_gyre();
  start({"unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c",
         "mount -t tmpfs none $0 && exec $1 work", installation_->prefix(), dir_.copy(program("patient"))},
        options_);
  pid_ = child_of(pid_);
  for (int round = 0; round < 2; ++round) expect_work_is_seen();
  record([&] {
    EXPECT_THAT(output_of({gyre_, "status", std::to_string(pid_)}, options_), HasSubstr("recording"));
  });
  expect_no_harm();
}

TEST_F(Attach, ReachesIntoARootDirectoryThatIsGoneAndLeavesNoDescriptor) {
  const TempDir empty;
  const std::string& root = empty.path();
  output_of({"chmod", "a+rx", root});
  start({"unshare", "--map-root-user", program("patient"), "chroot", root});
  ASSERT_EQ(rmdir(root.c_str()), 0);
  const Strings listing = {"ls", fmt::format("/proc/{}/fd", pid_)};
  const std::string before = output_of(listing);
  expect_work_is_seen();
  EXPECT_EQ(output_of(listing), before);
  expect_no_harm();
}

}  // namespace
}  // namespace gyre::test
