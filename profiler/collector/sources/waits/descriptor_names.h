#pragma once

#include "profiler/collector/sources/source.h"
#include "profiler/collector/sources/waits/name_limits.h"

namespace gyre::collector {

// What is behind a file descriptor.
struct Endpoint {
  enum Role : uint8_t {
    kOther,
    kListening,
    kOutgoing,  // a connection that the process has made, and so a service that it depends on
    kIncoming,  // a connection that it has accepted, a pipe or a socket pair
  };

  std::string name;  // empty if the descriptor is not open
  Role role = kOther;
};

// Names descriptors by their file or their peer. No name has an inode or an ephemeral port in it.
class DescriptorNames {
 public:
  DescriptorNames(SourceContext& context, BoundedNames& names) : context_(context), names_(names) {}

  Endpoint name(const LiveThread& thread, int descriptor);

 private:
  struct Descriptor;
  // The name is `prefix` and `detail`, where many sockets may have one prefix.
  struct Socket {
    std::string prefix, detail;
    Endpoint::Role role;
    ino_t unnamed_peer = 0;
  };
  struct Peer {
    std::string process;
    int64_t first_search = 0;
    int64_t next_search = 0;
  };

  Endpoint name_file(std::string path);
  Endpoint name_pipe(const Descriptor& pipe);
  Endpoint name_socket(const Descriptor& socket);
  void read_internet_sockets(pid_t pid, const std::string& protocol);
  void read_unix_socket(ino_t inode);
  // The name of another recorded process that has `link` open with `access`, or an empty string.
  std::string peer_of(const Descriptor& descriptor, const std::string& link, mode_t access);

  SourceContext& context_;
  BoundedNames& names_;
  SearchBudget budget_;
  absl::flat_hash_map<ino_t, Socket> sockets_;
  absl::flat_hash_map<std::pair<pid_t, std::string>, Peer> peers_;
};

}  // namespace gyre::collector
