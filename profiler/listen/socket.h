#pragma once

#include <string>

#include "platform/unique_fd.h"

namespace gyre::listen {

struct ListeningSocket {
  UniqueFd fd;
  std::string host;  // numeric, and in brackets if it is IPv6
  std::string port;
};

// Throws an Error that names the address. The socket does not block.
ListeningSocket listen_on(const std::string& address);

}  // namespace gyre::listen
