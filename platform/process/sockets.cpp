#include "platform/process/sockets.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "platform/unique_fd.h"

namespace gyre::proc {
namespace {

uint32_t number_of(std::string_view digits, int base) {
  uint32_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, base);
  return value;
}

// "0100007F:1F90": each four bytes of the address as a number, and the port.
InternetSocket::Address parse_address(std::string_view text) {
  constexpr size_t kDigitsInWord = 8;
  const std::string_view digits = text.substr(0, text.find(':'));
  in6_addr address{};
  for (size_t word = 0; word < std::min<size_t>(digits.size() / kDigitsInWord, 4); ++word)
    address.s6_addr32[word] = number_of(digits.substr(word * kDigitsInWord, kDigitsInWord), 16);
  const bool is_mapped = IN6_IS_ADDR_V4MAPPED(&address);
  const bool is_short = digits.size() == kDigitsInWord || is_mapped;
  char host[INET6_ADDRSTRLEN];
  inet_ntop(is_short ? AF_INET : AF_INET6, &address.s6_addr32[is_mapped ? 3 : 0], host, sizeof host);
  return {is_short ? host : fmt::format("[{}]", host),
          static_cast<uint16_t>(number_of(text.substr(text.find(':') + 1), 16))};
}

std::string_view take_until(std::string_view& text, char separator) {
  text.remove_prefix(std::min(text.find_first_not_of(separator), text.size()));
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::vector<InternetSocket> parse_internet_sockets(std::string_view table) {
  enum Column { kOwn = 1, kPeer, kState, kInode = 9, kColumns };
  std::vector<InternetSocket> sockets;
  take_until(table, '\n');  // the headings
  while (!table.empty()) {
    std::string_view line = take_until(table, '\n');
    std::string_view cells[kColumns];
    for (std::string_view& cell : cells) cell = take_until(line, ' ');
    // A closed connection that lingers has no inode.
    if (const ino_t inode = number_of(cells[kInode], 10)) {
      sockets.push_back({inode, parse_address(cells[kOwn]), parse_address(cells[kPeer]),
                         number_of(cells[kState], 16) == TCP_LISTEN});
    }
  }
  return sockets;
}

std::optional<UnixSocket> unix_socket(ino_t inode) {
  struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0};
  request.body.sdiag_family = AF_UNIX;
  request.body.udiag_ino = inode;
  request.body.udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER;
  std::ranges::fill(request.body.udiag_cookie, ~0U);  // any
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    char attributes[512];
  } reply{};
  const UniqueFd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return std::nullopt;
  ssize_t left = recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT);
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;

  UnixSocket found{"", 0, reply.body.udiag_state == TCP_LISTEN};
  left -= sizeof reply.header + sizeof reply.body;
  for (auto* attribute = reinterpret_cast<rtattr*>(reply.attributes); RTA_OK(attribute, left);
       attribute = RTA_NEXT(attribute, left)) {
    const std::string_view value(static_cast<const char*>(RTA_DATA(attribute)), RTA_PAYLOAD(attribute));
    if (uint32_t peer = 0; attribute->rta_type == UNIX_DIAG_PEER && value.size() == sizeof peer) {
      std::memcpy(&peer, value.data(), sizeof peer);
      found.peer = peer;
    } else if (attribute->rta_type == UNIX_DIAG_NAME && !value.empty()) {
      found.path = value.substr(0, value.find('\0', 1));
      if (found.path.front() == '\0') found.path.front() = '@';
    }
  }
  return found;
}

}  // namespace gyre::proc
