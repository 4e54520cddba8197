// Attaching to programs that are in a seccomp sandbox, or entering one.
#include <sys/syscall.h>

#include "profiler/attach/remote_call/thread_stopper.h"
#include "tests/attach/attach_fixture.h"

namespace gyre::test {
namespace {

bool can_read_filters() {
  return geteuid() == 0 && proc::field(proc::read(getpid(), "status").value_or(""), "Seccomp") == "0";
}

class AttachReadingFilters : public Attach {
 protected:
  void SetUp() override {
    if (!can_read_filters()) GTEST_SKIP() << "only root, outside a container, can read a seccomp filter";
  }
};

TEST_F(AttachReadingFilters, KeepsToASeccompFilter) {
  start({program("patient"), "filter", std::to_string(SYS_prctl)});
  expect_work_is_seen();
  expect_no_harm();
}

TEST_F(AttachReadingFilters, ReadsAFilterFromAThreadThatIsIdle) {
  start({program("sleepers"), "filter"});
  await_sleep_of_all();
  EXPECT_EQ(attach_briefly().status, 0);
  expect_no_harm();
}

TEST_F(AttachReadingFilters, RefusesAFilterThatForbidsWhatItNeeds) {
  start({program("patient"), "filter", std::to_string(SYS_memfd_create)});
  expect_refusal("forbids memfd_create", "preloaded");
  expect_no_harm();
}

TEST_F(Attach, RefusesAFilterThatItCannotRead) {
  use_unprivileged_gyre();
  start({dir_.copy(program("patient")), "filter", std::to_string(SYS_memfd_create)}, options_);
  expect_refusal("has a seccomp filter", "as root");
  expect_no_harm();
}

TEST_F(Attach, UsesNoThreadThatHasEnteredASandboxSinceTheCheck) {
  start({program("patient"), "filter", std::to_string(SYS_memfd_create)});
  const auto target = attach::Target::inspect(pid_);
  if (!target) FAIL() << "the patient has ended";
  attach::ThreadStopper stopper(*target);
  const uint64_t count = proc::number_in(proc::read(pid_, "status").value_or(""), "Seccomp_filters");
  for (const uint64_t checked : {count, count - 1}) {
    stopper.expect_filter_counts(std::set{checked});
    bool is_used = false;
    ASSERT_TRUE(eventually([&] {
      return stopper.while_stopped(pid_, [&](attach::StoppedThread&) { return is_used = true; }) ||
             stopper.has_met_new_sandbox();
    }));
    EXPECT_EQ(is_used, checked == count);
    EXPECT_EQ(stopper.has_met_new_sandbox(), checked != count);
  }
  expect_no_harm();
}

TEST_F(Attach, ArmsTheOtherThreadsWhenOneHasEnteredASandbox) {
  start({program("sleepers"), "late_filter"});
  await_sleep_of_all();
  EXPECT_GT(record([&] { expect_no_harm(); }).thread("in_recv").samples.under("host_work").count(), 0);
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

TEST_F(Attach, KeepsAFilterForAllThreadsWaitingWhileOneIsStopped) {
  start({program("confines_itself"), "told"}, {.env = {"LD_PRELOAD=" + libgyre_path()}, .cwd = dir_.path()});
  const auto target = attach::Target::inspect(pid_);
  if (!target) FAIL() << "the program has ended";
  const pid_t confiner = proc::threads(pid_).back();
  const auto count_filters = [&] {
    return proc::number_in(proc::read(pid_, "status").value_or(""), "Seccomp_filters");
  };
  const uint64_t before = count_filters();
  attach::ThreadStopper stopper(*target);
  const auto use = [&](attach::StoppedThread&) {
    process_->write("\n");
    EXPECT_TRUE(
        eventually([&] { return blocked_call(pid_, confiner).value_or(BlockedCall()).number == SYS_futex; }));
    EXPECT_EQ(count_filters(), before);
    return true;
  };
  ASSERT_TRUE(eventually([&] { return stopper.while_stopped(pid_, use); }));
  process_->await_out("confined");
  EXPECT_EQ(count_filters(), before + 1);
  expect_no_harm();
}

class AttachInOlderContainer : public Attach {
 protected:
  const Strings container_ = {build_path("hosts/launcher_without_perf"), "older"};

  Strings in_container(const Strings& command) const {
    Strings whole = container_;
    whole.insert(whole.end(), command.begin(), command.end());
    return whole;
  }
};

TEST_F(AttachInOlderContainer, RecordsWorkAndWaits) {
  start(in_container({program("patient"), "block"}));
  Process recorder(in_container(command()));
  recorder.await_err("attached");
  const double end = cpu_ms_of(pid_) + 200;
  EXPECT_TRUE(eventually([&] { return cpu_ms_of(pid_) >= end; }));
  expect_no_harm();
  EXPECT_EQ(recorder.finish().status, 0);
  const Profile profile = read_profile(output_);
  EXPECT_GT(profile.samples().under("work_until_told").count(), 10);
  EXPECT_GT(profile.samples().under("main").count(), 10);
}

TEST_F(AttachInOlderContainer, WritesToNoGuardPage) {
  start(in_container({program("patient"), "brink"}));
  await_sleep_of_all();
  Strings brief = in_container(command());
  brief.insert(brief.end(), {"-d", "20ms"});
  const RunResult result = run(brief);
  EXPECT_EQ(result.status, 0) << result;
  expect_no_harm();
}

TEST_F(Attach, RefusesStrictMode) {
  start({program("patient"), "strict"});
  expect_refusal("strict mode", "preloaded");
  expect_no_harm();
}

}  // namespace
}  // namespace gyre::test
