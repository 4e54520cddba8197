#include "tests/stacks/stepper.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ranges>
#include <stdexcept>

#include "platform/process/proc.h"

namespace gyre::test {

Stepper::Stepper(const Strings& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  if ((pid_ = fork()) == 0) {
    setpgid(0, 0);
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    execv(words[0], words.data());
    _exit(127);
  }
  int status = 0;
  waitpid(pid_, &status, 0);
  ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
  for (tid_ = pid_, status = 0; status >> 8 != SIGTRAP;) {
    ptrace(PTRACE_CONT, tid_, nullptr, nullptr);
    tid_ = waitpid(-pid_, &status, __WALL);
    if (tid_ < 0 || !WIFSTOPPED(status)) throw std::runtime_error(command[0] + " has ended with no SIGTRAP");
  }
  registers_.read_from(tid_);
}

Stepper::~Stepper() {
  if (waitpid(-pid_, nullptr, __WALL | WNOHANG) >= 0) kill(pid_, SIGKILL);
  while (waitpid(-pid_, nullptr, __WALL) > 0) continue;
}

std::vector<char> Stepper::copy_stack(size_t size) const {
  std::vector<char> bytes(size);
  bytes.resize(proc::read_memory(tid_, registers_.sp(), bytes));
  return bytes;
}

#ifdef __aarch64__
// A call leaves the stack pointer alone, so a return is known by its address.
void Stepper::note_step(const TracedRegisters& before, bool has_entered_handler) {
  constexpr uintptr_t kSize = 4;
  const uintptr_t link = registers().values[cpu::Registers::kLink];
  if (has_entered_handler) {
    callers_.push_back({before.pc(), before.sp()});
    callers_.push_back({link, registers_.sp()});
  } else if (link == before.pc() + kSize && registers_.pc() != link) {
    callers_.push_back({link - 1, before.sp()});
  } else if (!callers_.empty() && callers_.back().sp <= registers_.sp() &&
             registers_.pc() - callers_.back().address <= 1) {
    callers_.pop_back();
  }
}
#else
void Stepper::note_step(const TracedRegisters& before, bool has_entered_handler) {
  const uintptr_t sp = registers_.sp();
  uintptr_t top = 0;
  proc::read_memory(tid_, sp, {reinterpret_cast<char*>(&top), sizeof top});
  constexpr uintptr_t kLongestInstruction = 15;
  if (has_entered_handler) {
    callers_.push_back({before.pc(), before.sp()});
    callers_.push_back({top, sp + sizeof top});
  } else if (sp == before.sp() - sizeof top && top - before.pc() - 1 < kLongestInstruction &&
             top != registers_.pc()) {
    callers_.push_back({top - 1, before.sp()});
  }
  while (!callers_.empty() && callers_.back().sp <= sp) callers_.pop_back();
}
#endif

bool Stepper::step() {
  const TracedRegisters before = registers_;
  int signal = 0;
  for (int status = 0;; signal = WSTOPSIG(status)) {
    ptrace(PTRACE_SINGLESTEP, tid_, nullptr, signal);
    if (waitpid(tid_, &status, __WALL) != tid_ || !WIFSTOPPED(status)) return false;
    if (WSTOPSIG(status) == SIGTRAP) break;
  }
  registers_.read_from(tid_);
  note_step(before, signal != 0);
  return true;
}

std::vector<uintptr_t> Stepper::true_addresses() const {
  std::vector<uintptr_t> addresses = {registers_.pc()};
  for (const auto& caller : std::views::reverse(callers_)) addresses.push_back(caller.address);
  return addresses;
}

}  // namespace gyre::test
