#include "profiler/symbols/jit/jit_symbols.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "platform/process/proc.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/jit/growing_file.h"
#include "profiler/symbols/jit/jitdump.h"
#include "profiler/symbols/jit/perf_map.h"

namespace gyre::symbols {
namespace {

// Reading a process's mappings holds up its own calls of mmap, so it is done ever more rarely.
constexpr int64_t kFirstSearchPause = 20'000'000;
constexpr int64_t kLongestSearchPause = 1'000'000'000;

// Where a process keeps its files, in a form that outlasts it.
class ProcessFiles {
 public:
  explicit ProcessFiles(int pid) : pid_(pid), proc_(fmt::format("/proc/{}", pid)) { refresh(); }

  // A process may change its user, its directory and its root.
  void refresh() {
    struct stat theirs {};
    struct stat ours {};
    if (std::string directory = read_link(proc_ + "/cwd"); !directory.empty())
      directory_ = std::move(directory);
    read_user();
    if (stat((proc_ + "/root/tmp").c_str(), &theirs) != 0) return;
    const bool shared =
        stat("/tmp", &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    root_.reset(shared ? -1 : open((proc_ + "/root").c_str(), O_PATH | O_CLOEXEC));
  }

  std::string path(const std::string& own_path) const {
    return root_ ? path_of_descriptor(root_.get()) + own_path : own_path;
  }
  const std::string& directory() const { return directory_; }
  std::span<const uid_t> owners() const { return owners_; }

  // A runtime maps its jitdump file for the very purpose of being found.
  std::string find_mapped(const std::string& name) const {
    for (const proc::Mapping& mapping : proc::mappings(pid_)) {
      if (mapping.path.ends_with(name)) return mapping.path;
    }
    return "";
  }

 private:
  void read_user() {
    const std::string status = proc::read(pid_, "status").value_or("");
    const auto users = proc::numbers(proc::field(status, "Uid").value_or(""));
    if (users.size() > 1) owners_[1] = users[1];  // the effective one
  }

  int pid_;
  std::string proc_;
  UniqueFd root_;  // only if its /tmp is not ours
  std::string directory_;
  std::array<uid_t, 2> owners_ = {0, geteuid()};
};

}  // namespace

struct JitSymbols::State {
  State(int pid, int own_pid, int64_t start_time)
      : files(pid),
        map_path(fmt::format("/tmp/perf-{}.map", own_pid)),
        dump_name(fmt::format("/jit-{}.dump", own_pid)),
        map_file(start_time),
        dump_file(start_time) {}

  void look_for_files(int64_t now) {
    if (now >= next_search) {
      next_search = now + search_pause;
      search_pause = std::min(2 * search_pause, kLongestSearchPause);
      files.refresh();
      const std::string mapped = dump_file.is_open() ? "" : files.find_mapped(dump_name);
      if (!mapped.empty()) dump_file.open(files.path(mapped), files.owners());
    }
    map_file.open(files.path(map_path), files.owners());
    if (!dump_file.is_open()) dump_file.open(files.path(files.directory() + dump_name), files.owners());
    if (!dump_file.is_open()) dump_file.open(files.path("/tmp" + dump_name), files.owners());
  }

  ProcessFiles files;
  std::string map_path;
  std::string dump_name;
  GrowingFile map_file;
  GrowingFile dump_file;
  JitdumpReader dump_reader;
  int64_t next_search = INT64_MIN;
  int64_t search_pause = kFirstSearchPause;
  int64_t last_poll = INT64_MIN;
  CodeTimeline registered;
  CodeTimeline dumped;
  CodeTimeline mapped;
};

JitSymbols::JitSymbols(int pid, int own_pid, int64_t start_time, int64_t clock_shift)
    : state_(std::make_unique<State>(pid, own_pid, start_time)) {
  state_->dump_reader.clock_shift = clock_shift;
}

JitSymbols::~JitSymbols() = default;

void JitSymbols::poll(int64_t now) {
  State& state = *state_;
  state.look_for_files(now);
  state.map_file.read([&](std::string_view lines, uint64_t /*offset*/) {
    // A line has no time of its own, but it is no younger than its file's last change.
    const int64_t time = std::min(now, std::max(state.map_file.written_by(), state.last_poll + 1));
    return read_perf_map(lines, time, state.mapped);
  });
  state.dump_file.read([&](std::string_view bytes, uint64_t offset) {
    return state.dump_reader.read(bytes, offset, now, state.dumped);
  });
  state.last_poll = now;
}

void JitSymbols::add(uint64_t start, uint64_t size, JitFunction function, int64_t time) {
  state_->registered.put({start, start + size}, std::make_shared<JitFunction>(std::move(function)), time);
}

void JitSymbols::retire(uint64_t start, int64_t time) { state_->registered.remove(start, time); }

std::shared_ptr<const JitFunction> JitSymbols::find(uint64_t address, int64_t time) const {
  for (const CodeTimeline* code : {&state_->registered, &state_->dumped, &state_->mapped}) {
    if (auto function = code->find(address, time)) return function;
  }
  // Code runs before the news of it has been read.
  auto function = state_->dumped.find_later(address, time);
  return function ? function : state_->mapped.find_later(address, time);
}

void JitSymbols::forget_before(int64_t time) {
  for (CodeTimeline* code : {&state_->registered, &state_->dumped, &state_->mapped})
    code->forget_before(time);
}

}  // namespace gyre::symbols
