#include "profiler/attach/delivery.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "platform/error.h"

namespace gyre::attach {
namespace {

std::string root_of(const Target& target) { return fmt::format("/proc/{}/root", target.reader()); }

// Past its limit on file sizes, a write would kill it.
bool may_write(const Target& target, uint64_t size) {
  return proc::soft_limit(target.pid(), "Max file size").value_or(size) >= size;
}

}  // namespace

std::vector<Delivery::Way> Delivery::ways(const Target& target, const std::vector<std::string>& paths) {
  const std::string root = root_of(target);
  bool sees_all = true;
  bool may_copy = access((root + "/proc/sys").c_str(), F_OK) == 0;
  for (const std::string& path : paths) {
    struct stat ours {};
    struct stat theirs {};
    if (stat(path.c_str(), &ours) != 0) fail_errno("cannot read {}", path);
    sees_all &= stat((root + path).c_str(), &theirs) == 0 && theirs.st_ino == ours.st_ino &&
                theirs.st_dev == ours.st_dev;
    may_copy &= may_write(target, ours.st_size);
  }
  std::vector<Way> ways;
  if (sees_all) ways.push_back(Way::kOwnPath);
  if (may_copy) ways.push_back(Way::kMemory);
  ways.push_back(Way::kTemporaryFile);
  return ways;
}

Delivery::Delivery(const Target& target, Way way, std::string path)
    : target_(target), way_(way), path_(std::move(path)), name_(path_.substr(path_.rfind('/') + 1)) {
  if (way == Way::kOwnPath) return;
  auto bytes = proc::read_file(path_);
  if (!bytes) fail_errno("cannot read {}", path_);
  bytes_ = std::move(*bytes);
  if (way == Way::kTemporaryFile) make_temporary_file();
}

Delivery::~Delivery() {
  if (temporary_directory_) unlinkat(temporary_directory_.get(), name_.c_str(), 0);
}

// The directories are the process's to arrange, so no link is followed out of them.
void Delivery::make_temporary_file() {
  const UniqueFd root(open(root_of(target_).c_str(), O_PATH | O_CLOEXEC));
  name_ = fmt::format(".gyre-{}-{}", getpid(), name_);
  for (const char* place : {"tmp", "run", "."}) {
    UniqueFd directory(openat(root.get(), place, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct statvfs system {};
    if (fstatvfs(directory.get(), &system) != 0 || (system.f_flag & ST_NOEXEC) != 0) continue;
    const UniqueFd file(
        openat(directory.get(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
    if (!file) continue;
    if (write(file.get(), bytes_.data(), bytes_.size()) == std::ssize(bytes_) &&
        fchmod(file.get(), 0555) == 0) {
      temporary_directory_ = std::move(directory);
      path_ = fmt::format("/{}/{}", place, name_);
      return;
    }
    unlinkat(directory.get(), name_.c_str(), 0);
  }
  fail(
      "process {} cannot open {}, and no copy can be put in its /tmp, /run or /: mount /proc in its root "
      "directory",
      target_.pid(), path_);
}

Script::Place Delivery::begin(Script& script) {
  if (way_ != Way::kMemory) return script.add_text(path_);
  // write() and close() would act on a pending cancellation.
  const uint64_t system_call = target_.libc_function("syscall");
  descriptor_ = script.call(system_call, {SYS_memfd_create, script.add_text(name_), MFD_CLOEXEC});
  script.call(system_call, {SYS_write, descriptor_, script.add_text(bytes_), bytes_.size()});
  // The loader remembers the name for good, so it must be one that the program would not use for another
  // file.
  constexpr size_t kRoom = 64;
  const Script::Place path = script.reserve(kRoom);
  script.call(target_.libc_function("snprintf"),
              {path, kRoom, script.add_text("/proc/thread-self/fd/./././%d"), descriptor_});
  return path;
}

void Delivery::end(Script& script) const {
  if (way_ == Way::kMemory) script.call(target_.libc_function("syscall"), {SYS_close, descriptor_});
}

}  // namespace gyre::attach
