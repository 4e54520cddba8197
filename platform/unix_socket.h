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

// A socket that does not block, in the network namespace of `pid`, since abstract names belong to one. It is
// in this process's own if that one cannot be entered.
UniqueFd socket_beside(pid_t pid);

// As it was when the peer connected. The pid is 0 if it has none in this namespace.
ucred peer_credentials(int socket);

}  // namespace gyre
