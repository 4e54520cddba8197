#include "profiler/attach/sandbox/seccomp.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "platform/cpu/architecture.h"
#include "platform/error.h"
#include "platform/signal_safe/sandbox.h"

namespace gyre::attach {
namespace {

constexpr std::string_view kWayOut = "start the program under `gyre record`, or with libgyre.so preloaded";

struct Call {
  const char* name;
  long number;
  cpu::SyscallArguments arguments = {};
  bool may_fail = false;
};

// The system calls that an attach makes in the target, with typical arguments: those of the call stub and of
// dlopen, and those without which libgyre.so cannot record.
constexpr Call kCalls[] = {
    {"mmap",
     SYS_mmap,
     {0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK}},
    {"mmap",
     SYS_mmap,
     {0, cpu::kMinPageSize, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3}},
    {"mmap", SYS_mmap, {0, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, 3}},
    {"munmap", SYS_munmap},
    {"mprotect", SYS_mprotect, {0, cpu::kMinPageSize, PROT_READ}},
    {"brk", SYS_brk, {}, true},
    {"futex", SYS_futex, {}, true},
    {"ppoll", SYS_ppoll},
    {"openat", SYS_openat, {static_cast<uint32_t>(AT_FDCWD), 0, O_RDONLY | O_CLOEXEC}},
    {"read", SYS_read, {3}},
    {"pread64", SYS_pread64, {3}},
    {"write", SYS_write, {3}, true},
    {"fstat", SYS_fstat, {3}, true},
    {"newfstatat", SYS_newfstatat, {3}, true},
    {"close", SYS_close, {3}},
    {"gettid", SYS_gettid},
    {"getpid", SYS_getpid},
    {"rt_sigaction", SYS_rt_sigaction, {SIGURG}},
    {"rt_sigprocmask", SYS_rt_sigprocmask, {SIG_SETMASK}},
    {"rt_sigreturn", SYS_rt_sigreturn},
    {"restart_syscall", SYS_restart_syscall},
    {"memfd_create", SYS_memfd_create, {0, MFD_CLOEXEC | MFD_ALLOW_SEALING}},
    {"ftruncate", SYS_ftruncate, {3}},
    {"socket", SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK}},
    {"connect", SYS_connect, {3}},
    {"sendmsg", SYS_sendmsg, {3, 0, MSG_NOSIGNAL}},
    {"timer_create", SYS_timer_create},
    {"timer_settime", SYS_timer_settime},
};

// Runs the target's filters on kCalls. The BPF interpreter keeps one global list of filters, which also
// governs this process's own calls, so the target's are removed again at once.
const Call* first_forbidden_call(const Filters& filters) {
  std::vector<int> remembered;
  for (const auto& filter : filters) remembered.push_back(sandbox::remember(filter));
  const Call* forbidden = std::ranges::find_if(kCalls, [](const Call& call) {
    return !(call.may_fail ? sandbox::survives : sandbox::filters_allow)(call.number, call.arguments);
  });
  std::ranges::for_each(remembered, sandbox::withdraw);
  return forbidden == std::end(kCalls) ? nullptr : forbidden;
}

void add_if_new(Filters& filters, std::vector<sock_filter> filter) {
  const auto is_same = [&](const std::vector<sock_filter>& other) {
    return std::ranges::equal(std::as_bytes(std::span(other)), std::as_bytes(std::span(filter)));
  };
  if (std::ranges::none_of(filters, is_same)) filters.push_back(std::move(filter));
}

using ThreadsByCost = std::multimap<StopCost, pid_t>;

// The threads whose seccomp filters have to be read, grouped by how many filters they have.
std::map<uint64_t, ThreadsByCost> filtered_threads(pid_t pid, StopCosts& costs, uint64_t own_count) {
  std::map<uint64_t, ThreadsByCost> groups;
  for (const pid_t tid : proc::threads(pid)) {
    const std::string status = proc::status(pid, tid);
    if (proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT)
      fail("process {} is in seccomp's strict mode, where it cannot load a library: {}", pid, kWayOut);
    // A thread with as many filters as gyre is assumed to have only the container's, which gyre runs under
    // too.
    const uint64_t count = proc::number_in(status, "Seccomp_filters");
    if (count == 0 || count == own_count) continue;
    if (const StopCost cost = costs.of(tid); cost != StopCost::kEnded) groups[count].emplace(cost, tid);
  }
  return groups;
}

bool add_filters_of(ThreadStopper& stopper, pid_t tid, Filters& filters) {
  return stopper.while_stopped(tid, [&](const StoppedThread& stopped) {
    Filters found = stopped.thread().seccomp_filters();
    if (found.empty()) {
      fail(
          "process {} has a seccomp filter, which might kill it for loading a library: run gyre as root and "
          "outside any container, so that it can read the filter; or {}",
          stopper.target().pid(), kWayOut);
    }
    for (auto& filter : found) add_if_new(filters, std::move(filter));
    return true;
  });
}

}  // namespace

std::optional<Filters> check_seccomp(ThreadStopper& stopper, StopCost tolerated) {
  const pid_t pid = stopper.target().pid();
  const uint64_t own_count = proc::number_in(proc::status(getpid(), getpid()), "Seccomp_filters");
  stopper.expect_filter_counts(std::nullopt);
  const auto groups = filtered_threads(pid, stopper.costs(), own_count);
  if (std::ranges::any_of(groups, [&](const auto& group) { return group.second.begin()->first > tolerated; }))
    return std::nullopt;
  Filters filters;
  std::set<uint64_t> counts = {0, own_count};
  for (const auto& [count, threads] : groups) {
    counts.insert(count);
    // Threads with the same number of filters usually share them. So once one of the group has been read, the
    // others are read only if stopping them costs nothing.
    bool is_read = false;
    for (const auto& [cost, tid] : threads) {
      if (stopper.costs().of(tid) <= (is_read ? StopCost::kRunning : tolerated))
        is_read |= add_filters_of(stopper, tid, filters);
    }
    if (!is_read) return std::nullopt;
  }
  if (const Call* call = filters.empty() ? nullptr : first_forbidden_call(filters))
    fail("the seccomp filter of process {} forbids {}, which attaching needs: allow it, or {}", pid,
         call->name, kWayOut);
  stopper.expect_filter_counts(std::move(counts));
  return filters;
}

}  // namespace gyre::attach
