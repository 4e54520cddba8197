#include "profiler/buffer/invitation.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <span>

namespace gyre::buffer {
namespace {

char* put_hex(char* out, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) {
    *out++ = "0123456789abcdef"[std::to_integer<int>(byte) >> 4];
    *out++ = "0123456789abcdef"[std::to_integer<int>(byte) & 15];
  }
  return out;
}

}  // namespace

EnvironmentEntry to_environment(const Invitation& invitation) {
  EnvironmentEntry entry{};
  char* out = std::ranges::copy(Invitation::kVariable, entry.data()).out;
  *out++ = '=';
  put_hex(out, std::as_bytes(std::span(&invitation, 1)));
  return entry;
}

bool from_environment(std::string_view value, Invitation& invitation) {
  if (value.size() != 2 * sizeof invitation) return false;
  const char* digits = value.data();
  for (uint8_t& byte : std::span(reinterpret_cast<uint8_t*>(&invitation), sizeof invitation)) {
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return false;
    digits += 2;
  }
  return invitation.version == Invitation::kVersion;
}

ChannelName channel_name(uint64_t name) {
  ChannelName text{"gyre-"};
  put_hex(text.data() + 5, std::as_bytes(std::span(&name, 1)));
  return text;
}

CollectorAddress::CollectorAddress(const ChannelName& name)
    : size(offsetof(sockaddr_un, sun_path) + name.size()) {
  address.sun_family = AF_UNIX;
  std::ranges::copy(name, address.sun_path + 1);
}

}  // namespace gyre::buffer
