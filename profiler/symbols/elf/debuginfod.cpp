#include "profiler/symbols/elf/debuginfod.h"

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <mutex>

namespace gyre::symbols {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kMaxSilence = std::chrono::seconds(5);
constexpr auto kMaxTotalTime = std::chrono::seconds(60);

// libdebuginfod brings curl and a TLS library, so it is loaded only for those who ask for it.
struct Library {
  struct Client;

  void* handle = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  Client* (*begin)() = nullptr;
  void (*end)(Client*) = nullptr;
  void (*set_progress)(Client*, int (*)(Client*, long, long)) = nullptr;
  int (*find)(Client*, const char* build_id, int length, char** path) = nullptr;
  bool loaded = handle != nullptr && bind(begin, "debuginfod_begin") && bind(end, "debuginfod_end") &&
                bind(set_progress, "debuginfod_set_progressfn") && bind(find, "debuginfod_find_debuginfo");

  template <class Function>
  bool bind(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    return function != nullptr;
  }
};

struct Patience {
  Clock::duration left = kMaxTotalTime;
  Clock::time_point started;
  Clock::time_point last_progress;
  long received = 0;
};

std::mutex mutex;
Patience patience;

// While the size is unknown, `done` counts turns of the library's loop and not bytes.
int should_give_up(Library::Client* /*client*/, long done, long total) {
  const auto now = Clock::now();
  if (total > 0 && done != patience.received) {
    patience.received = done;
    patience.last_progress = now;
  }
  if (now - patience.last_progress > kMaxSilence) patience.left = {};
  return now - patience.started > patience.left ? 1 : 0;
}

}  // namespace

UniqueFd fetch_debug_file(const std::string& build_id) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0' || build_id.empty()) return {};
  const std::lock_guard lock(mutex);
  static const Library library;
  Library::Client* client = library.loaded ? library.begin() : nullptr;
  if (client == nullptr) return {};
  patience.started = patience.last_progress = Clock::now();
  patience.received = 0;
  library.set_progress(client, should_give_up);
  const int file = library.find(client, build_id.c_str(), 0, nullptr);  // length 0: the id is in hex
  library.end(client);
  patience.left -= Clock::now() - patience.started;
  return UniqueFd(file < 0 ? -1 : file);
}

}  // namespace gyre::symbols
