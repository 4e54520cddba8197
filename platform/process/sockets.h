#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the kernel tells of another process's sockets, which are known by their inodes. None is opened, so
// the process cannot notice.
namespace gyre::proc {

struct InternetSocket {
  struct Address {
    std::string host;  // "127.0.0.1" or "[::1]"
    uint16_t port;     // 0 for the peer of a socket that is not connected
  };

  ino_t inode;
  Address own, peer;
  bool is_listening;
};

// Of the text of /proc/PID/net/tcp, tcp6, udp or udp6.
std::vector<InternetSocket> parse_internet_sockets(std::string_view table);

struct UnixSocket {
  std::string path;  // empty if it is not bound. An abstract name begins with '@'.
  ino_t peer = 0;
  bool is_listening = false;
};

// Empty for a socket of another network namespace.
std::optional<UnixSocket> unix_socket(ino_t inode);

}  // namespace gyre::proc
