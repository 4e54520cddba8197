#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "platform/io/output_file.h"

namespace gyre::collector {

// A file that a profiled process has asked for by name. The name is read as the process would read it,
// inside its own root, and the file is written with its rights and not the collector's.
class ProcessFile {
 public:
  // Throws if the process's directories cannot be found.
  ProcessFile(pid_t pid, const std::string& path);

  bool is_of_another_user() const;

  // Creates and commits the file as the process's user; only the calling thread changes user. `write` runs in
  // between with the collector's own rights, which it needs to read symbols.
  void write(const std::function<void(const std::string& name, OutputFile&)>& write) const;

 private:
  uid_t uid_;
  gid_t gid_;
  std::shared_ptr<UniqueFd> root_;  // null if it is the collector's own
  std::string path_;                // from that root
};

}  // namespace gyre::collector
