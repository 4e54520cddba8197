#pragma once

#include <deque>
#include <map>
#include <memory>

#include "platform/process/proc.h"
#include "platform/unique_fd.h"
#include "profiler/buffer/invitation.h"

namespace gyre::collector {

using SharedFile = std::shared_ptr<UniqueFd>;

// Receives the files that processes send as they load libraries (see agent/connection/library_files.h).
//
// It keeps a file open for a short while only. A process that has the file mapped by then holds it in its
// ModuleFiles, and the file can be found here for as long as any process does. That is how a forked child
// finds the libraries that its parent loaded.
class LibraryInbox {
 public:
  void listen(const buffer::Invitation& invitation);

  // Takes in what has been sent, and lets old files go.
  void poll();
  // The processes that have sent a file since the last call.
  std::vector<pid_t> take_senders() { return std::exchange(senders_, {}); }

  // Null if there is none.
  SharedFile find(uint64_t fingerprint) const;
  SharedFile find(const proc::Mapping& mapping) const;

  // Keeps `file` open for that same short while.
  void keep(SharedFile file);

 private:
  bool receive(const UniqueFd& client);

  std::array<uint64_t, 2> secret_ = {};
  UniqueFd socket_;
  std::deque<UniqueFd> clients_;  // these have connected, and not yet sent
  std::map<uint64_t, std::weak_ptr<UniqueFd>> by_fingerprint_;
  std::map<std::pair<ino_t, dev_t>, std::weak_ptr<UniqueFd>> by_inode_;
  std::deque<std::pair<int64_t, SharedFile>> kept_;  // with the time, oldest first
  std::vector<pid_t> senders_;
};

// The path of an open file as /proc/PID/maps would give it, without " (deleted)".
std::string path_of(const UniqueFd& file);

}  // namespace gyre::collector
