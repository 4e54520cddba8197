#include "profiler/symbols/base/regular_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>

namespace gyre::symbols {

UniqueFd open_regular_file(const std::string& path, int flags) {
  const UniqueFd handle(open(path.c_str(), O_PATH | O_CLOEXEC | flags));
  struct stat status {};
  if (!handle || fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(path_of_descriptor(handle.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

bool read_at(int file, uint64_t offset, std::span<char> buffer) {
  while (!buffer.empty()) {
    const ssize_t count = pread(file, buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    buffer = buffer.subspan(count);
    offset += count;
  }
  return true;
}

std::string read_link(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlink(path.c_str(), target, sizeof(target));
  return length < 0 ? std::string() : std::string(target, length);
}

std::string path_of_descriptor(int file) { return "/proc/self/fd/" + std::to_string(file); }

}  // namespace gyre::symbols
