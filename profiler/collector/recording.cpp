#include "profiler/collector/recording.h"

#include <fmt/core.h>

#include "platform/signal_safe/clock.h"
#include "profiler/listen/listener.h"

namespace gyre::collector {
namespace {

using buffer::RecordingState;

// A disk that cannot keep up makes files longer, and not the queue.
constexpr int kMostWritesUnderWay = 3;

std::string command_line(pid_t pid) {
  std::string line = proc::read(pid, "cmdline").value_or("").substr(0, 256);
  std::ranges::replace(line, '\0', ' ');
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

}  // namespace

Recording::Recording(const Settings& settings, Recorder& recorder, EventLoop& loop, pid_t first_pid,
                     std::function<void(const std::string&)> say)
    : settings_(settings),
      recorder_(recorder),
      loop_(loop),
      first_pid_(first_pid),
      say_(std::move(say)),
      names_(settings.output, first_pid) {
  names_.check();
  schedule_start();
}

void Recording::schedule_start() {
  if (settings_.start.kind == Trigger::kAfter && !has_started_)
    start_at_ = clock::now() + settings_.start.delay;
}

void Recording::start(int64_t time) {
  if (is_recording()) return;
  recorder_.set_state(RecordingState::kRecording, time);
  has_started_ = true;
  window_ = {time, 0};
  recorder_.begin_window(time);
  start_at_ = INT64_MAX;
  if (settings_.stop.kind == Trigger::kAfter) stop_at_ = time + settings_.stop.delay;
  if (settings_.rotation != 0) rotate_at_ = time + settings_.rotation;
}

void Recording::stop(int64_t time, Done done) {
  if (!is_recording()) return;
  recorder_.seal();
  write_window(std::max(time, window_.from), std::move(done));
  recorder_.set_state(RecordingState::kStopped, time);
  window_path_.clear();
  stop_at_ = rotate_at_ = INT64_MAX;
}

void Recording::reset(int64_t time) {
  if (!is_recording()) return;
  window_ = {time, 0};
  recorder_.begin_window(time);
  recorder_.history().drop_before(time);
}

void Recording::write_so_far(Done done) {
  if (is_recording()) write_window(recorder_.seal(), std::move(done));
}

void Recording::rotate() {
  const int64_t now = recorder_.seal();
  write_window(now, {});
  window_ = {now, 0, recorder_.history().current().serial};
  recorder_.begin_window(now);
  window_path_.clear();
  rotate_at_ += ((now - rotate_at_) / settings_.rotation + 1) * settings_.rotation;
  drop_unneeded(now);
}

RecordingFacts Recording::facts() const {
  RecordingFacts facts = recorder_.facts();
  facts.command = command_;
  return facts;
}

Snapshot Recording::snapshot_of(int64_t from, int64_t to) {
  const int64_t now = recorder_.seal();
  return recorder_.snapshot({std::max(from, recorder_.history().oldest_time()), std::min(to, now)});
}

void Recording::write_window(int64_t to, Done done) {
  if (window_path_.empty()) window_path_ = names_.next();
  window_.to = to;
  auto report = std::make_shared<std::string>();
  in_background(
      [report, path = window_path_, snapshot = recorder_.snapshot(window_), facts = facts()] {
        *report = describe(write_profile(snapshot, facts, path), path, facts.clock, facts.notes);
        return Outcome{"", path};
      },
      [this, report, done = std::move(done)](const Outcome& outcome) {
        // The same disk fills file after file.
        if (!outcome.error.empty() && last_error_.empty()) say_(outcome.error);
        last_error_ = outcome.error;
        last_path_ = outcome.path;
        last_report_ = outcome.error.empty() ? *report : fmt::format("gyre: {}\n", outcome.error);
        if (done) done(outcome);
      });
}

// If there is none, `done` has been told why.
std::optional<Snapshot> Recording::snapshot_to_dump(const Done& done) {
  if (!is_recording() || writes_under_way_ > 4 * kMostWritesUnderWay) {
    done({is_recording() ? "the collector is busy with earlier files"
                         : "nothing is being recorded; start it with `gyre start`"});
    return std::nullopt;
  }
  Window window = window_;
  window.to = recorder_.seal();
  return recorder_.snapshot(window);
}

void Recording::dump(Done done) {
  auto snapshot = snapshot_to_dump(done);
  if (!snapshot) return;
  in_background(
      [snapshot = std::move(*snapshot), facts = facts()] {
        return Outcome{"", "", write_profile_to_memory(snapshot, facts)};
      },
      std::move(done));
}

void Recording::dump_for_process(pid_t pid, const ProcessFile& file, Done done) {
  auto snapshot = snapshot_to_dump(done);
  if (!snapshot) return;
  // One that has given up the collector's rights gets to see only itself.
  if (file.is_of_another_user())
    std::erase_if(snapshot->processes,
                  [&](const Snapshot::Process& process) { return process.info.pid != pid; });
  in_background(
      [file, snapshot = std::move(*snapshot), facts = facts()] {
        const UniqueFd memory = write_profile_to_memory(snapshot, facts);
        file.write_as_process([&](const std::string& path) { save_profile(memory, path); });
        return Outcome{};
      },
      std::move(done));
}

void Recording::in_background(std::function<Outcome()> work, Done done) {
  ++writes_under_way_;
  writer_.submit([this, work = std::move(work), done = std::move(done)] {
    auto outcome = std::make_shared<Outcome>();
    try {
      *outcome = work();
    } catch (const std::exception& error) {
      outcome->error = error.what();
    }
    loop_.post([this, outcome, done] {
      --writes_under_way_;
      done(*outcome);
    });
  });
}

void Recording::when_written(Task task) {
  if (!is_writing()) return task();
  in_background([] { return Outcome{}; }, [task = std::move(task)](const Outcome&) { task(); });
}

void Recording::drop_unneeded(int64_t now) {
  // A process that starts a recording writes to its ring before its request is seen.
  int64_t needed = is_recording() ? window_.from : now - clock::kSecond;
  if (!settings_.listen_address.empty())
    needed = std::min(needed, now - (listen::Listener::kMaxSeconds + 10) * clock::kSecond);
  recorder_.history().drop_before(needed);
}

int64_t Recording::keep_schedule(int64_t now) {
  if (command_.empty() && recorder_.processes().contains(first_pid_)) command_ = command_line(first_pid_);
  if (now >= start_at_) start(start_at_);
  if (now >= stop_at_) stop(stop_at_);
  if (now >= rotate_at_ && writes_under_way_ < kMostWritesUnderWay) rotate();
  if (now >= tidy_at_) {
    tidy_at_ = now + clock::kSecond;
    if (!is_recording()) recorder_.history().seal(now);
    drop_unneeded(now);
  }
  return std::min({start_at_, stop_at_, rotate_at_ > now ? rotate_at_ : INT64_MAX});
}

}  // namespace gyre::collector
