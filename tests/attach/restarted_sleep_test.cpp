// A stopped sleeper of a recorded process, as in a heap snapshot, may meet a tick on its way back to sleep.
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/trace/traced_thread.h"
#include "tests/attach/attach_fixture.h"

namespace gyre::test {
namespace {

class StoppedSleep : public Attach {
 protected:
  void start_recorded(const std::string& scene) {
    start({program("timed_sleepers"), scene},
          {.env = {"LD_PRELOAD=" + libgyre_path(), "GYRE_INTERVAL=100us", "GYRE_WAITS=off"},
           .cwd = dir_.path()});
    for (const pid_t tid : proc::threads(pid_)) {
      if (tid != pid_) sleepers_.push_back(tid);
    }
    await_sleeps();
  }

  void await_sleeps() const {
    for (const pid_t tid : sleepers_) {
      ASSERT_TRUE(eventually([&] {
        const BlockedCall call = blocked_call(pid_, tid).value_or(BlockedCall());
        const bool has_timeout = call.number == SYS_futex && call.arguments[3] != 0;
        return has_timeout || call.number == SYS_clock_nanosleep || call.number == SYS_restart_syscall;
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
#ifdef __aarch64__
    // From its present stop, the kernel would still take the step itself. So go to a stop outside of any
    // call.
    TracedRegisters elsewhere = registers;
    elsewhere.set_pc(registers.pc() + cpu::kSystemCallSize);
    ASSERT_TRUE(thread.set_registers(elsewhere));
    ASSERT_EQ(ptrace(PTRACE_SINGLESTEP, thread.tid(), nullptr, nullptr), 0);
    ASSERT_EQ(waitpid(thread.tid(), nullptr, __WALL), thread.tid());
    registers.raw.regs[cpu::kNumberRegister] = SYS_restart_syscall;
    registers.place = TracedRegisters::Place::kElsewhere;  // or the tick would be dropped
#else
    registers.raw.rax = SYS_restart_syscall;
    registers.raw.rip -= 2;
    registers.raw.orig_rax = ~0ULL;
#endif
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
  await_sleeps();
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
