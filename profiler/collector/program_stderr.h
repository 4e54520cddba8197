#pragma once

#include <string>

#include "platform/unique_fd.h"

namespace gyre::collector {

// The standard error that the program began with, for the rare line that the collector has to say.
// A pipe or a terminal is not held open, since its reader would then never see its end.
class ProgramStderr {
 public:
  // Call while it is still this process's own.
  ProgramStderr();

  // False if it cannot be reached, as a socket cannot.
  bool write(const std::string& text) const;

 private:
  UniqueFd file_;
  bool is_open_ = false;  // and not just a path to reopen
};

}  // namespace gyre::collector
