#include "profiler/collector/file_schedule.h"

#include <fmt/format.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/memory_reserve.h"
#include "platform/text.h"
#include "profiler/listen/listener.h"

namespace gyre::collector {
namespace {

using buffer::RecordingState;

// A disk that cannot keep up makes files longer, and not the queue.
constexpr int kMostWritesUnderWay = 3;

std::string command_line(pid_t pid, const Settings& settings) {
  std::string line = proc::read(pid, settings.command_lines ? "cmdline" : "comm").value_or("").substr(0, 256);
  std::ranges::replace(line, '\0', ' ');
  return line.substr(0, line.find_last_not_of(" \n") + 1);
}

// Calls `write` until it has the memory that it needs, each time with less in `snapshot`.
template <class Write>
auto write_within_memory(Snapshot& snapshot, RecordingFacts& facts, Write write) {
  const auto note = [&](const std::string& text) {
    if (std::ranges::count(facts.notes, text) == 0) facts.notes.push_back(text);
  };
  const auto note_failures = [&] {
    if (memory_reserve::has_failed())
      note("the collector ran out of memory, so names or lines may be missing");
  };
  for (;;) {
    try {
      note_failures();
      auto result = write();
      note_failures();  // for the summary
      return result;
    } catch (const std::bad_alloc&) {
      const bool has_only_allocations_to_drop = snapshot.segments.size() <= 1;
      if (!snapshot.shrink()) throw;
      note(has_only_allocations_to_drop
               ? "the allocations are missing: the collector had no memory to write them"
               : "the older samples are missing: the collector had no memory to write them");
    }
  }
}

}  // namespace

FileSchedule::FileSchedule(const Settings& settings, ProcessSet& processes, EventLoop& loop, pid_t first_pid,
                           std::function<void(const std::string&)> say)
    : settings_(settings),
      processes_(processes),
      loop_(loop),
      first_pid_(first_pid),
      say_(std::move(say)),
      names_(settings.output, first_pid) {
  names_.check();
  schedule_start();
}

void FileSchedule::schedule_start() {
  if (settings_.start.kind == Trigger::kAfter && !has_started_)
    start_at_ = clock::now() + settings_.start.delay;
}

void FileSchedule::start(int64_t time) {
  if (is_recording()) return;
  processes_.set_state(RecordingState::kRecording, time);
  has_started_ = true;
  window_ = {time, 0};
  processes_.begin_window(time);
  start_at_ = INT64_MAX;
  if (settings_.stop.kind == Trigger::kAfter) stop_at_ = time + settings_.stop.delay;
  if (settings_.rotation != 0) rotate_at_ = time + settings_.rotation;
}

void FileSchedule::stop(int64_t time, Done done) {
  if (!is_recording()) return;
  processes_.seal();
  write_window(std::max(time, window_.from), std::move(done));
  processes_.set_state(RecordingState::kStopped, time);
  window_path_.clear();
  stop_at_ = rotate_at_ = INT64_MAX;
}

void FileSchedule::reset(int64_t time) {
  if (!is_recording()) return;
  window_ = {time, 0};
  processes_.begin_window(time);
  processes_.history().drop_before(time);
}

void FileSchedule::write_so_far(Done done) {
  if (is_recording()) write_window(processes_.seal(), std::move(done));
}

void FileSchedule::rotate() {
  const int64_t now = processes_.seal();
  // Taking the snapshot may drain the rings, and so begin further segments.
  const uint64_t first_segment = processes_.history().current().serial;
  write_window(now, {});
  window_ = {now, 0, first_segment};
  processes_.begin_window(now);
  window_path_.clear();
  rotate_at_ += ((now - rotate_at_) / settings_.rotation + 1) * settings_.rotation;
  drop_unneeded(now);
}

RecordingFacts FileSchedule::facts() const {
  RecordingFacts facts = processes_.facts();
  facts.command = command_;
  return facts;
}

Snapshot FileSchedule::snapshot_of(int64_t from, int64_t to, bool with_allocations) {
  const int64_t now = processes_.seal();
  return processes_.snapshot({std::max(from, processes_.history().oldest_time()), std::min(to, now)},
                             with_allocations);
}

void FileSchedule::write_window(int64_t to, Done done) {
  if (has_used_up_output()) {
    if (done) when_written([done = std::move(done)] { done({}); });
    return;
  }
  window_.to = to;
  auto snapshot = std::make_shared<Snapshot>(processes_.snapshot(window_));
  if (window_path_.empty()) window_path_ = names_.next();
  auto result = std::make_shared<std::pair<std::string, FileTally>>();
  in_background(
      [this, result, snapshot, path = window_path_, facts = facts()] {
        result->first = write_file(std::move(*snapshot), facts, path);
        result->second = writers_files_;
        return writers_files_.last_has_failed() ? Outcome{writers_files_.last_error()} : Outcome{"", path};
      },
      [this, result, done = std::move(done)](const Outcome& outcome) {
        // The same disk fills file after file, so only the first of a run of failures is told.
        if (!outcome.error.empty() && !files_.last_has_failed()) say_(outcome.error);
        std::tie(last_report_, files_) = std::move(*result);
        last_path_ = outcome.path;
        if (done) done(outcome);
      });
}

std::string FileSchedule::write_file(Snapshot snapshot, RecordingFacts facts, const std::string& path) {
  const int failed = writers_files_.failed_besides(path);
  snapshot.losses[Loss::kFilesNotWritten] = failed;
  if (failed > 0) facts.notes.push_back("an earlier file is missing: " + writers_files_.last_error());
  std::string error;
  try {
    const Summary summary =
        write_within_memory(snapshot, facts, [&] { return write_profile(snapshot, facts, path); });
    writers_files_.add(path, "");
    return describe(summary, path, facts.clock, summary.notes);
  } catch (const std::bad_alloc&) {
    error = fmt::format("cannot write {}: the collector is out of memory", path);
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  writers_files_.add(path, error);
  return fmt::format("gyre: {}\n{}", printable(error),
                     failed > 0 ? fmt::format("  lost: {} too\n", count_text(failed, "earlier file")) : "");
}

// If there is none, `done` has been told why.
std::optional<Snapshot> FileSchedule::snapshot_to_dump(const Done& done, std::optional<int64_t> recent) {
  if (!is_recording() || writes_under_way_ > 4 * kMostWritesUnderWay || processes_.history().is_crowded()) {
    done({is_recording() ? "the collector is busy with earlier files"
                         : "nothing is being recorded; start it with `gyre start`"});
    return std::nullopt;
  }
  Window window = window_;
  window.to = processes_.seal();
  if (recent) window.from = std::max(window.from, window.to - *recent);
  return processes_.snapshot(window);
}

void FileSchedule::dump(UniqueFd file, const std::string& name, Done done, std::optional<int64_t> recent) {
  constexpr int64_t kRecentWaitSamples = 2000;
  auto snapshot = snapshot_to_dump(done, recent);
  if (!snapshot) return;
  RecordingFacts chosen = facts();
  if (recent) chosen.wait_sample_budget = kRecentWaitSamples;
  in_background(
      [file = std::make_shared<UniqueFd>(std::move(file)), name, snapshot = std::move(*snapshot),
       facts = std::move(chosen)]() mutable {
        return write_within_memory(snapshot, facts, [&] {
          // An earlier try may have left a part.
          if (ftruncate(file->get(), 0) != 0 || lseek(file->get(), 0, SEEK_SET) != 0)
            fail_errno("cannot write {}", name);
          OutputFile output(UniqueFd(dup(file->get())), name);
          write_profile(snapshot, facts, name, output);
          output.commit();
          return Outcome{};
        });
      },
      std::move(done));
}

void FileSchedule::dump_for_process(pid_t pid, const ProcessFile& file, Done done) {
  auto snapshot = snapshot_to_dump(done);
  if (!snapshot) return;
  // One that has given up the collector's rights gets to see only itself.
  if (file.is_of_another_user())
    std::erase_if(snapshot->processes,
                  [&](const Snapshot::Process& process) { return process.info.pid != pid; });
  in_background(
      [file, snapshot = std::move(*snapshot), facts = facts()]() mutable {
        return write_within_memory(snapshot, facts, [&] {
          file.write([&](const std::string& name, OutputFile& output) {
            write_profile(snapshot, facts, name, output);
          });
          return Outcome{};
        });
      },
      std::move(done));
}

void FileSchedule::in_background(std::function<Outcome()> work, Done done) {
  writer_.submit([this, work = std::move(work), done = std::move(done)] {
    auto outcome = std::make_shared<Outcome>();
    try {
      *outcome = work();
    } catch (const std::bad_alloc&) {
      outcome->error = "out of memory";
    } catch (const std::exception& error) {
      outcome->error = error.what();
    }
    loop_.post([this, outcome, done] {
      --writes_under_way_;
      done(*outcome);
    });
  });
  ++writes_under_way_;
}

void FileSchedule::when_written(Task task) {
  if (!is_writing()) return task();
  in_background([] { return Outcome{}; }, [task = std::move(task)](const Outcome&) { task(); });
}

void FileSchedule::drop_unneeded(int64_t now) {
  // A process that starts a recording writes to its ring before its request is seen.
  int64_t needed = is_recording() ? window_.from : now - clock::kSecond;
  if (!settings_.listen_address.empty())
    needed = std::min(needed, now - (listen::Listener::kMaxSeconds + 10) * clock::kSecond);
  processes_.history().drop_before(needed);
}

int64_t FileSchedule::keep_schedule(int64_t now) {
  if (command_.empty() && processes_.all().contains(first_pid_))
    command_ = command_line(first_pid_, settings_);
  if (now >= start_at_) start(start_at_);
  if (now >= stop_at_) stop(stop_at_);
  if (now >= rotate_at_ && writes_under_way_ < kMostWritesUnderWay) rotate();
  if (now >= tidy_at_) {
    tidy_at_ = now + clock::kSecond;
    if (!is_recording()) processes_.history().seal(now);
    drop_unneeded(now);
  }
  return std::min({start_at_, stop_at_, rotate_at_ > now ? rotate_at_ : INT64_MAX});
}

}  // namespace gyre::collector
