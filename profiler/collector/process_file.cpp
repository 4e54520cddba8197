#include "profiler/collector/process_file.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "platform/error.h"
#include "platform/process/proc.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::collector {
namespace {

namespace fs = std::filesystem;

uint32_t file_system_id(pid_t pid, std::string_view key) {
  const auto ids = proc::numbers(proc::field(proc::read(pid, "status").value_or(""), key).value_or(""));
  if (ids.empty()) fail("process {} has ended", pid);
  return ids.back();
}

// The bare system calls change one thread. libc's setgroups would change them all.
class ScopedIdentity {
 public:
  ScopedIdentity(uid_t uid, gid_t gid) : groups_(getgroups(0, nullptr)), changes_(uid != geteuid()) {
    if (!changes_) return;
    groups_.resize(getgroups(static_cast<int>(groups_.size()), groups_.data()));
    syscall(SYS_setgroups, 0, nullptr);
    setfsgid(gid);
    setfsuid(uid);
  }
  ~ScopedIdentity() {
    if (!changes_) return;
    setfsuid(geteuid());
    setfsgid(getegid());
    syscall(SYS_setgroups, groups_.size(), groups_.data());
  }

 private:
  std::vector<gid_t> groups_;
  bool changes_;
};

}  // namespace

ProcessFile::ProcessFile(pid_t pid, const std::string& path)
    : uid_(file_system_id(pid, "Uid")), gid_(file_system_id(pid, "Gid")) {
  const fs::path process = fmt::format("/proc/{}", pid);
  const fs::path root = fs::read_symlink(process / "root");
  path_ = fs::path("/") / fs::read_symlink(process / "cwd").lexically_relative(root) / path;
  if (root != "/" || fs::read_symlink(process / "ns/mnt") != fs::read_symlink("/proc/self/ns/mnt")) {
    root_ = std::make_shared<UniqueFd>(open((process / "root").c_str(), O_PATH | O_CLOEXEC));
  }
}

bool ProcessFile::is_of_another_user() const { return uid_ != geteuid() && uid_ != 0; }

void ProcessFile::write(const std::function<void(const std::string&, OutputFile&)>& write) const {
  std::optional<ScopedIdentity> identity(std::in_place, uid_, gid_);
  fs::path path = path_;
  UniqueFd directory;
  if (root_ != nullptr) {
    const open_how how{O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_IN_ROOT};
    directory.reset(
        static_cast<int>(syscall(SYS_openat2, root_->get(), path.parent_path().c_str(), &how, sizeof how)));
    if (!directory) fail_errno("cannot write {}", path_);
    path = symbols::path_of_descriptor(directory.get()) / path.filename();
    if (fs::is_symlink(path))
      fail("cannot write {}: it is a link, which could lead out of the process's root", path_);
  }
  OutputFile file(path);
  {
    // After a failure too, since the file's destructor removes a name that the process could redirect.
    const absl::Cleanup become_process = [&] { identity.emplace(uid_, gid_); };
    identity.reset();
    write(path_, file);
  }
  file.commit();
}

}  // namespace gyre::collector
