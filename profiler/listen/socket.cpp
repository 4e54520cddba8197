#include "profiler/listen/socket.h"

#include <netdb.h>
#include <nss.h>
#include <sys/socket.h>

#include <memory>

#include "platform/error.h"
#include "platform/number.h"
#include "platform/system/host_name.h"
#include "platform/text.h"

namespace gyre::listen {
namespace {

ListeningSocket describe(UniqueFd fd) {
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getsockname(fd.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&bound), size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {std::move(fd), bound.ss_family == AF_INET6 ? fmt::format("[{}]", host) : host, port};
}

}  // namespace

ListeningSocket listen_on(const std::string& address) {
  auto [host, port] = split_port(parse_number<uint16_t>(address) ? ":" + address : address);
  if (!parse_number<uint16_t>(port))
    fail("cannot listen on '{}': give PORT or HOST:PORT, with a port up to 65535", printable(address));
  if (host.empty() || host == "localhost") host = "127.0.0.1";
  // These two sources are part of libc. Any other is a module of the system's, which a static program must
  // not load.
  __nss_configure_lookup("hosts", "files dns");
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0) {
    fail("cannot listen on {}: {}", printable(address), gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  UniqueFd fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(fd.get(), found->ai_addr, found->ai_addrlen) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    fail_errno("cannot listen on {}", address);
  }
  return describe(std::move(fd));
}

}  // namespace gyre::listen
