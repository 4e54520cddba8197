#include "profiler/top/feed.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "profiler/control/client.h"
#include "profiler/formats/read_profiles.h"

namespace gyre::top {
namespace {

// A command that ignores SIGTERM is left running after this.
constexpr int64_t kTimeToEnd = 5 * clock::kSecond;

UniqueFd file_in_memory() {
  UniqueFd file(memfd_create("top", MFD_CLOEXEC));
  if (!file) fail_errno("cannot make a file in memory");
  return file;
}

// On disk, since a command may print without end.
UniqueFd nameless_file() {
  const std::string directory = std::filesystem::temp_directory_path();
  std::string path = directory + "/gyre-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC | O_APPEND));
  if (!file) fail_errno("cannot make a file in {}", directory);
  unlink(path.c_str());
  return file;
}

bool is_empty(const UniqueFd& file) {
  struct stat status {};
  return fstat(file.get(), &status) != 0 || status.st_size == 0;
}

void copy_contents(const UniqueFd& from, const std::function<void(std::string_view)>& write) {
  char bytes[1 << 16];
  for (ssize_t offset = 0, count = 0; (count = pread(from.get(), bytes, sizeof bytes, offset)) > 0;
       offset += count)
    write({bytes, static_cast<size_t>(count)});
}

}  // namespace

std::vector<pid_t> Feed::join(const std::vector<pid_t>& pids) {
  std::map<buffer::ChannelName, Contacts> by_collector;
  std::vector<pid_t> unrecorded;
  for (const pid_t pid : pids) {
    const auto collector = control::live_collector_of(pid);
    (collector ? by_collector[*collector] : unrecorded).push_back(pid);
  }
  for (auto& [collector, contacts] : by_collector) joined_.push_back(std::move(contacts));
  return unrecorded;
}

void Feed::start(const std::function<int()>& record, const std::vector<pid_t>& pids, bool keeps_messages) {
  last_profile_ = file_in_memory();
  if (keeps_messages) messages_ = nameless_file();
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for
  recorder_ = fork();
  if (recorder_ < 0) fail_errno("cannot start a recording");
  own_ = pids.empty() ? Contacts{recorder_} : pids;
  if (recorder_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGTERM);
  setsid();  // the terminal and its keys are for the table alone
  dup2(UniqueFd(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  dup2(last_profile_.get(), STDOUT_FILENO);
  if (messages_) dup2(messages_.get(), STDERR_FILENO);
  try {
    _exit(record());
  } catch (const std::exception& error) {
    fmt::print(stderr, "gyre: {}\n", error.what());
    _exit(2);
  }
}

UniqueFd Feed::ask(const Contacts& contacts) const {
  const auto alive = std::ranges::find_if_not(contacts, proc::is_ending);
  if (alive == contacts.end()) return {};
  UniqueFd file = file_in_memory();
  control::ask_collector(*alive, fmt::format("recent {}ns", window_), file.get());
  return file;
}

model::Profile Feed::fetch() {
  has_ended();
  std::vector<UniqueFd> files;
  files.reserve(joined_.size() + 1);
  for (const Contacts& contacts : joined_) files.push_back(ask(contacts));
  if (recorder_ != 0) files.push_back(recorder_status_ ? UniqueFd(dup(last_profile_.get())) : ask(own_));
  std::erase_if(files, is_empty);
  if (files.empty()) fail("nothing is being recorded");
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const UniqueFd& file : files) paths.push_back(fmt::format("/proc/self/fd/{}", file.get()));
  model::Profile profile = read_profiles(paths, false);
  fetched_ = std::move(files);
  return profile;
}

bool Feed::has_ended() {
  if (int status = 0;
      recorder_ != 0 && !recorder_status_ && waitpid(recorder_, &status, WNOHANG) == recorder_)
    recorder_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  const auto are_gone = [](const Contacts& contacts) {
    return std::ranges::all_of(contacts, proc::is_ending);
  };
  return (recorder_ == 0 || recorder_status_) && std::ranges::all_of(joined_, are_gone);
}

std::string Feed::save() const {
  if (fetched_.empty()) fail("there is nothing to save yet");
  const time_t now = time(nullptr);
  tm local{};
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  std::vector<std::string> names;
  for (const UniqueFd& file : fetched_) {
    std::string name = fmt::format("gyre-top-{}.json.gz", stamp);
    for (int number = 2; std::filesystem::exists(name); ++number)
      name = fmt::format("gyre-top-{}-{}.json.gz", stamp, number);
    OutputFile output(name);
    copy_contents(file, [&](std::string_view bytes) { output.write(bytes); });
    output.commit();
    names.push_back(std::move(name));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

int Feed::stop() {
  has_ended();
  const int status = recorder_status_.value_or(0);
  if (recorder_ > 0 && !recorder_status_) kill(recorder_, SIGTERM);
  for (const int64_t deadline = clock::now() + kTimeToEnd;
       recorder_ > 0 && !recorder_status_ && clock::now() < deadline; has_ended())
    usleep(5000);
  recorder_ = 0;
  if (const UniqueFd messages = std::move(messages_))
    copy_contents(messages,
                  [](std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stderr); });
  return status;
}

}  // namespace gyre::top
