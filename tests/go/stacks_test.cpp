// The collector's walker on Go programs, which are stopped and then run an instruction at a time.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include "platform/cpu/trace/traced_registers.h"
#include "tests/go/go_programs.h"
#include "tests/stacks/process_code.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

using collector::WalkedStack;
using stacks::StackMemory;
using stacks::WalkEnd;

constexpr int kSteps = 5000;

// Calls `visit` with the main thread stopped at each instruction, from now or from its next signal.
void step_through(pid_t pid, bool awaits_signal, const std::function<void(const cpu::Registers&)>& visit) {
  ASSERT_EQ(ptrace(PTRACE_SEIZE, pid, nullptr, nullptr), 0);
  if (!awaits_signal) ptrace(PTRACE_INTERRUPT, pid, nullptr, nullptr);
  for (int left = kSteps - 1, status = 0; left >= 0; --left) {
    ASSERT_EQ(waitpid(pid, &status, 0), pid);
    ASSERT_TRUE(WIFSTOPPED(status));
    TracedRegisters registers;
    registers.read_from(pid);
    visit(registers.for_unwinding());
    const int signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    ptrace(left > 0 ? PTRACE_SINGLESTEP : PTRACE_DETACH, pid, nullptr, signal);
  }
}

// What perf gives: the top of the stack, and the return addresses that the frame pointers lead to.
WalkedStack walk_as_sampled(ProcessCode& process, pid_t pid, const cpu::Registers& registers) {
  std::vector<char> copy(2048);
  copy.resize(proc::read_memory(pid, registers.sp(), copy));
  std::vector<uint64_t> chain;
  auto live = StackMemory::of_thread(pid);
  for (uintptr_t fp = registers.fp(), ip = 0;
       chain.size() < 127 && live.load(fp + 8, ip) && live.load(fp, fp);)
    chain.push_back(ip);
  auto memory = StackMemory::of_copy(registers.sp(), copy);
  memory.set_chain(registers.fp(), chain);
  return process.walk(registers, memory);
}

struct Case {
  std::string build;
  std::string step;
  Strings passed;  // functions that some stack must have under main.forever
};
void PrintTo(const Case& tried, std::ostream* out) { *out << tried.build << " " << tried.step; }

class GoStacks : public testing::TestWithParam<Case> {};

TEST_P(GoStacks, ReachTheirRootAtEachInstruction) {
  const Case& tried = GetParam();
  // At this pace, Go would do nothing but handle the signal with which it preempts.
  const Process program({go_program(tried.build), "forever", tried.step},
                        {.env = {"GODEBUG=asyncpreemptoff=1"}});
  program.await_out("again");
  ProcessCode process(program.pid());
  std::set<std::string> passed;
  std::set<std::string> faults;
  int whole_samples = 0;
  step_through(program.pid(), tried.step == "fault", [&](const cpu::Registers& registers) {
    const WalkedStack stack = process.walk(registers, StackMemory::of_thread(program.pid()));
    const Strings names = process.names_of(stack);
    // The handler is changing the interrupted registers, one after the other.
    if (names.front() == "runtime.(*sigctxt).preparePanic" && stack.end == WalkEnd::kFailed) return;
#ifdef __aarch64__  // where it makes a call in between
    if (std::ranges::count(names, "runtime.shouldPushSigpanic") > 0 && stack.end == WalkEnd::kFailed) return;
#endif
    const Strings partings = {"runtime.mcall", "runtime.morestack", "gogo", "runtime.gogo"};
    if (std::ranges::count(names, "main.forever") == 1 && names.back() == "runtime.goexit") {
      passed.insert(names.begin(), names.end());
    } else if (std::ranges::count(partings, names.back()) == 0) {
      faults.insert(fmt::format("no caller: {}", fmt::join(names, " ")));
    }
    if (stack.end != WalkEnd::kRoot) faults.insert(fmt::format("no root: {}", fmt::join(names, " ")));

    // A sample may end early, but must have no other frames.
    const WalkedStack sample = walk_as_sampled(process, program.pid(), registers);
    Strings sampled = process.names_of(sample);
    Strings expected = names;
    const auto callback = std::ranges::find(expected, "runtime.cgocallback");
    if (callback != expected.end() && std::ranges::count(sampled, "crosscall2") == 0) {
      const auto call = std::find(callback, expected.end(), "runtime.cgocall");
      expected.erase(callback + 1, call);
    }
    if (sample.end != WalkEnd::kRoot) expected.resize(std::min(expected.size(), sampled.size()));
    if (sampled != expected)
      faults.insert(fmt::format("sampled {}, not {}", fmt::join(sampled, " "), fmt::join(names, " ")));
    whole_samples += sample.end == WalkEnd::kRoot ? 1 : 0;
  });
  EXPECT_THAT(faults, testing::IsEmpty());
  EXPECT_THAT(passed, testing::IsSupersetOf(tried.passed));
  // C code has no frame pointers for the kernel to follow.
  EXPECT_GT(whole_samples, tried.step == "call_c" ? 0 : 0.95 * kSteps);
}

INSTANTIATE_TEST_SUITE_P(
    , GoStacks,
    testing::Values(Case{"stripped", "read_clock", {"main.readClock", kClockFunction, "time.Now"}},
                    Case{"pie", "read_stack", {"main.readStack", "runtime.systemstack", "runtime.callers"}},
                    Case{"plain", "fault", {"main.fault", "runtime.sigtramp", "runtime.sigpanic"}},
                    Case{"cgo_pie", "fault", {"main.fault", "runtime.sigtramp", "runtime.sigpanic"}},
                    Case{"cgo_static", "call_c", {"main.callC", "call_go", "runtime.cgocallbackg"}}));

}  // namespace
}  // namespace gyre::test
