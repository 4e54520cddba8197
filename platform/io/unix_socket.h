#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/unique_fd.h"

// Messages on SOCK_SEQPACKET sockets, with descriptors attached.
namespace gyre {

struct Message {
  std::string bytes;  // empty once the peer has closed
  std::vector<UniqueFd> descriptors;
};

// Empty if a socket that does not block has nothing yet, or a signal came first.
std::optional<Message> receive_message(int socket);
bool send_message(int socket, std::string_view bytes, int descriptor = -1);

// A client of a listening socket, as a non-blocking socket. Empty if none is waiting.
UniqueFd accept_client(int socket);

// Makes a non-blocking socket in the network namespace of `pid`, since abstract socket names belong to a
// namespace. If that namespace cannot be entered, the socket is in this process's own.
UniqueFd socket_beside(pid_t pid);

// The peer's credentials when it connected. The pid is 0 if the peer is not visible in this pid namespace.
ucred peer_credentials(int socket);

}  // namespace gyre
