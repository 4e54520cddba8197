// What `gyre record -p --mode inside` refuses, and what it says then.
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "tests/attach/attach_fixture.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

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
  expect_refusal("linked statically", "from outside");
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
