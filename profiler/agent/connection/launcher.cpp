#include "profiler/agent/connection/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "platform/signal_safe/signal_mask.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/linking/module_walk.h"

namespace gyre::agent {
namespace {

constexpr int kLink = 3;  // the descriptor on which the collector expects its socket
constexpr time_t kAnswerTimeoutSeconds = 10;

// Puts the path of this library in `path`, with symbolic links resolved. Returns the length of its directory,
// with the final slash.
size_t find_own_directory(char (&path)[PATH_MAX]) {
  const link_map* self = own_module().record;
  if (self == nullptr) return 0;
  const char* name = self->l_name;
  const sys::Descriptor file(sys::call(SYS_openat, AT_FDCWD, name, O_PATH | O_CLOEXEC));
  char link[32] = "/proc/self/fd/";
  std::to_chars(link + std::strlen(link), std::end(link) - 1, file.get());
  long length = sys::call(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 32);
  if (length <= 0) length = std::copy_n(name, strnlen(name, sizeof path - 32), path) - path;
  while (length > 0 && path[length - 1] != '/') --length;
  return length;
}

// Executes `gyre collect`. This runs in a forked copy of the program, which has only one thread.
[[noreturn]] void become_collector(int link, pid_t first_pid) {
  char path[PATH_MAX];
  const size_t directory = find_own_directory(path);
  sys::call(link == kLink ? SYS_fcntl : SYS_dup3, link, link == kLink ? F_SETFD : kLink, 0);

  char** end = environ + count_variables(environ);
  const auto is_preload = [](std::string_view entry) { return entry.starts_with("LD_PRELOAD="); };
  if (end != nullptr) *std::remove_if(environ, end, is_preload) = nullptr;

  char pid[16] = {};
  std::to_chars(pid, std::end(pid) - 1, first_pid);
  const char* arguments[] = {"gyre", "collect", pid, nullptr};
  for (const std::string_view relative : {"../bin/gyre", "../../bin/gyre", "gyre"}) {
    *std::ranges::copy(relative, path + directory).out = '\0';
    const long error = sys::call(SYS_execve, path, arguments, environ);
    if (error != -EACCES && error != -EPERM) continue;
    say("gyre: the file's mode, its mount or a sandbox forbids this process to run ");
    say(path);
    say("\n");
    break;
  }
  for (;;) sys::call(SYS_exit_group, 127);
}

// The middle process of a double fork. It has no exit signal, so the program's wait() does not see it. It
// forks the collector, and normally exits. If the program is pid 1 or a subreaper, the orphaned collector
// would become its child, so the middle process `stays` as the collector's parent.
[[noreturn]] void be_intermediate_child(int link, pid_t first_pid, bool stays) {
  sys::call(SYS_setsid);
  const long collector = sys::call(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (collector == 0) become_collector(link, first_pid);
  if (stays && collector > 0) {
    if (sys::call(SYS_close_range, 0, ~0U, 0) != 0) {
      for (int fd = 0; fd < 1024; ++fd) sys::call(SYS_close, fd);
    }
    sys::call(SYS_wait4, collector, nullptr, 0, nullptr);
  }
  for (;;) sys::call(SYS_exit_group, 0);
}

bool start_detached(int link) {
  const pid_t first_pid = sys::process_id();
  int subreaper = 0;
  sys::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper, 0, 0, 0);
  const bool gets_orphans = first_pid == 1 || subreaper != 0;
  const ScopedSignalBlock block;
  const long intermediate_child = sys::call(SYS_clone, 0, 0, 0, 0, 0);
  if (intermediate_child == 0) be_intermediate_child(link, first_pid, gets_orphans);
  if (intermediate_child > 0 && !gets_orphans)
    sys::call(SYS_wait4, intermediate_child, nullptr, __WCLONE, nullptr);
  return intermediate_child > 0;
}

}  // namespace

bool launch_collector(buffer::Invitation& invitation) {
  int ends[2] = {-1, -1};
  sys::call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
  const sys::Descriptor ours(ends[0]);
  const bool started = ours && start_detached(sys::Descriptor(ends[1]).get());

  pollfd answer{ours.get(), POLLIN, 0};
  timespec timeout{kAnswerTimeoutSeconds, 0};
  while (started && sys::call(SYS_ppoll, &answer, 1, &timeout, nullptr) == -EINTR) continue;
  const long size =
      sys::call(SYS_recvfrom, ours.get(), &invitation, sizeof invitation, MSG_DONTWAIT, nullptr, nullptr);
  if (size == sizeof invitation && invitation.version == buffer::Invitation::kVersion) return true;
  // A collector that rejects the settings prints the reason itself, and sends a single byte.
  if (size != 1)
    say("gyre: cannot start the collector, ../bin/gyre from libgyre.so; the program runs unprofiled\n");
  return false;
}

}  // namespace gyre::agent
