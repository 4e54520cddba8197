#pragma once

#include "profiler/collector/file_tally.h"
#include "profiler/collector/output.h"
#include "profiler/collector/process_file.h"
#include "profiler/collector/process_set.h"

namespace gyre::collector {

// Decides when to record, and makes the files that come of it. It runs on the main thread. Files are written
// by another, so that draining never waits for a disk.
class FileSchedule {
 public:
  struct Outcome {
    std::string error;  // empty on success
    std::string path = {};
    UniqueFd memory = {};
  };
  using Done = std::function<void(const Outcome&)>;

  FileSchedule(const Settings& settings, ProcessSet& processes, EventLoop& loop, pid_t first_pid,
               std::function<void(const std::string&)> say);

  // Each does nothing if the recording is not in the state that it needs.
  // Counts GYRE_START's delay from now.
  void schedule_start();
  void start(int64_t time);
  void stop(int64_t time, Done done = {});
  void reset(int64_t time);
  // Writes the file as it stands. The recording goes on, and a later write replaces it.
  void write_so_far(Done done = {});

  // Each writes what has been recorded, and the recording goes on. `name` tells the format of `file`.
  // With `recent`, only so much of the latest time is written, and waits have few rows.
  void dump(UniqueFd file, const std::string& name, Done done, std::optional<int64_t> recent = {});
  void dump_for_process(pid_t pid, const ProcessFile& file, Done done);
  Snapshot snapshot_of(int64_t from, int64_t to, bool with_allocations);
  RecordingFacts facts() const;

  // Does what is due by the clock, and returns when the next thing will be.
  int64_t keep_schedule(int64_t now);
  // Runs `work` on the thread that writes files, and then `done` on this one.
  void in_background(std::function<Outcome()> work, Done done);
  // Calls back once all that was to be written so far is.
  void when_written(Task task);

  bool is_recording() const { return processes_.is_recording(); }
  bool is_writing() const { return writes_under_way_ > 0; }
  bool has_started() const { return has_started_; }
  int64_t start_time() const { return window_.from; }
  const FileTally& files() const { return files_; }
  // The standard output takes one file, after which there is no use in recording.
  bool has_used_up_output() const { return settings_.output == "-" && names_.count() > 0; }
  int64_t writing_time() { return writer_.cpu_time(); }
  // What `gyre record` ends with: the last file's summary, or its error.
  const std::string& last_report() const { return last_report_; }
  const std::string& last_path() const { return last_path_; }

 private:
  void write_window(int64_t to, Done done);
  // On the writer's thread. Returns the summary.
  std::string write_file(Snapshot snapshot, RecordingFacts facts, const std::string& path);
  std::optional<Snapshot> snapshot_to_dump(const Done& done, std::optional<int64_t> recent = {});
  void rotate();
  void drop_unneeded(int64_t now);

  const Settings& settings_;
  ProcessSet& processes_;
  EventLoop& loop_;
  pid_t first_pid_;
  std::function<void(const std::string&)> say_;
  OutputNames names_;
  std::string command_;

  Window window_;
  std::string window_path_;  // empty until the window has been written once
  bool has_started_ = false;
  int64_t start_at_ = INT64_MAX;
  int64_t stop_at_ = INT64_MAX;
  int64_t rotate_at_ = INT64_MAX;
  int64_t tidy_at_ = 0;
  int writes_under_way_ = 0;
  FileTally writers_files_;  // only the writer's thread uses this
  FileTally files_;          // a copy, as of the last file that is done
  std::string last_report_;
  std::string last_path_;
  Worker writer_;
};

}  // namespace gyre::collector
