#include "tests/support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <ostream>

#include "platform/error.h"

namespace gyre::test {
namespace {

constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
std::atomic<int> crash_count;

std::string_view name_of(std::string_view variable) { return variable.substr(0, variable.find('=')); }

// Of two values for one name, the later is kept.
Strings environment_with(const Strings& additions) {
  Strings variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view name = name_of(*variable);
    if (name != "LD_PRELOAD" && name != "DEBUGINFOD_URLS" && !name.starts_with("GYRE_"))
      variables.emplace_back(*variable);
  }
  for (const std::string& addition : additions) {
    std::erase_if(variables, [&](const std::string& old) { return name_of(old) == name_of(addition); });
    variables.push_back(addition);
  }
  return variables;
}

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

UniqueFd make_capture() {
  UniqueFd file(memfd_create("output", MFD_CLOEXEC));
  if (!file || fcntl(file.get(), F_SETFL, O_APPEND) != 0) fail_errno("cannot capture a process's output");
  return file;
}

std::string contents(const UniqueFd& file) {
  std::string bytes;
  char chunk[1 << 16];
  for (ssize_t count = 0; (count = pread(file.get(), chunk, sizeof chunk, bytes.size())) > 0;)
    bytes.append(chunk, count);
  return bytes;
}

bool become_nobody() { return setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0; }

[[noreturn]] void become(char** argv, char** variables, const RunOptions& options) {
  setpgid(0, 0);
  close_range(3, ~0U, 0);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  rlimit no_core{};
  getrlimit(RLIMIT_CORE, &no_core);
  no_core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &no_core);
  environ = variables;
  if ((options.cwd.empty() || chdir(options.cwd.c_str()) == 0) &&
      (!options.unprivileged || geteuid() != 0 || become_nobody()))
    execvp(argv[0], argv);
  dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
  _exit(127);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const RunResult& result) {
  return stream << "status " << result.status << (result.timed_out ? " (timed out)" : "") << "\nstdout:\n"
                << result.out << "\nstderr:\n"
                << result.err;
}

Process::Process(const Strings& argv, const RunOptions& options)
    : timeout_seconds_(options.timeout_seconds), out_(make_capture()), err_(make_capture()) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const UniqueFd child_input(ends[0]);
  in_.reset(ends[1]);
  std::signal(SIGPIPE, SIG_IGN);
  write(options.input);

  const Strings variables = environment_with(options.env);
  std::vector<char*> argument_pointers = pointers_to(argv);
  std::vector<char*> variable_pointers = pointers_to(variables);
  pid_ = fork();
  if (pid_ < 0) fail_errno("cannot start {}", argv.at(0));
  if (pid_ == 0) {
    dup2(child_input.get(), STDIN_FILENO);
    dup2(out_.get(), STDOUT_FILENO);
    dup2(err_.get(), STDERR_FILENO);
    become(argument_pointers.data(), variable_pointers.data(), options);
  }
  setpgid(pid_, pid_);  // on both sides, so that the group exists whichever runs first
}

Process::~Process() {
  if (result_) return;
  signal_group(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::running() const {
  siginfo_t info{};
  return !result_ && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

void Process::write(std::string_view input) const {
  if (::write(in_.get(), input.data(), input.size()) != std::ssize(input))
    fail_errno("cannot write to a process's input");
}

// Once the process is reaped, its number may be another's.
void Process::signal(int number) const {
  if (!result_) kill(pid_, number);
}

void Process::signal_group(int number) const {
  if (!result_) kill(-pid_, number);
}

std::string Process::out() const { return contents(out_); }
std::string Process::err() const { return contents(err_); }
std::string Process::await_out(std::string_view text) const { return await(out_, text); }
std::string Process::await_err(std::string_view text) const { return await(err_, text); }

std::string Process::await(const UniqueFd& stream, std::string_view text) const {
  const auto printed = [&] { return contents(stream).find(text) != std::string::npos; };
  eventually([&] { return printed() || !running(); }, timeout_seconds_);
  if (!printed()) fail("the process did not print \"{}\"\nstdout:\n{}\nstderr:\n{}", text, out(), err());
  return contents(stream);
}

int crashes_and_hangs() { return crash_count; }

RunResult Process::finish() {
  if (result_) return *result_;
  in_.reset();
  const bool timed_out = !eventually([&] { return !running(); }, timeout_seconds_);
  if (timed_out) signal_group(SIGKILL);
  int status = 0;
  if (waitpid(pid_, &status, 0) != pid_) fail_errno("cannot wait for process {}", pid_);
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (timed_out || std::ranges::count(kFaults, signal) > 0) ++crash_count;
  return result_.emplace(
      RunResult{signal != 0 ? 128 + signal : WEXITSTATUS(status), signal, timed_out, out(), err()});
}

RunResult run(const Strings& argv, const RunOptions& options) { return Process(argv, options).finish(); }

std::string output_of(const Strings& argv, const RunOptions& options) {
  RunResult result = run(argv, options);
  if (result.status != 0)
    fail("{} ended with status {}\n{}{}", argv[0], result.status, result.out, result.err);
  return std::move(result.out);
}

bool eventually(const std::function<bool()>& condition, double timeout_seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(timeout_seconds);
  for (useconds_t pause = 500; !condition(); pause = std::min(2 * pause, 10'000U)) {
    if (Clock::now() > deadline) return false;
    usleep(pause);
  }
  return true;
}

}  // namespace gyre::test
