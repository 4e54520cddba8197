#include "platform/unix_socket.h"

#include <cerrno>
#include <cstring>

namespace gyre {

std::optional<Message> receive_message(int socket) {
  constexpr size_t kMaxDescriptors = 4;
  char bytes[1 << 16];
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
  iovec contents{bytes, sizeof bytes};
  msghdr header{nullptr, 0, &contents, 1, control, sizeof control, 0};
  const ssize_t size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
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

ucred peer_credentials(int socket) {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace gyre
