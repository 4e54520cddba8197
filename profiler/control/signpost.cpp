#include "profiler/control/signpost.h"

#include <fmt/format.h>

#include "platform/process/proc.h"

namespace gyre::control {
namespace {

// The start time tells a process from one with the same id in another pid namespace.
std::string prefix_for(pid_t pid) {
  return fmt::format("gyre-records-{}-{}-", pid, proc::start_ticks(pid).value_or(0));
}

}  // namespace

UniqueFd put_up_signpost(pid_t pid, const buffer::ChannelName& collector) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t size =
      (prefix_for(pid) + collector.data()).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  UniqueFd signpost(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(signpost.get(), reinterpret_cast<sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + 1 + size) != 0)
    signpost.reset();
  return signpost;
}

std::optional<buffer::ChannelName> read_signpost(pid_t pid) {
  const std::string sockets = proc::read_file("/proc/net/unix").value_or("");
  const std::string prefix = " @" + prefix_for(pid);
  const size_t place = sockets.find(prefix);
  if (place == std::string::npos) return std::nullopt;
  buffer::ChannelName name{};
  sockets.copy(name.data(), name.size() - 1, place + prefix.size());
  return name;
}

}  // namespace gyre::control
