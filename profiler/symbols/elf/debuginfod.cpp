// A static program cannot load libdebuginfod, which also brings curl and a TLS library. So this runs the
// client that comes with it, debuginfod-find.
#include "profiler/symbols/elf/debuginfod.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "platform/signal_safe/clock.h"

namespace gyre::symbols {
namespace {

constexpr int kMaxSilenceSeconds = 5;
constexpr int64_t kMaxTotalTime = 60 * clock::kSecond;

std::mutex download_mutex;
int64_t download_time_left = kMaxTotalTime;
std::atomic<bool> has_missed_client;

std::string value_of_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// As debuginfod-client-config(7) describes it.
std::string cache_directory() {
  if (std::string chosen = value_of_variable("DEBUGINFOD_CACHE_PATH"); !chosen.empty()) return chosen;
  const std::string home = value_of_variable("HOME");
  if (std::string old = home + "/.debuginfod_client_cache"; access(old.c_str(), F_OK) == 0) return old;
  const std::string caches = value_of_variable("XDG_CACHE_HOME");
  return (caches.empty() ? home + "/.cache" : caches) + "/debuginfod_client";
}

// The cache notes a miss with an empty file.
UniqueFd open_unless_empty(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  return file && fstat(file.get(), &status) == 0 && status.st_size > 0 ? std::move(file) : UniqueFd();
}

// Starts the client with its standard output on `output`. Returns its pid, or 0.
pid_t start_client(const std::string& build_id, int output) {
  // The first of two entries counts, so these override the user's.
  const std::string timeout = "DEBUGINFOD_TIMEOUT=" + std::to_string(kMaxSilenceSeconds);
  std::vector<const char*> environment = {timeout.c_str(), "DEBUGINFOD_RETRY_LIMIT=0"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  const char* arguments[] = {"debuginfod-find", "debuginfo", build_id.c_str(), nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  for (const int unused : {STDIN_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, unused, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  pid_t client = 0;
  const int error = posix_spawnp(&client, arguments[0], &files, nullptr, const_cast<char**>(arguments),
                                 const_cast<char**>(environment.data()));
  posix_spawn_file_actions_destroy(&files);
  if (error == ENOENT) has_missed_client = true;
  return error == 0 ? client : 0;
}

// Returns the path that the client prints, or nothing if it fails or is not done by `deadline`.
std::string download(const std::string& build_id, int64_t deadline) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return "";
  const UniqueFd output(ends[0]);
  const pid_t client = start_client(build_id, UniqueFd(ends[1]).get());
  if (client == 0) return "";
  std::string printed;
  for (char bytes[512];;) {
    pollfd wait{output.get(), POLLIN, 0};
    const timespec left = clock::to_timespec(std::max<int64_t>(deadline - clock::now(), 0));
    if (ppoll(&wait, 1, &left, nullptr) == 0) kill(client, SIGKILL);
    const ssize_t count = TEMP_FAILURE_RETRY(read(output.get(), bytes, sizeof bytes));
    if (count <= 0) break;
    printed.append(bytes, count);
  }
  TEMP_FAILURE_RETRY(waitpid(client, nullptr, 0));
  return printed.substr(0, printed.find('\n'));
}

}  // namespace

UniqueFd fetch_debug_file(const std::string& build_id) {
  if (value_of_variable("DEBUGINFOD_URLS").empty() || build_id.empty()) return {};
  const std::lock_guard lock(download_mutex);
  UniqueFd file = open_unless_empty(cache_directory() + "/" + build_id + "/debuginfo");
  if (file || download_time_left <= 0 || has_missed_client) return file;
  const int64_t start = clock::now();
  file = open_unless_empty(download(build_id, start + download_time_left));
  const int64_t taken = clock::now() - start;
  download_time_left = !file && taken >= kMaxSilenceSeconds * clock::kSecond ? 0 : download_time_left - taken;
  return file;
}

bool lacks_debuginfod_client() { return has_missed_client; }

}  // namespace gyre::symbols
