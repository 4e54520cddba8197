#include "profiler/collector/program_stderr.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include "profiler/symbols/base/regular_file.h"

namespace gyre::collector {

ProgramStderr::ProgramStderr(bool is_held_elsewhere) : path_(open("/proc/self/fd/2", O_PATH | O_CLOEXEC)) {
  struct stat status {};
  fstat(STDERR_FILENO, &status);
  const char* journal = std::getenv("JOURNAL_STREAM");
  may_keep_ = S_ISREG(status.st_mode) ||
              (journal != nullptr && journal == fmt::format("{}:{}", status.st_dev, status.st_ino));
  if (may_keep_ || is_held_elsewhere) held_.reset(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
}

void ProgramStderr::let_go() {
  if (!may_keep_) held_.reset();
}

bool ProgramStderr::write(const std::string& text) const {
  const UniqueFd reopened(held_ ? -1
                                : open(symbols::path_of_descriptor(path_.get()).c_str(),
                                       O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  pollfd file{(held_ ? held_ : reopened).get(), POLLOUT, 0};
  return poll(&file, 1, 0) == 1 && ::write(file.fd, text.data(), text.size()) > 0;
}

}  // namespace gyre::collector
