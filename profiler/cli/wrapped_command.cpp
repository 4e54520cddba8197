#include "profiler/cli/wrapped_command.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/io/unix_socket.h"
#include "platform/text.h"
#include "profiler/buffer/invitation.h"
#include "profiler/cli/job_control.h"
#include "profiler/collector/settings/settings.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/go/go_module.h"

namespace gyre::cli {
namespace {

void prepend(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable, (old == nullptr || *old == '\0' ? item : item + ":" + old).c_str(), 1);
}

void preload(const std::string& library) {
  // LD_PRELOAD is split at spaces, and the search path is not.
  if (library.find(' ') == std::string::npos) return prepend("LD_PRELOAD", library);
  prepend("LD_LIBRARY_PATH", library.substr(0, library.rfind('/')));
  prepend("LD_PRELOAD", library.substr(library.rfind('/') + 1));
}

[[noreturn]] void wait_and_run(int go, const std::string& path, const std::vector<std::string>& arguments,
                               const std::string& library) {
  std::optional<Message> variable = receive_message(go);
  if (!variable || variable->bytes.empty()) _exit(2);
  // Yama lets only ancestors read and trace a process, unless it names another. This outlasts the exec.
  if (buffer::Invitation invitation;
      buffer::from_environment(&variable->bytes[buffer::Invitation::kVariable.size() + 1], invitation))
    prctl(PR_SET_PTRACER, invitation.collector_pid);
  if (library.empty()) {
    for (const collector::Setting& setting : collector::all_settings())
      unsetenv(std::string(setting.variable).c_str());
  } else {
    putenv(variable->bytes.data());
    preload(library);
  }
  _exit(exec_program(path, arguments));
}

// All but faults.
sigset_t forwarded_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&signals, signal);
  return signals;
}

}  // namespace

WrappedCommand::WrappedCommand(const std::string& path, const std::vector<std::string>& arguments,
                               const std::string& library, bool profile_takes_output) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) fail_errno("cannot start {}", path);
  go_.reset(ends[0]);
  const UniqueFd theirs(ends[1]);
  pid_ = fork();
  if (pid_ < 0) fail_errno("cannot start {}", path);
  if (pid_ == 0) {
    go_.reset();
    if (profile_takes_output) dup2(STDERR_FILENO, STDOUT_FILENO);
    wait_and_run(theirs.get(), path, arguments, library);
  }
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for
}

void WrappedCommand::run(const std::string& variable, bool keeps_output) {
  const sigset_t signals = forwarded_signals();
  sigprocmask(SIG_BLOCK, &signals, &original_mask_);
  send_message(go_.get(), variable);
  // The command alone decides when its input and output close.
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  if (!keeps_output) dup2(null.get(), STDOUT_FILENO);

  // As a container's first process, this one gets its orphans too.
  const idtype_t which = getpid() == 1 ? P_ALL : P_PID;
  for (siginfo_t child{}; waitid(which, pid_, &child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0;) {
    if (child.si_pid == pid_ && child.si_code != CLD_STOPPED) break;
    if (const pid_t changed = child.si_pid; changed > 0) {
      waitid(P_PID, changed, &child, WSTOPPED | WNOHANG | (changed == pid_ ? 0 : WEXITED));
      if (child.si_pid == pid_) stop_along_with(pid_, child.si_status);
      continue;
    }
    siginfo_t info{};
    const int signal = sigwaitinfo(&signals, &info);
    // The terminal's signals reach the command by themselves.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != pid_)
      kill(pid_, signal);
  }
  // What was meant for the command must not cut the summary short, but a new Ctrl-C may.
  const timespec no_wait{};
  while (sigtimedwait(&signals, nullptr, &no_wait) > 0) continue;
  sigaddset(&original_mask_, SIGPIPE);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

int WrappedCommand::reap(int collector_link) const {
  // Where there are no pidfds, the collector notices the end only once the command has been reaped.
  constexpr int kMostMilliseconds = 500;
  pollfd reply{collector_link, POLLIN, 0};
  poll(&reply, 1, kMostMilliseconds);
  int status = 0;
  waitpid(pid_, &status, 0);
  return status;
}

void WrappedCommand::exit_like(int wait_status) {
  if (WIFEXITED(wait_status)) std::exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  take_default_action(signal);
  std::exit(128 + signal);
}

int exec_program(const std::string& path, std::vector<std::string> arguments) {
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });
  execvp(path.c_str(), words.data());
  fmt::print(stderr, "gyre: cannot run {}: {}\n", printable(path), std::strerror(errno));
  return 126;
}

std::string find_program(const std::string& name) {
  const auto can_run = [](const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return false;
    errno = EACCES;
    return S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return can_run(name) ? name : "";
  const char* search_path = std::getenv("PATH");
  for (const auto directory : absl::StrSplit(search_path != nullptr ? search_path : "/bin:/usr/bin", ':')) {
    std::string path = (directory.empty() ? "." : std::string(directory)) + "/" + name;
    if (can_run(path)) return path;
  }
  errno = ENOENT;
  return "";
}

std::string why_not_profiled(const std::string& path, bool needs_library) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  stat(path.c_str(), &status);
  char magic[EI_NIDENT] = {};
  const bool is_elf = symbols::read_at(file.get(), 0, magic) && std::memcmp(magic, ELFMAG, SELFMAG) == 0;
  if (file && !is_elf) return "";  // a script, whose mode bits mean nothing
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "it is setuid";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "it is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    return "it has file capabilities";
  if (!is_elf) return "";
  if (magic[EI_CLASS] == ELFCLASS32) return "it is a 32-bit program";
  const auto elf = needs_library ? symbols::ElfFile::open(std::move(file)) : nullptr;
  if (!elf) return "";
  const Elf64_Phdr* segment = elf->segment(PT_INTERP);
  const std::string interpreter =
      segment == nullptr
          ? ""
          : elf->read(segment->p_offset, std::min<uint64_t>(segment->p_filesz, PATH_MAX)).string_at(0);
  if (interpreter.find("musl") != std::string::npos) return "it uses musl, which needs --mode auto";
  return interpreter.empty() && path.find("/ld-linux") == std::string::npos
             ? "it is statically linked, which needs --mode auto"
             : "";
}

bool is_out_of_reach(const std::string& path) {
  if (!why_not_profiled(path, true).empty()) return true;
  const auto elf = symbols::ElfFile::open(symbols::open_regular_file(path));
  return elf != nullptr && symbols::is_go_without_cgo(*elf);
}

}  // namespace gyre::cli
