#pragma once

#include <string>

#include "platform/unique_fd.h"

namespace gyre::collector {

// The standard error that the program began with, for the rare line that the collector has to say.
// Holding a pipe or a socket open would keep its reader from seeing its end. So a pipe or a terminal is
// opened anew for each line, and a socket, which cannot be, is out of reach unless it leads to systemd's
// journal.
class ProgramStderr {
 public:
  // Call while it is still this process's own. While `is_held_elsewhere`, holding it open does no harm.
  explicit ProgramStderr(bool is_held_elsewhere);

  // Call when the other holder is about to end.
  void let_go();
  // Never waits. False if it cannot be reached.
  bool write(const std::string& text) const;

 private:
  UniqueFd path_;  // to open it by
  UniqueFd held_;
  bool may_keep_ = false;
};

}  // namespace gyre::collector
