#include "profiler/symbols/jit/jit_symbols.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "platform/process/proc.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/jit/perf_map.h"

namespace gyre::symbols {
namespace {

// Reading a process's mappings holds up its own calls of mmap, so it is done ever more rarely.
constexpr int64_t kFirstSearchPause = 20'000'000;
constexpr int64_t kLongestSearchPause = 1'000'000'000;

}  // namespace

JitSymbols::JitSymbols(int pid, int own_pid, int64_t start_time, int64_t clock_shift)
    : pid_(pid),
      map_path_(fmt::format("/tmp/perf-{}.map", own_pid)),
      dump_name_(fmt::format("/jit-{}.dump", own_pid)),
      map_file_(start_time),
      dump_file_(start_time),
      search_pause_(kFirstSearchPause) {
  dump_reader_.clock_shift = clock_shift;
  follow_process();
}

// A process may change its user, its directory and its root.
void JitSymbols::follow_process() {
  const std::string process = fmt::format("/proc/{}", pid_);
  if (std::string directory = read_link(process + "/cwd"); !directory.empty())
    directory_ = std::move(directory);
  const auto users = proc::numbers(proc::field(proc::read(pid_, "status").value_or(""), "Uid").value_or(""));
  if (users.size() > 1) owners_[1] = users[1];  // the effective one
  struct stat theirs {};
  struct stat ours {};
  if (stat((process + "/root/tmp").c_str(), &theirs) != 0) return;
  const bool shared =
      stat("/tmp", &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
  root_.reset(shared ? -1 : ::open((process + "/root").c_str(), O_PATH | O_CLOEXEC));
}

void JitSymbols::open(GrowingFile& file, const std::string& own_path) const {
  file.open(root_ ? path_of_descriptor(root_.get()) + own_path : own_path, owners_);
}

void JitSymbols::look_for_files(int64_t now) {
  if (now >= next_search_) {
    next_search_ = now + search_pause_;
    search_pause_ = std::min(2 * search_pause_, kLongestSearchPause);
    follow_process();
    // A runtime maps its jitdump file for the very purpose of being found.
    const auto mappings = dump_file_.is_open() ? std::vector<proc::Mapping>() : proc::mappings(pid_);
    const auto mapped =
        std::ranges::find_if(mappings, [&](const auto& each) { return each.path.ends_with(dump_name_); });
    if (mapped != mappings.end()) open(dump_file_, mapped->path);
  }
  open(map_file_, map_path_);
  if (!dump_file_.is_open()) open(dump_file_, directory_ + dump_name_);
  if (!dump_file_.is_open()) open(dump_file_, "/tmp" + dump_name_);
}

void JitSymbols::poll(int64_t now) {
  look_for_files(now);
  map_file_.read([&](std::string_view lines, uint64_t /*offset*/) {
    // A line has no time of its own, but it is no younger than its file's last change.
    const int64_t time = std::min(now, std::max(map_file_.written_by(), last_poll_ + 1));
    return read_perf_map(lines, time, mapped_);
  });
  dump_file_.read([&](std::string_view bytes, uint64_t offset) {
    return dump_reader_.read(bytes, offset, now, dumped_);
  });
  last_poll_ = now;
}

bool JitSymbols::has_file(int64_t now) {
  if (last_poll_ == INT64_MIN) poll(now);
  return map_file_.is_open() || dump_file_.is_open();
}

void JitSymbols::add(uint64_t start, uint64_t size, JitFunction function, int64_t time) {
  registered_.put({start, start + size}, std::make_shared<JitFunction>(std::move(function)), time);
}

void JitSymbols::retire(uint64_t start, int64_t time) { registered_.remove(start, time); }

std::shared_ptr<const JitFunction> JitSymbols::find(uint64_t address, int64_t time) const {
  for (const CodeTimeline* code : {&registered_, &dumped_, &mapped_}) {
    if (auto function = code->find(address, time)) return function;
  }
  // Code runs before the news of it has been read.
  auto function = dumped_.find_later(address, time);
  return function ? function : mapped_.find_later(address, time);
}

void JitSymbols::forget_before(int64_t time) {
  for (CodeTimeline* code : {&registered_, &dumped_, &mapped_}) code->forget_before(time);
}

}  // namespace gyre::symbols
