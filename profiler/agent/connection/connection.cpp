#include "profiler/agent/connection/connection.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/sealed_memory.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/signal_safe/syscall.h"
#include "profiler/buffer/patience.h"

namespace gyre::agent {

constinit const Connection::Link Connection::kNoLink;
constinit Connection connection;

namespace {

using buffer::AllocationRecord;
using buffer::Channel;

// Raises the soft limit on descriptors for a moment, so that a program which has used them all up can still
// fork a child that connects. The child has only one thread, so no other can notice.
class ScopedSpareDescriptors {
 public:
  ScopedSpareDescriptors() {
    raised_ = sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit_) == 0;
    const rlimit widest{limit_.rlim_max, limit_.rlim_max};
    raised_ = raised_ && sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &widest, nullptr) == 0;
  }
  ~ScopedSpareDescriptors() {
    if (raised_) sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit_, nullptr);
  }

 private:
  rlimit limit_{};
  bool raised_;
};

// Checks who is listening. Once the collector has exited, any user could bind its socket's name.
bool is_our_collector(int socket, const buffer::Invitation& invitation, pid_t& pid) {
  constexpr uid_t kUnmappedUser = 65534;  // how a user namespace shows a user from outside it
  ucred peer{};
  socklen_t size = sizeof peer;
  if (sys::call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  pid = peer.pid;
  const bool same_process = peer.pid == invitation.collector_pid || peer.pid == 0;
  return peer.uid == invitation.collector_uid ||
         (same_process && (peer.uid == kUnmappedUser || peer.uid == 0));
}

// Sends `contents`, together with those of `descriptors` that are not negative.
template <class Contents>
bool send(int socket, Contents contents, std::array<int, 3> descriptors) {
  const size_t size =
      (std::ranges::remove_if(descriptors, [](int file) { return file < 0; }).begin() - descriptors.begin()) *
      sizeof(int);
  iovec bytes{&contents, sizeof contents};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptors)] = {};
  msghdr message{nullptr, 0, &bytes, 1, control, CMSG_SPACE(size), 0};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  return sys::call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == sizeof contents;
}

bool send_hello(int socket, const buffer::Invitation& invitation, int memory, int allocations) {
  // With a descriptor of the executable, the collector can read its symbols even if the file is deleted at
  // once.
  const sys::Descriptor executable(sys::call(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC));
  const buffer::Hello hello{.secret = invitation.secret,
                            .time = clock::now(),
                            .clock_shift = clock::shift,
                            .clock_epoch = clock::epoch() - clock::shift,
                            .own_pid = connection.pid,
                            .parent_pid = sys::call(SYS_getppid),
                            .has_allocations = allocations >= 0,
                            .program = getauxval(AT_RANDOM)};
  return send(socket, hello, {memory, executable.get(), allocations});
}

long create_memfd(const char* name) {
  return sys::call(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

char* map_new_channel(int memory, size_t size) {
  if (!size_and_seal(memory, size)) return nullptr;
  char* mapping = sys::map(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory);
  if (mapping != nullptr) sys::call(SYS_madvise, mapping, size, MADV_DONTDUMP);
  return mapping;
}

AllocationRecord* map_allocation_record(int file, uint64_t distance) {
  auto* record = size_and_seal(file, AllocationRecord::kFileBytes) ? map_object<AllocationRecord>() : nullptr;
  if (record != nullptr && !record->map(file, distance)) std::exchange(record, nullptr)->unmap();
  return record;
}

// Makes clock::now() agree with the collector's clock, if this process is in another time namespace. The
// child of a fork that cannot read /proc keeps its parent's shift.
void synchronise_clock(const buffer::Invitation& invitation) {
  if (clock::epoch() == invitation.clock_epoch) {
    clock::shift = 0;
  } else if (const auto offset = clock::namespace_offset()) {
    clock::shift = invitation.clock_offset - *offset;
  }
}

// Returns 0 or -errno.
long try_to_connect(const buffer::Invitation& invitation, buffer::RecordingState state) {
  synchronise_clock(invitation);
  const buffer::ChannelName name = buffer::channel_name(invitation.name);
  const buffer::CollectorAddress address(name);
  const sys::Descriptor socket(
      sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return socket.get();
  const sys::Descriptor memory(create_memfd(name.data()));
  if (!memory) return memory.get();
  const size_t size = Channel::size_for(invitation.ring_bytes);
  char* mapping = map_new_channel(memory.get(), size);
  if (mapping == nullptr) return -ENOMEM;

  const Channel channel(mapping, invitation.ring_bytes);
  channel.header().state = state;
  channel.header().heartbeat = clock::now();
  channel.tables().functions.begin(invitation.name + clock::now());
  if (connection.open) {
    channel.tables().modules.copy_from(connection.channel().tables().modules);
    channel.tables().functions.copy_from(connection.channel().tables().functions);
  }
  const uint64_t distance = invitation.allocation_distance;
  const sys::Descriptor record_file(distance == 0 ? -1 : create_memfd("gyre-allocations"));
  AllocationRecord* record = record_file ? map_allocation_record(record_file.get(), distance) : nullptr;
  const auto* link = map_object<Connection::Link>(Connection::Link{invitation, channel, record});
  pid_t collector = 0;
  if (link == nullptr || sys::call(SYS_connect, socket.get(), address.get(), address.size) != 0 ||
      !is_our_collector(socket.get(), invitation, collector) ||
      !send_hello(socket.get(), invitation, memory.get(), record != nullptr ? record_file.get() : -1)) {
    sys::call(SYS_munmap, mapping, size);
    if (link != nullptr) sys::call(SYS_munmap, link, sizeof(Connection::Link));
    if (record != nullptr) record->unmap();
    return -ECONNREFUSED;
  }
  if (collector != 0)
    sys::call(SYS_prctl, PR_SET_PTRACER, collector, 0, 0, 0);  // Yama would refuse its reads
  disconnect();
  connection.link.store(link, std::memory_order_release);
  connection.open.store(true, std::memory_order_release);
  return 0;
}

// The collector's pid, or 0 if this process cannot know it. The header has it only once the collector has
// accepted the channel. Until then, a process that launched the collector can take it from the invitation.
pid_t collector_pid() {
  const pid_t doorbell = connection.channel().header().doorbell;
  const buffer::Invitation& invitation = connection.invitation();
  return doorbell == 0 && invitation.waits_at_exit != 0 && is_first_process() ? invitation.collector_pid
                                                                              : doorbell;
}

struct stat first_standard_error;

}  // namespace

bool connect(const buffer::Invitation& invitation, buffer::RecordingState state) {
  connection.pid = sys::process_id();
  const long result = try_to_connect(invitation, state);
  if (result != -EMFILE) return result == 0;
  const ScopedSpareDescriptors spare;
  return try_to_connect(invitation, state) == 0;
}

void disconnect() {
  if (!connection.open.exchange(false)) return;
  // Another thread, or code that a signal handler has interrupted, may be writing to the channel. So it is
  // replaced with private memory, and unmapped only in a later child of a fork, where those threads do not
  // exist.
  static std::span<char> abandoned;
  static pid_t abandoned_in = 0;
  if (std::exchange(abandoned_in, connection.pid) != connection.pid && !abandoned.empty())
    sys::call(SYS_munmap, abandoned.data(), abandoned.size());
  abandoned = {reinterpret_cast<char*>(&connection.channel().header()),
               Channel::size_for(connection.invitation().ring_bytes)};
  sys::map(abandoned.data(), abandoned.size(), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE);
}

bool offer_library(uint64_t fingerprint, int file) {
  const buffer::Invitation& invitation = connection.invitation();
  const buffer::CollectorAddress address = buffer::LibraryOffer::address(invitation);
  const sys::Descriptor socket(
      sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  pid_t collector = 0;
  return socket && sys::call(SYS_connect, socket.get(), address.get(), address.size) == 0 &&
         is_our_collector(socket.get(), invitation, collector) &&
         send(socket.get(), buffer::LibraryOffer{invitation.secret, fingerprint}, {file, -1, -1});
}

bool is_vfork_child() {
  const pid_t pid = sys::process_id();
  return pid > 0 && pid != connection.pid;
}

bool is_first_process() {
  return connection.open && connection.pid == connection.invitation().first_pid && !is_vfork_child();
}

bool post(buffer::Event event) {
  event.time = clock::now();
  return connection.open.load(std::memory_order_acquire) && connection.channel().ledger().post(event);
}

void wake_collector() {
  // The signal is sent only if the collector has drained within the last second. If it has exited, its pid
  // may belong to another process.
  const buffer::ChannelHeader& header = connection.channel().header();
  const pid_t collector = header.doorbell;
  if (collector > 0 && clock::now() - header.heartbeat < clock::kSecond)
    sys::call(SYS_kill, collector, SIGURG);
}

bool post_now(buffer::Event event) {
  if (!post(event)) return false;
  wake_collector();
  return true;
}

int request(buffer::Event event, bool (*waits_on)(int64_t waited)) {
  using Sign = buffer::Patience::Sign;
  static std::atomic<uint32_t> tickets;
  const uint32_t ticket = tickets.fetch_add(1) % 0xffffff + 1;
  event.value = ticket;
  if (!post_now(event)) return ETIMEDOUT;

  buffer::ChannelHeader& header = connection.channel().header();
  std::atomic<uint32_t>& reply = header.replies[ticket % std::size(header.replies)];
  const auto has_changed = [](uint32_t& seen, uint32_t value) { return std::exchange(seen, value) != value; };
  uint32_t turns = header.turns;
  uint32_t advances = header.advances;
  const pid_t collector = collector_pid();
  buffer::Patience patience(collector);
  const int64_t start = clock::now();
  for (bool is_last_look = false;;) {
    const uint32_t answer = reply.load(std::memory_order_acquire);
    if (answer >> 8 == ticket) return static_cast<int>(answer & 0xff);
    if (is_last_look) return ETIMEDOUT;
    const timespec nap = clock::to_timespec(buffer::Patience::kTimeBetweenLooks);
    sys::call(SYS_futex, &reply, FUTEX_WAIT, answer, &nap);
    const Sign sign = has_changed(advances, header.advances) ? Sign::kAdvance
                      : has_changed(turns, header.turns)     ? Sign::kTurn
                                                             : Sign::kNone;
    is_last_look = (collector > 0 && sys::call(SYS_kill, collector, 0) == -ESRCH) || !patience.lasts(sign) ||
                   (waits_on != nullptr && !waits_on(clock::now() - start));
  }
}

void announce_program(pid_t pid, int64_t since) {
  post({.kind = buffer::EventKind::kExec,
        .tid = static_cast<uint32_t>(pid),
        .value = 1,
        .size = static_cast<uint64_t>(since)});
}

void announce_failed_exec(pid_t pid) {
  post({.kind = buffer::EventKind::kExec, .tid = static_cast<uint32_t>(pid)});
}

void remember_standard_error() { sys::call(SYS_fstat, 2, &first_standard_error); }

void say(std::string_view text) {
  struct stat current {};
  if (sys::call(SYS_fstat, 2, &current) != 0 || current.st_ino != first_standard_error.st_ino ||
      current.st_dev != first_standard_error.st_dev) {
    return;
  }
  const ScopedSignalBlock block;
  if (sys::call(SYS_write, 2, text.data(), text.size()) == -EPIPE) {
    // The failed write has raised SIGPIPE, which the program must not receive.
    const SignalMask broken_pipe = signal_bit(SIGPIPE);
    const timespec no_wait{};
    sys::call(SYS_rt_sigtimedwait, &broken_pipe, nullptr, &no_wait, sizeof broken_pipe);
  }
}

}  // namespace gyre::agent
