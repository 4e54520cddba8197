#include "profiler/attach/seccomp.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>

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

// Those of the stub and of libc, and those without which the library records nothing.
constexpr Call kCalls[] = {
    {"mmap",
     SYS_mmap,
     {0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK}},
    {"mmap", SYS_mmap, {0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3}},
    {"mmap", SYS_mmap, {0, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, 3}},
    {"munmap", SYS_munmap},
    {"mprotect", SYS_mprotect, {0, 4096, PROT_READ}},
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

// The library's interpreter holds its filters for the whole process, so they are taken out again at once.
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

// By the number of their filters.
std::map<uint64_t, ThreadsByCost> filtered_threads(pid_t pid, StopCosts& costs, uint64_t own_count) {
  std::map<uint64_t, ThreadsByCost> groups;
  for (const pid_t tid : proc::threads(pid)) {
    const std::string status = proc::read(pid, tid, "status").value_or("");
    if (proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT)
      fail("process {} is in seccomp's strict mode, where it cannot load a library: {}", pid, kWayOut);
    // As many as here are taken for the container's, under which this program does the same.
    const uint64_t count = proc::number_in(status, "Seccomp_filters");
    if (count == 0 || count == own_count) continue;
    if (const StopCost cost = costs.of(tid); cost != StopCost::kEnded) groups[count].emplace(cost, tid);
  }
  return groups;
}

bool add_filters_of(Borrower& borrower, pid_t tid, Filters& filters) {
  return borrower.borrow(tid, [&](const BorrowedThread& borrowed) {
    Filters found = borrowed.thread().seccomp_filters();
    if (found.empty()) {
      fail(
          "process {} has a seccomp filter, which might kill it for loading a library: run gyre as root and "
          "outside any container, so that it can read the filter; or {}",
          borrower.target().pid(), kWayOut);
    }
    for (auto& filter : found) add_if_new(filters, std::move(filter));
    return true;
  });
}

}  // namespace

std::optional<Filters> check_seccomp(Borrower& borrower, StopCost tolerated) {
  const pid_t pid = borrower.target().pid();
  const uint64_t own_count = proc::number_in(proc::read(getpid(), "status").value_or(""), "Seccomp_filters");
  borrower.expect_filter_counts(std::nullopt);
  const auto groups = filtered_threads(pid, borrower.costs(), own_count);
  if (std::ranges::any_of(groups, [&](const auto& group) { return group.second.begin()->first > tolerated; }))
    return std::nullopt;
  Filters filters;
  std::set<uint64_t> counts = {0, own_count};
  for (const auto& [count, threads] : groups) {
    counts.insert(count);
    // Threads with as many filters mostly share them, and one is not disturbed just to be sure of it.
    bool is_read = false;
    for (const auto& [cost, tid] : threads) {
      if (borrower.costs().of(tid) <= (is_read ? StopCost::kRunning : tolerated))
        is_read |= add_filters_of(borrower, tid, filters);
    }
    if (!is_read) return std::nullopt;
  }
  if (const Call* call = filters.empty() ? nullptr : first_forbidden_call(filters))
    fail("the seccomp filter of process {} forbids {}, which attaching needs: allow it, or {}", pid,
         call->name, kWayOut);
  borrower.expect_filter_counts(std::move(counts));
  return filters;
}

}  // namespace gyre::attach
