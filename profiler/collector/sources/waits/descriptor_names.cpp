#include "profiler/collector/sources/waits/descriptor_names.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <filesystem>

#include "platform/process/sockets.h"

namespace gyre::collector {
namespace {

constexpr size_t kMostRemembered = 4096;
constexpr size_t kMostSearchedDescriptors = 4096;

std::string read_link(const std::filesystem::path& path) {
  std::error_code missing;
  return std::filesystem::read_symlink(path, missing);
}

// The permissions of a descriptor's link are those that it was opened with.
bool is_open_for(const std::filesystem::path& link, mode_t access) {
  struct stat status {};
  return lstat(link.c_str(), &status) == 0 && (status.st_mode & access) != 0;
}

// `budget` counts down the descriptors that may still be looked at.
bool has_open(pid_t pid, const std::string& link, mode_t access, size_t& budget) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", pid), error), end;
       !error && entry != end && budget > 0; entry.increment(error), --budget) {
    if (read_link(*entry) == link && is_open_for(*entry, access)) return true;
  }
  return false;
}

}  // namespace

struct DescriptorNames::Descriptor {
  pid_t pid;
  int number;
  std::string path;  // in /proc
  std::string link;
};

Endpoint DescriptorNames::name(const LiveThread& thread, int descriptor) {
  const pid_t pid = thread.info->process->pid;
  const std::string path = fmt::format("/proc/{}/task/{}/fd/{}", pid, thread.info->tid, descriptor);
  const Descriptor found{pid, descriptor, path, read_link(path)};
  if (found.link.starts_with('/')) return name_file(found.link);
  if (found.link.starts_with("pipe:")) return name_pipe(found);
  if (found.link.starts_with("socket:")) return name_socket(found);
  // As "anon_inode:[eventfd]" or "anon_inode:inotify".
  std::string kind = found.link.substr(found.link.find(':') + 1);
  std::erase_if(kind,
                [](char letter) { return letter == '[' || letter == ']' || absl::ascii_isdigit(letter); });
  return {kind, Endpoint::kIncoming};
}

Endpoint DescriptorNames::name_file(std::string path) {
  proc::remove_deleted_mark(path);
  return {names_.admit(path, path.substr(0, path.rfind('/')) + "/*", "a file")};
}

Endpoint DescriptorNames::name_pipe(const Descriptor& pipe) {
  const bool reads = is_open_for(pipe.path, S_IRUSR);
  const std::string peer = peer_of(pipe, pipe.link, reads ? S_IWUSR : S_IRUSR);
  const std::string name = peer.empty() ? fmt::format("pipe on fd {}", pipe.number)
                                        : fmt::format("pipe {} {}", reads ? "from" : "to", peer);
  return {names_.admit(name, peer.empty() ? "pipe" : "pipe of another process", "pipe"), Endpoint::kIncoming};
}

Endpoint DescriptorNames::name_socket(const Descriptor& socket) {
  const ino_t inode = std::strtoull(socket.link.c_str() + socket.link.find('[') + 1, nullptr, 10);
  if (!sockets_.contains(inode)) {
    if (sockets_.size() > kMostRemembered) sockets_.clear();
    char attribute[32] = {};
    getxattr(socket.path.c_str(), "system.sockprotoname", attribute, sizeof attribute - 1);
    const std::string protocol = attribute;
    if (protocol.starts_with("UNIX")) {
      read_unix_socket(inode);
    } else if ((protocol.starts_with("TCP") || protocol.starts_with("UDP")) &&
               !budget_.spend([&] { read_internet_sockets(socket.pid, protocol); })) {
      return {protocol.substr(0, 3) + " socket"};
    }
    sockets_.try_emplace(inode,
                         Socket{protocol.empty() ? "socket" : protocol + " socket", "", Endpoint::kOther});
  }
  Socket known = sockets_.at(inode);
  if (known.unnamed_peer != 0) {
    const std::string peer = peer_of(socket, fmt::format("socket:[{}]", known.unnamed_peer), S_IRUSR);
    known.detail = peer.empty() ? fmt::format(" on fd {}", socket.number) : " to " + peer;
  }
  return {names_.admit(known.prefix + known.detail, known.prefix, "socket"), known.role};
}

// One read of the table gives all the sockets of the process's network namespace.
void DescriptorNames::read_internet_sockets(pid_t pid, const std::string& protocol) {
  const std::string base = protocol.substr(0, 3);
  const std::string file =
      fmt::format("net/{}{}", absl::AsciiStrToLower(base), protocol.ends_with('6') ? "6" : "");
  const auto sockets = proc::parse_internet_sockets(proc::read(pid, file).value_or(""));
  absl::flat_hash_set<uint16_t> served_ports;
  for (const proc::InternetSocket& socket : sockets) {
    if (socket.is_listening) served_ports.insert(socket.own.port);
  }
  for (const auto& [inode, own, peer, is_listening] : sockets) {
    const std::string local = fmt::format("{}:{}", own.host, own.port);
    if (peer.port == 0) {
      sockets_[inode] = {base + " socket", " on " + local,
                         is_listening ? Endpoint::kListening : Endpoint::kOther};
    } else if (served_ports.contains(own.port)) {
      sockets_[inode] = {fmt::format("{} socket on {}", base, local), " from " + peer.host,
                         Endpoint::kIncoming};
    } else {
      sockets_[inode] = {fmt::format("{} socket to {}", base, peer.host), fmt::format(":{}", peer.port),
                         Endpoint::kOutgoing};
    }
  }
}

void DescriptorNames::read_unix_socket(ino_t inode) {
  const auto own = proc::unix_socket(inode);
  if (!own) return;
  if (!own->path.empty()) {
    sockets_[inode] = {"Unix socket", " on " + own->path,
                       own->is_listening ? Endpoint::kListening : Endpoint::kIncoming};
  } else if (const auto peer = proc::unix_socket(own->peer); peer && !peer->path.empty()) {
    sockets_[inode] = {"Unix socket", " to " + peer->path, Endpoint::kOutgoing};
  } else if (peer) {
    sockets_[inode] = {"socket pair", "", Endpoint::kIncoming, own->peer};
  }
}

// The peer is looked for ever more rarely. At first it is often a child that has yet to run its own program.
std::string DescriptorNames::peer_of(const Descriptor& descriptor, const std::string& link, mode_t access) {
  if (peers_.size() > kMostRemembered) peers_.clear();
  const int64_t now = clock::now();
  Peer& peer = peers_.try_emplace({descriptor.pid, link}, Peer{"", now, now}).first->second;
  if (now < peer.next_search) return peer.process;
  budget_.spend([&] {
    peer.next_search = now + (now - peer.first_search) + 10 * clock::kMillisecond;
    size_t descriptors = kMostSearchedDescriptors;
    // A shell keeps the ends that it has given to its children, so the youngest process is believed.
    std::vector<LiveProcess*> others = context_.processes();
    std::ranges::sort(others, std::greater(), [](const LiveProcess* other) { return other->info->serial; });
    const auto found = std::ranges::find_if(others, [&](const LiveProcess* other) {
      return other->pid() != descriptor.pid && has_open(other->pid(), link, access, descriptors);
    });
    if (found != others.end()) peer.process = (*found)->info->name;
  });
  return peer.process;
}

}  // namespace gyre::collector
