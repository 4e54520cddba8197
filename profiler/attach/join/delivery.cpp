#include "profiler/attach/join/delivery.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/error.h"
#include "platform/unique_fd.h"

namespace gyre::attach {

std::vector<Delivery::Way> Delivery::ways(const Target& target, const std::string& path) {
  const std::string root = fmt::format("/proc/{}/root", target.reader());
  // A write past the target's limit on file sizes would kill it.
  const uint64_t largest = proc::soft_limit(target.pid(), "Max file size").value_or(UINT64_MAX);
  struct stat ours {};
  struct stat theirs {};
  if (stat(path.c_str(), &ours) != 0) fail_errno("cannot read {}", path);
  std::vector<Way> ways;
  if (stat((root + path).c_str(), &theirs) == 0 && theirs.st_ino == ours.st_ino &&
      theirs.st_dev == ours.st_dev)
    ways.push_back(Way::kOwnPath);
  if (access((root + "/proc/sys").c_str(), F_OK) == 0 && std::cmp_less_equal(ours.st_size, largest))
    ways.push_back(Way::kMemory);
  ways.push_back(Way::kHandOver);
  return ways;
}

Delivery::Delivery(const Target& target, Way way, std::string path)
    : target_(target), way_(way), path_(std::move(path)), name_(path_.substr(path_.rfind('/') + 1)) {
  if (way == Way::kOwnPath) return;
  auto bytes = proc::read_file(path_);
  if (!bytes) fail_errno("cannot read {}", path_);
  bytes_ = std::move(*bytes);
  // The target is given a path that cannot exist, so that its open fails and `hand_over` can step in.
  if (way == Way::kHandOver) path_ = "/proc/thread-self/fd/gyre/" + name_;
}

Script::Place Delivery::begin(Script& script) {
  if (way_ == Way::kOwnPath) return script.add_text(path_);
  // Go through syscall(), since libc's write() and close() would act on a pending thread cancellation.
  const uint64_t system_call = target_.libc_function("syscall");
  descriptor_ = script.call(system_call, {SYS_memfd_create, script.add_text(name_), MFD_CLOEXEC});
  if (way_ == Way::kHandOver) return script.add_text(path_);
  script.call(system_call, {SYS_write, descriptor_, script.add_text(bytes_), bytes_.size()});
  // The loader remembers a library's path for ever, and would return libgyre.so for a later dlopen of the
  // same path. The "./" parts make it a path that the program would never use.
  constexpr size_t kRoom = 64;
  const Script::Place path = script.reserve(kRoom);
  script.call(target_.libc_function("snprintf"),
              {path, kRoom, script.add_text("/proc/thread-self/fd/./././%d"), descriptor_});
  return path;
}

void Delivery::end(Script& script) const {
  if (way_ != Way::kOwnPath) script.call(target_.libc_function("syscall"), {SYS_close, descriptor_});
}

bool Delivery::hand_over(pid_t tid, uint64_t script, TracedRegisters& call) const {
  if (call.system_call() != SYS_openat) return false;
  const auto opened = read_array<char>(tid, call.system_call_arguments()[1], path_.size());
  if (std::string_view(opened.data(), opened.size()) != path_) return false;
  const int descriptor = read_value<int>(tid, script + descriptor_.offset);
  const UniqueFd file(open(fmt::format("/proc/{}/fd/{}", tid, descriptor).c_str(), O_WRONLY | O_CLOEXEC));
  // The code that called openat will close the descriptor. Overwrite the script's copy, so it is closed only
  // once.
  if (write(file.get(), bytes_.data(), bytes_.size()) != std::ssize(bytes_) ||
      !write_array(tid, script + descriptor_.offset, &Script::kSkipped)) {
    return false;
  }
  call.set_system_call_result(descriptor);
  return true;
}

}  // namespace gyre::attach
