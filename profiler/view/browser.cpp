#include "profiler/view/browser.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "platform/text.h"

namespace gyre::view {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// In a session of its own, so that the Ctrl-C that ends gyre leaves the browser open.
bool start_detached(std::vector<std::string> words) {
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  const int error = posix_spawnp(nullptr, argv[0], &files, &attributes, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return error == 0;
}

}  // namespace

bool open_in_browser(const std::string& url) {
  // By convention a list of commands, in which "%s" stands for the URL.
  const std::vector<std::string> commands = absl::StrSplit(variable("BROWSER"), ':', absl::SkipWhitespace());
  for (const std::string& command : commands) {
    std::vector<std::string> words = absl::StrSplit(command, ' ', absl::SkipEmpty());
    if (command.find("%s") == std::string::npos) words.emplace_back("%s");
    for (std::string& word : words) absl::StrReplaceAll({{"%s", url}}, &word);
    if (start_detached(std::move(words))) return true;
  }
  const bool has_display = !variable("DISPLAY").empty() || !variable("WAYLAND_DISPLAY").empty();
  return has_display && start_detached({"xdg-open", url});
}

std::string file_url(const std::string& absolute_path) {
  std::string url = "file://";
  for (const unsigned char byte : absolute_path) {
    const bool is_plain = absl::ascii_isalnum(byte) || std::strchr("/-._~", byte) != nullptr;
    url += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return url;
}

bool is_over_ssh() { return !variable("SSH_CONNECTION").empty(); }

std::string tunnel_command(int port) {
  // The client's address and port, then ours.
  const std::vector<std::string> connection = absl::StrSplit(variable("SSH_CONNECTION"), ' ');
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  const bool over_ssh = connection.size() == 4;
  const std::string user = variable("SUDO_USER").empty() ? variable("USER") : variable("SUDO_USER");
  return printable(fmt::format("ssh -L {0}:127.0.0.1:{0} -N {1}{2}{3}", port,
                               over_ssh && connection[3] != "22" ? "-p " + connection[3] + " " : "",
                               user.empty() ? "" : user + "@", over_ssh ? connection[2] : name));
}

}  // namespace gyre::view
