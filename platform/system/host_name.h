#pragma once

#include <string>
#include <utility>

namespace gyre {

// "[::1]:80" gives "::1" and "80".
std::pair<std::string, std::string> split_port(const std::string& text);

// Whether an address or a Host header names this machine's loopback. Any port will do, since a tunnel may use
// another. A web page can point a name of its own at 127.0.0.1, but cannot choose the Host header.
bool is_loopback(const std::string& host_and_port);

}  // namespace gyre
