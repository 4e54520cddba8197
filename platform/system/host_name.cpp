#include "platform/system/host_name.h"

#include <arpa/inet.h>
#include <strings.h>

namespace gyre {

std::pair<std::string, std::string> split_port(const std::string& text) {
  const size_t colon = text.ends_with(']') ? std::string::npos : text.rfind(':');
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {host, colon == std::string::npos ? "" : text.substr(colon + 1)};
}

bool is_loopback(const std::string& host_and_port) {
  const std::string host = split_port(host_and_port).first;
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1)
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return host == "::1" || strcasecmp(host.c_str(), "localhost") == 0;
}

}  // namespace gyre
