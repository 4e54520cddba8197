#pragma once

#include "profiler/collector/process_set.h"

namespace gyre::collector {

// Finds each program that the recording's processes and their descendants run, whether or not it will join,
// and adds it to the ProcessSet. It also hands the records of perf to the processes that they are of.
//
// A process is *tracked* if perf tells of its threads, forks and execs. Its descendants inherit that, so even
// one that lives for a millisecond is seen. Any other process is polled through /proc, which finds those that
// live for longer than a poll.
class ProcessTree {
 public:
  // `on_new` is told of each process that is found, and `note_end` must be called for it.
  ProcessTree(ProcessSet& processes, std::function<void(pid_t)> on_new);

  // For a process that has been forked to run the command, and is not recorded until it does.
  void expect_command(pid_t pid);
  // For a process that is running already. Its descendants are found too.
  void add_root(pid_t pid);
  // It is no part of the tree, though it may be a descendant.
  void ignore(pid_t pid) { ignored_.push_back(pid); }
  void set_collector_name(const buffer::ChannelName& name) { collector_name_ = name; }

  // Takes in what has happened before `time`. Every hello from before then must have been read.
  void advance(int64_t time);
  // Call before adding a process by its hello, which its `program` sent at `time`.
  void prepare_for_hello(pid_t pid, uint64_t program, int64_t time);
  void poll(int64_t now);
  // Whether records that perf has of a dead process may still be unread.
  bool awaits_records(pid_t pid) const;
  // Call before the ProcessSet ends the process.
  void note_end(pid_t pid);

  // Whether a process has forked or run a program since the last call.
  bool take_news() { return std::exchange(has_news_, false); }

 private:
  using Member = ProcessSet::Member;

  struct Node {
    PerfPool::Watch tracker;  // null unless it is tracked
    int tries_to_track = 0;
    // Most children run another program at once, and are not worth showing as copies of their parent. So a
    // child waits here, outside the ProcessSet, until it has done something else.
    std::optional<Member> forked;
    bool awaits_command = false;
    bool main_thread_has_exited = false;
    bool has_exited = false;
    int64_t known_since = 0;  // its current program has been known of since then
    UniqueFd signpost;
    std::string program;    // changes at exec
    int64_t cpu_time = -1;  // at the last look through /proc
    int64_t next_look = 0;
  };

  const Member* member_of(pid_t pid) const;
  Node& add_node(pid_t pid);
  Member make_member(pid_t pid, pid_t parent, int64_t time, const std::string& name);
  void show(Node& node);
  void begin_program(pid_t pid, int64_t time, const std::string& name);
  void track(pid_t pid, Node& node, size_t most_descriptors);
  void give_up_unless_needed(const PerfWatcher::Watch* tracker);

  // In process_tree_polling.cpp.
  static std::string program_identity(pid_t pid);
  static bool is_identity_of(const std::string& identity, uint64_t program);
  void add_running(pid_t pid, pid_t parent, int64_t time);
  void look_for_exec(pid_t pid, Node& node, int64_t now);
  void look_for_children(pid_t pid, Node& node, int64_t now);

  // In process_tree_records.cpp.
  void apply(int64_t, std::monostate) {}
  void apply(int64_t time, const perf::Fork& fork);
  void apply(int64_t time, const perf::Exit& exit);
  void apply(int64_t time, const perf::FinalCpuTime& count);
  void apply(int64_t time, const perf::Rename& rename);
  void apply(int64_t time, const perf::NewCode& code);
  void apply(int64_t time, const perf::Sample& sample);
  void apply(int64_t time, const perf::Lost& lost);

  ProcessSet& processes_;
  SourceContext& context_;
  PerfPool& perf_;
  const std::function<void(pid_t)> on_new_;
  const bool is_on_;
  std::map<pid_t, Node> nodes_;
  std::vector<pid_t> ignored_{getpid()};
  buffer::ChannelName collector_name_{};
  bool has_news_ = false;
  bool has_missed_records_ = false;
  bool has_missed_code_ = false;
};

}  // namespace gyre::collector
