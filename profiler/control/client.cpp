#include "profiler/control/client.h"

#include <poll.h>
#include <spawn.h>

#include <algorithm>
#include <filesystem>

#include "platform/error.h"
#include "platform/io/progress.h"
#include "platform/process/proc.h"
#include "platform/process/process_end.h"
#include "platform/signal_safe/clock.h"
#include "profiler/buffer/patience.h"
#include "profiler/control/signpost.h"

namespace gyre::control {

std::optional<buffer::ChannelName> collector_of(pid_t pid) {
  constexpr std::string_view kPrefix = "/memfd:";
  buffer::ChannelName name{};
  for (const proc::Mapping& mapping : proc::mappings(pid)) {
    if (!mapping.path.starts_with("/memfd:gyre-") || mapping.path.size() != kPrefix.size() + name.size() - 1)
      continue;
    mapping.path.copy(name.data(), name.size() - 1, kPrefix.size());
    return name;
  }
  return std::nullopt;
}

namespace {

bool has_library(pid_t pid) {
  return std::ranges::any_of(
      proc::mappings(pid), [](const proc::Mapping& mapping) { return mapping.path.ends_with("libgyre.so"); });
}

std::optional<buffer::ChannelName> any_collector_of(pid_t pid) {
  const auto name = collector_of(pid);
  return name ? name : read_signpost(pid);
}

// After `gyre record -- ./server &`, the id that a shell or a service manager knows is gyre's own.
std::optional<buffer::ChannelName> collector_of_command(pid_t pid) {
  if (proc::read(pid, "comm") != "gyre\n") return std::nullopt;
  for (const pid_t child : proc::children(pid, {pid})) {
    if (auto name = any_collector_of(child)) return name;
  }
  return std::nullopt;
}

// As in `LD_PRELOAD=libgyre.so ./server & gyre start $!`, where the process may not have run its program yet.
std::optional<buffer::ChannelName> await_collector_of(pid_t pid) {
  constexpr int64_t kStartUp = clock::kSecond;
  for (;; usleep(5000)) {
    auto name = any_collector_of(pid);
    if (!name) name = collector_of_command(pid);
    if (name || proc::age(pid).value_or(kStartUp) >= kStartUp) return name;
  }
}

UniqueFd connect_to_collector(pid_t pid) {
  if (!proc::read(pid, "maps"))
    fail("process {} belongs to another user, or may not be read: run gyre as that user or as root", pid);
  const auto name = await_collector_of(pid);
  if (!name && has_library(pid)) {
    fail("process {0} has libgyre.so, but no collector: see its standard error, or use `gyre record -p {0}`",
         pid);
  }
  if (!name) fail("process {} does not have libgyre.so: preload it, or use `gyre record -p {}`", pid, pid);
  const buffer::CollectorAddress address(*name);
  UniqueFd socket;
  const auto connects_beside = [&](pid_t process) {
    socket = socket_beside(process);
    return connect(socket.get(), address.get(), address.size) == 0;
  };
  if (!connects_beside(getpid()) && !connects_beside(pid)) {
    fail(
        "the collector of process {} has ended, or is in another network namespace: `gyre record -p {}` "
        "starts a new one",
        pid, pid);
  }
  const uid_t owner = peer_credentials(socket.get()).uid;
  if (owner != geteuid() && owner != 0 && geteuid() != 0)
    fail("the recording of process {} belongs to another user", pid);
  return socket;
}

}  // namespace

Message ask_collector(pid_t pid, const std::string& request, int descriptor) {
  const UniqueFd socket = unless_it_ends(pid, [&] { return connect_to_collector(pid); });
  send_message(socket.get(), request, descriptor);
  return await_reply(socket.get(), peer_credentials(socket.get()).pid);
}

std::optional<buffer::ChannelName> live_collector_of(pid_t pid) try {
  auto name = any_collector_of(pid);
  if (!name) name = collector_of_command(pid);
  if (name) ask_collector(pid, "status");
  return name;
} catch (const Error&) {
  return std::nullopt;
}

Message await_reply(int socket, pid_t collector) {
  using Sign = buffer::Patience::Sign;
  buffer::Patience patience(collector);
  Progress progress("writing the profile");
  for (pollfd reply{socket, POLLIN, 0};; progress.update(0, 0)) {
    const bool has_spoken = poll(&reply, 1, buffer::Patience::kTimeBetweenLooks / clock::kMillisecond) > 0;
    auto message = has_spoken ? receive_message(socket) : std::nullopt;
    const Sign sign = !message                                          ? Sign::kNone
                      : message->bytes == std::string(1, kNotAdvancing) ? Sign::kTurn
                                                                        : Sign::kAdvance;
    if (!patience.lasts(sign))
      fail("the collector does not answer, or makes no progress; the profile may be late or missing");
    if (sign != Sign::kAdvance || message->bytes == std::string(1, kAdvancing) ||
        message->bytes == std::string(1, kAttached))
      continue;
    if (message->bytes.empty()) fail("the collector is gone; the profile may be missing");
    const bool failed = message->bytes.front() != kOk;
    message->bytes.erase(0, 1);
    if (failed) fail("{}", message->bytes);
    return std::move(*message);
  }
}

std::optional<OwnedCollector> start_collector(const std::vector<pid_t>& roots, Owner owner,
                                              const std::vector<std::string>& flags) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    fail_errno("cannot start the collector");
  OwnedCollector collector{UniqueFd(ends[0]), {}};
  UniqueFd theirs(ends[1]);

  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  std::vector<std::string> words = {"gyre", "collect"};
  for (const pid_t root : roots) words.push_back(std::to_string(root));
  words.insert(words.end(), {"--for", owner == Owner::kAttach ? "attach" : "record"});
  words.insert(words.end(), flags.begin(), flags.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kOwnerDescriptor);
  errno = posix_spawn(nullptr, std::filesystem::read_symlink("/proc/self/exe").c_str(), &actions, nullptr,
                      arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) fail_errno("cannot start the collector");
  theirs.reset();

  const ssize_t size = recv(collector.link.get(), &collector.invitation, sizeof collector.invitation, 0);
  if (size == 1) return std::nullopt;
  if (size != sizeof collector.invitation) fail("the collector ended at its start");
  return collector;
}

std::string library_path() {
  const std::filesystem::path directory = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path usual = directory.parent_path() / "lib/libgyre.so";
  for (const std::filesystem::path& path : {usual, directory / "libgyre.so"}) {
    if (std::filesystem::exists(path)) return path;
  }
  fail("cannot find {}: gyre needs the library that was installed with it", usual.string());
}

}  // namespace gyre::control
