#include "profiler/collector/program_stderr.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "profiler/collector/output.h"

namespace gyre::collector {

ProgramStderr::ProgramStderr() {
  struct stat status {};
  is_open_ = fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  file_.reset(is_open_ ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                       : open("/proc/self/fd/2", O_PATH | O_CLOEXEC));
}

bool ProgramStderr::write(const std::string& text) const {
  const UniqueFd reopened(
      is_open_ ? -1 : open(path_of_descriptor(file_).c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return ::write((is_open_ ? file_ : reopened).get(), text.data(), text.size()) > 0;
}

}  // namespace gyre::collector
