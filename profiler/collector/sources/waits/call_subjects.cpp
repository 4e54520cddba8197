// The part of WaitSubjects that deals with descriptors, children and page faults.
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include "profiler/collector/sources/waits/wait_kinds.h"
#include "profiler/collector/sources/waits/wait_subjects.h"
#include "profiler/model/waits.h"

namespace gyre::collector {
namespace {

// A poll of more descriptors than this is an event loop's, and not that of one request.
constexpr size_t kMostPolled = 4;

bool is_one_of(int64_t number, std::initializer_list<int64_t> calls) {
  return std::ranges::count(calls, number) > 0;
}

bool reads(const BlockedCall& call) {
  return is_one_of(call.number, {SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_recvfrom,
                                 SYS_recvmsg, SYS_recvmmsg});
}

bool begins_with_descriptor(const BlockedCall& call) {
  return reads(call) ||
         is_one_of(call.number,
                   {SYS_write,           SYS_writev,    SYS_pwrite64,  SYS_pwritev,         SYS_pwritev2,
                    SYS_sendto,          SYS_sendmsg,   SYS_sendmmsg,  SYS_sendfile,        SYS_splice,
                    SYS_copy_file_range, SYS_connect,   SYS_accept,    SYS_accept4,         SYS_fsync,
                    SYS_fdatasync,       SYS_fallocate, SYS_ftruncate, SYS_sync_file_range, SYS_getdents64,
                    SYS_flock,           SYS_fcntl,     SYS_ioctl});
}

// Empty if there are many, or the call does not list them.
std::vector<int> polled_descriptors(pid_t tid, const BlockedCall& call) {
  std::vector<int> descriptors;
  if (is_one_of(call.number, {cpu::kPoll, SYS_ppoll})) {
    for (size_t i = 0; call.arguments[1] <= kMostPolled && i < call.arguments[1]; ++i) {
      const auto entry = proc::read_value<pollfd>(tid, call.arguments[0] + i * sizeof(pollfd));
      if (entry.fd >= 0) descriptors.push_back(entry.fd);
    }
  } else if (is_one_of(call.number, {cpu::kSelect, SYS_pselect6})) {
    const int count = std::clamp(static_cast<int>(call.arguments[0]), 0, FD_SETSIZE);
    fd_set readable{}, writable{};
    for (const auto& [set, address] :
         {std::pair(&readable, call.arguments[1]), {&writable, call.arguments[2]}})
      proc::read_memory(tid, address, {reinterpret_cast<char*>(set), static_cast<size_t>(count + 7) / 8});
    for (int descriptor = 0; descriptor < count; ++descriptor) {
      if (FD_ISSET(descriptor, &readable) || FD_ISSET(descriptor, &writable))
        descriptors.push_back(descriptor);
    }
  }
  return descriptors.size() <= kMostPolled ? descriptors : std::vector<int>();
}

// A thread with no request open waits for the next. That of an outgoing connection is an answer.
bool awaits_request(const LiveThread& thread, Endpoint::Role role) {
  return role == Endpoint::kListening
             ? thread.span_state != SpanState::kInside
             : role == Endpoint::kIncoming && thread.span_state == SpanState::kOutside;
}

}  // namespace

void WaitSubjects::describe_call(const LiveProcess& process, const LiveThread& thread, SeenWait& wait) {
  const BlockedCall& call = wait.call;
  WaitSubject& subject = wait.subject;
  if (call.number < 0) {
    // Outside a system call a thread sleeps only in a fault, or because it has been stopped.
    const char state = proc::thread_stat(process.pid(), thread.info->tid).state;
    if (state == 'D' || state == 'S') subject = {WaitKind::kPageFault, "major fault"};
    if (state == 'T' || state == 't') subject.name = "stopped";
  } else if (is_one_of(call.number, {SYS_wait4, SYS_waitid})) {
    subject = {WaitKind::kChild, name_child(process, thread, call)};
  } else if (waits_for_events(call)) {
    describe_event_wait(thread, wait);
  } else if (begins_with_descriptor(call)) {
    const Endpoint endpoint = descriptors_.name(thread, static_cast<int>(call.arguments[0]));
    subject.name = endpoint.name;
    subject.is_idle =
        (reads(call) || endpoint.role == Endpoint::kListening) && awaits_request(thread, endpoint.role);
  }
  wait.has_final_name = subject.name.empty();
}

// Clients poll too, for the sake of a timeout, and are then held up by their one connection.
void WaitSubjects::describe_event_wait(const LiveThread& thread, SeenWait& wait) {
  const std::vector<int> descriptors = polled_descriptors(thread.info->tid, wait.call);
  std::optional<Endpoint> awaited;
  for (const int descriptor : descriptors) {
    Endpoint endpoint = descriptors_.name(thread, descriptor);
    if (descriptors.size() == 1 || endpoint.role == Endpoint::kListening) {
      awaited = std::move(endpoint);
      break;
    }
    if (endpoint.role == Endpoint::kOutgoing) awaited = std::move(endpoint);
  }
  wait.subject.name = awaited ? awaited->name : "events";
  wait.subject.is_idle =
      awaited ? awaits_request(thread, awaited->role) : thread.span_state != SpanState::kInside;
}

std::string WaitSubjects::name_child(const LiveProcess& process, const LiveThread& thread,
                                     const BlockedCall& call) {
  const auto wanted = static_cast<pid_t>(call.number == SYS_wait4     ? call.arguments[0]
                                         : call.arguments[0] == P_PID ? call.arguments[1]
                                                                      : 0);
  std::vector<uint64_t> children;
  if (wanted > 0 && process.has_channel && process.own_pid == process.pid()) {
    children = {static_cast<uint64_t>(wanted)};
  } else {
    children = proc::numbers(proc::read(process.pid(), thread.info->tid, "children").value_or(""));
    // A kernel may lack that file.
    for (const LiveProcess* other : children.empty() ? context_.processes() : std::vector<LiveProcess*>()) {
      if (other->info->parent == process.pid()) children.push_back(other->pid());
    }
    if (wanted > 0)
      std::erase_if(children, [&](pid_t child) { return proc::own_id(child, child) != wanted; });
  }
  if (children.size() != 1) return "any child";
  const auto child = static_cast<pid_t>(children.front());
  std::string name = proc::read(child, "comm").value_or("");
  if (name.empty()) return "any child";
  name.pop_back();
  return names_.admit("child " + model::thread_title(name, child), "child " + name, "a child");
}

}  // namespace gyre::collector
