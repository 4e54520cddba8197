#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

#include "platform/blocked_call.h"
#include "platform/proc.h"
#include "platform/unique_fd.h"
#include "profiler/attach/borrower.h"
#include "profiler/attach/stop_cost.h"
#include "profiler/attach/target.h"
#include "tests/support/files.h"
#include "tests/support/installation.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

std::string program(const std::string& name) { return build_path("tests/attach/programs/" + name); }

double cpu_ms_of(pid_t pid) {
  double total = 0;
  for (const pid_t tid : proc::threads(pid))
    total += std::atof(proc::read(pid, tid, "schedstat").value_or("").c_str());
  return total / 1e6;
}

pid_t child_of(pid_t pid) { return std::atoi(proc::read(pid, pid, "children").value_or("").c_str()); }

class Attach : public testing::Test {
 protected:
  void start(const Strings& command, const RunOptions& options = {}) {
    process_.emplace(command, options);
    process_->await_out("ready");
    pid_ = process_->pid();
  }

  void await_sleep() const {
    ASSERT_TRUE(eventually([&] { return blocked_call(pid_, pid_).has_value(); }));
  }

  void await_sleep_of_all() const {
    for (const pid_t tid : proc::threads(pid_))
      ASSERT_TRUE(eventually([&] { return blocked_call(pid_, tid).value_or(BlockedCall()).number >= 0; }));
  }

  // A stop counts as one.
  uint64_t sleeps_of(pid_t tid) const {
    return proc::number_in(proc::read(pid_, tid, "status").value_or(""), "voluntary_ctxt_switches");
  }

  Strings command() const { return {gyre_, "record", "-p", std::to_string(pid_), "-o", output_}; }

  RunResult attach_briefly() const {
    Strings brief = command();
    brief.insert(brief.end(), {"-d", "20ms"});
    return run(brief, options_);
  }

  // Records from before `action` to after it, and ends as Ctrl-C does.
  Profile record(const std::function<void()>& action) const {
    Process recorder(command(), options_);
    recorder.await_err("attached");
    action();
    recorder.signal(SIGINT);
    const RunResult result = recorder.finish();
    EXPECT_EQ(result.status, 0) << result;
    return read_profile(output_);
  }

  Profile record_cpu_ms(double ms) const {
    return record([&] {
      const double end = cpu_ms_of(pid_) + ms;
      EXPECT_TRUE(eventually([&] { return cpu_ms_of(pid_) >= end; }));
    });
  }

  void expect_work_is_seen() const {
    const Profile profile = record_cpu_ms(200);
    EXPECT_GT(profile.samples().under("work_until_told").under("host_work").ms(), 150);
    EXPECT_THAT(profile.losses, testing::Each(testing::Pair(testing::_, 0)));
  }

  void expect_refusal(const std::string& cause, const std::string& way_out) const {
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, AllOf(HasSubstr(cause), HasSubstr(way_out)));
    EXPECT_FALSE(exists(output_));
  }

  void expect_no_harm() {
    kill(pid_, SIGUSR1);
    const RunResult result = process_->finish();
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(result.err, "");
  }

  void use_unprivileged_gyre() {
    gyre_ = installation_.emplace().gyre();
    options_.unprivileged = true;
  }

  const TempDir dir_;
  const std::string output_ = dir_ / "profile.json";
  std::optional<Installation> installation_;
  std::string gyre_ = gyre_path();
  RunOptions options_;
  std::optional<Process> process_;
  pid_t pid_ = 0;
};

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

INSTANTIATE_TEST_SUITE_P(Each, AttachInCall,
                         testing::Values("nanosleep", "poll", "pause", "epoll_wait", "sigtimedwait",
                                         "sigsuspend"),
                         [](const auto& info) { return std::string(info.param); });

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

INSTANTIATE_TEST_SUITE_P(Each, AttachAsleep, testing::Values("coroutines", "datagram", "dlerror", "vfork"),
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
    options_.env = {"LD_PRELOAD=" + program("libdie_at_ptrace.so"), fmt::format("DIE_AT_PTRACE={}", step)};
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
  output_of({"chmod", "go=", installation_->prefix()});
  start({dir_.copy(program("patient")), "work"}, {.unprivileged = true});
  expect_work_is_seen();
  expect_no_harm();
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

TEST_F(Attach, TakesOverFromADeadCollectorButNotFromALiveOne) {
  start({program("patient"), "work"}, {.env = {"LD_PRELOAD=" + libgyre_path()}, .cwd = dir_.path()});
  expect_refusal("has a collector already", "gyre dump");
  const Strings status = {gyre_, "status", std::to_string(pid_), "--json"};
  kill(parse_json(output_of(status))["collector_pid"].GetInt(), SIGKILL);
  ASSERT_TRUE(eventually([&] { return run(status).status != 0; }));
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(Attach, RefusesASecondGyreAtTheSameTime) {
  start({program("patient"), "work"});
  record([&] { expect_refusal("another `gyre record -p`", "gyre dump"); });
  expect_no_harm();
}

// Only root, and only outside a container, can read a filter.
bool can_read_filters() {
  return geteuid() == 0 && proc::field(proc::read(getpid(), "status").value_or(""), "Seccomp") == "0";
}

TEST_F(Attach, KeepsToASeccompFilter) {
  start({program("patient"), "filter", std::to_string(SYS_prctl)});
  can_read_filters() ? expect_work_is_seen() : expect_refusal("seccomp filter", "as root");
  expect_no_harm();
}

TEST_F(Attach, ReadsAFilterFromAThreadThatIsIdle) {
  start({program("sleepers"), "filter"});
  await_sleep_of_all();
  EXPECT_EQ(attach_briefly().status, can_read_filters() ? 0 : 2);
  expect_no_harm();
}

TEST_F(Attach, RefusesAFilterThatForbidsWhatItNeeds) {
  start({program("patient"), "filter", std::to_string(SYS_memfd_create)});
  expect_refusal(can_read_filters() ? "forbids memfd_create" : "seccomp filter", "preloaded");
  expect_no_harm();
}

TEST_F(Attach, RefusesAFilterThatItCannotRead) {
  use_unprivileged_gyre();
  start({dir_.copy(program("patient")), "filter", std::to_string(SYS_memfd_create)}, options_);
  expect_refusal("has a seccomp filter", "as root");
  expect_no_harm();
}

TEST_F(Attach, BorrowsNoThreadThatHasEnteredASandboxSinceTheCheck) {
  start({program("patient"), "filter", std::to_string(SYS_memfd_create)});
  const auto target = attach::Target::inspect(pid_);
  if (!target) FAIL() << "the patient has ended";
  attach::Borrower borrower(*target);
  const uint64_t count = proc::number_in(proc::read(pid_, "status").value_or(""), "Seccomp_filters");
  for (const uint64_t checked : {count, count - 1}) {
    borrower.expect_filter_counts(std::set{checked});
    bool is_used = false;
    ASSERT_TRUE(eventually([&] {
      return borrower.borrow(pid_, [&](attach::BorrowedThread&) { return is_used = true; }) ||
             borrower.has_met_new_sandbox();
    }));
    EXPECT_EQ(is_used, checked == count);
    EXPECT_EQ(borrower.has_met_new_sandbox(), checked != count);
  }
  expect_no_harm();
}

class AttachConfining : public Attach, public testing::WithParamInterface<const char*> {};

TEST_P(AttachConfining, IsNotKilledByAFilterThatComesWhileTheLibraryLoads) {
  for (int round = 0; round < 5; ++round) {
    start({program("confines_itself"), GetParam()});
    const RunResult result = attach_briefly();
    EXPECT_EQ(result.status, 0) << result;
    process_->await_out("confined");
    expect_no_harm();
  }
}

INSTANTIATE_TEST_SUITE_P(Each, AttachConfining, testing::Values("spinning", "napping"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Attach, KeepsAFilterForAllThreadsWaitingWhileOneIsBorrowed) {
  start({program("confines_itself"), "told"}, {.env = {"LD_PRELOAD=" + libgyre_path()}, .cwd = dir_.path()});
  const auto target = attach::Target::inspect(pid_);
  if (!target) FAIL() << "the program has ended";
  const pid_t confiner = proc::threads(pid_).back();
  const auto count_filters = [&] {
    return proc::number_in(proc::read(pid_, "status").value_or(""), "Seccomp_filters");
  };
  const uint64_t before = count_filters();
  attach::Borrower borrower(*target);
  const auto use = [&](attach::BorrowedThread&) {
    process_->write("\n");
    EXPECT_TRUE(
        eventually([&] { return blocked_call(pid_, confiner).value_or(BlockedCall()).number == SYS_futex; }));
    EXPECT_EQ(count_filters(), before);
    return true;
  };
  ASSERT_TRUE(eventually([&] { return borrower.borrow(pid_, use); }));
  process_->await_out("confined");
  EXPECT_EQ(count_filters(), before + 1);
  expect_no_harm();
}

TEST_F(Attach, RefusesStrictMode) {
  start({program("patient"), "strict"});
  expect_refusal("strict mode", "preloaded");
  expect_no_harm();
}

TEST_F(Attach, RefusesAProcessThatIsNotTheUsersToTrace) {
  use_unprivileged_gyre();
  start({program("patient"), "private"});
  expect_refusal(geteuid() == 0 ? "another user" : "not dumpable", "CAP_SYS_PTRACE");
  expect_no_harm();
}

// The kernel refuses a tracer in a user namespace of its own, and there a stand-in takes the place of Yama's
// file.
TEST_F(Attach, NamesYamaWhereThatIsWhatRefuses) {
  use_unprivileged_gyre();
  start({dir_.copy(program("patient")), "work"}, options_);
  const std::string with_scope =
      "cd /proc/sys && mount -t tmpfs none kernel && mkdir kernel/yama && echo $0 >kernel/yama/ptrace_scope "
      "&& "
      "exec setpriv --inh-caps=-all --ambient-caps=-all \"$@\"";
  for (const auto& [scope, advice] :
       {std::pair("0", "as root"), {"1", "Yama forbids tracing"}, {"3", "next boot"}}) {
    const RunResult result =
        run({"unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", with_scope, scope, gyre_,
             "record", "-p", std::to_string(pid_), "-o", output_},
            options_);
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(advice));
  }
  expect_no_harm();
}

TEST_F(Attach, LeavesAProcessItsLastDescriptors) {
  start({program("patient"), "work"});
  const rlimit few{8, 8};
  ASSERT_EQ(prlimit(pid_, RLIMIT_NOFILE, &few, nullptr), 0);
  expect_refusal("of its 8 descriptors", "prlimit");
  expect_no_harm();
}

TEST_F(Attach, RefusesAStaticProgram) {
  start({program("keeps_state_static")});
  expect_refusal("linked statically", "perf");
  expect_no_harm();
}

TEST_F(Attach, RefusesAProcessThatIsStoppedOrTraced) {
  start({program("patient"), "work"});
  kill(pid_, SIGSTOP);
  ASSERT_TRUE(eventually(
      [&] { return proc::read(pid_, "status").value_or("").find("(stopped)") != std::string::npos; }));
  expect_refusal("is stopped", "kill -CONT");
  kill(pid_, SIGCONT);
  ASSERT_EQ(ptrace(PTRACE_SEIZE, pid_, nullptr, nullptr), 0);
  expect_refusal("already traced by attach_test", "detach");
}

TEST_F(Attach, RefusesWhatIsNoProcess) {
  start({program("patient"), "block"});
  const pid_t process = std::exchange(pid_, proc::threads(pid_).back());
  expect_refusal("is a thread of", std::to_string(process));
  pid_ = process;
  expect_no_harm();
  expect_refusal("there is no process", std::to_string(pid_));
}

}  // namespace
}  // namespace gyre::test
