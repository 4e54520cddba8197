#include "platform/io/unix_socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>

namespace gyre {

std::optional<Message> receive_message(int socket) {
  constexpr size_t kMaxDescriptors = 4;
  char bytes[1 << 16];
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
  iovec contents{bytes, sizeof bytes};
  msghdr header{nullptr, 0, &contents, 1, control, sizeof control, 0};
  ssize_t size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  // A peer that left without reading a message of ours causes this error once, ahead of its own last
  // messages.
  if (size < 0 && errno == ECONNRESET) size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  if (size < 0) return errno == EAGAIN || errno == EINTR ? std::nullopt : std::optional(Message{});

  Message message{{bytes, static_cast<size_t>(size)}, {}};
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = 0; CMSG_LEN(offset) < part->cmsg_len; offset += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(part) + offset, sizeof descriptor);
      message.descriptors.emplace_back(descriptor);
    }
  }
  return message;
}

bool send_message(int socket, std::string_view bytes, int descriptor) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  iovec contents{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{nullptr, 0, &contents, 1, control, descriptor < 0 ? 0 : sizeof control, 0};
  if (cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    *rights = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  return sendmsg(socket, &header, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes.size());
}

// accept makes a socket before it finds that nobody waits, which costs far more than asking.
UniqueFd accept_client(int socket) {
  pollfd waiting{socket, POLLIN, 0};
  if (poll(&waiting, 1, 0) == 0) return {};
  return UniqueFd(accept4(socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

UniqueFd socket_beside(pid_t pid) {
  const auto make = [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); };
  const auto open_namespace = [pid](const char* kind) {
    return UniqueFd(open(fmt::format("/proc/{}/ns/{}", pid, kind).c_str(), O_RDONLY | O_CLOEXEC));
  };
  const UniqueFd network = open_namespace("net");
  struct stat theirs {};
  struct stat ours {};
  int ends[2];
  if (fstat(network.get(), &theirs) != 0 || stat("/proc/self/ns/net", &ours) != 0 ||
      theirs.st_ino == ours.st_ino || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return UniqueFd(make());
  }
  const UniqueFd receiver(ends[0]);
  UniqueFd sender(ends[1]);
  const UniqueFd user = open_namespace("user");
  const pid_t child = fork();
  if (child == 0) {
    // Without privilege, first enter the user namespace: its owner has every capability inside it.
    const auto enter = [&] { return setns(network.get(), CLONE_NEWNET) == 0; };
    if (enter() || (setns(user.get(), CLONE_NEWUSER) == 0 && enter()))
      send_message(sender.get(), "s", make());
    _exit(0);
  }
  sender.reset();
  auto message = receive_message(receiver.get());
  if (child > 0) waitpid(child, nullptr, 0);
  return message && !message->descriptors.empty() ? std::move(message->descriptors[0]) : UniqueFd(make());
}

ucred peer_credentials(int socket) {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace gyre
