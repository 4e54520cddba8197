// A stopped sleeper of a recorded process, as in a heap snapshot, may meet a tick on its way back to sleep.
#include <sys/syscall.h>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/trace/traced_thread.h"
#include "tests/attach/attach_fixture.h"

namespace gyre::test {
namespace {

class StoppedSleep : public Attach {
 protected:
  void start_recorded(const std::string& scene) {
    start({program("pollers"), scene},
          {.env = {"LD_PRELOAD=" + libgyre_path(), "GYRE_INTERVAL=100us", "GYRE_WAITS=off"},
           .cwd = dir_.path()});
    for (const pid_t tid : proc::threads(pid_)) {
      if (tid != pid_) sleepers_.push_back(tid);
    }
    await_polls();
  }

  void await_polls() const {
    for (const pid_t tid : sleepers_) {
      ASSERT_TRUE(eventually([&] {
        const auto number = blocked_call(pid_, tid).value_or(BlockedCall()).number;
        return number == SYS_poll || number == SYS_restart_syscall;
      })) << process_->err();
    }
  }

  std::unique_ptr<TracedThread> stop(pid_t tid) const {
    auto thread = TracedThread::interrupt(pid_, tid);
    if (!thread || thread->wait(30 * clock::kSecond) != TracedThread::State::kStopped)
      throw std::runtime_error("a sleeper did not stop: " + process_->err());
    return thread;
  }

  // Takes the kernel's step back to the `syscall` instruction, so that the tick comes just there.
  void tick_on_way_back(TracedThread& thread) const {
    TracedRegisters registers = thread.registers();
    registers.raw.rax = SYS_restart_syscall;
    registers.raw.rip -= 2;
    registers.raw.orig_rax = ~0ULL;
    ASSERT_TRUE(thread.set_registers(registers));
    siginfo_t tick{};
    tick.si_code = SI_TIMER;
    tick.si_value.sival_ptr = reinterpret_cast<void*>(kTimerCookie);
    ASSERT_EQ(syscall(SYS_rt_tgsigqueueinfo, pid_, thread.tid(), kClockSignal, &tick), 0);
  }

  std::vector<pid_t> sleepers_;
};

class StoppedSleepOnStack : public StoppedSleep, public testing::WithParamInterface<const char*> {};

TEST_P(StoppedSleepOnStack, GoesOnAfterATick) {
  start_recorded(GetParam());
  for (const pid_t tid : sleepers_) tick_on_way_back(*stop(tid));
  await_polls();
  expect_no_harm();
}

// Of so many stops, some dozen meet a real tick, and a few a second one as the handler leaves.
TEST_P(StoppedSleepOnStack, GoesOnAfterThousandsOfStops) {
  start_recorded(GetParam());
  for (int round = 0; round < 200; ++round) {
    for (const pid_t tid : sleepers_) stop(tid);
  }
  expect_no_harm();
}

INSTANTIATE_TEST_SUITE_P(Each, StoppedSleepOnStack, testing::Values("gyres", "autodisarm", "none"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(StoppedSleep, RunsItsCleanupsIfCancelledDuringTheTick) {
  start_recorded("cancel");
  {
    const auto thread = stop(sleepers_.at(0));
    tick_on_way_back(*thread);
    process_->write("\n");
    process_->await_out("cancelled");
  }
  expect_no_harm();
}

}  // namespace
}  // namespace gyre::test
