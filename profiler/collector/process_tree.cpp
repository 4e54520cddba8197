#include "profiler/collector/process_tree.h"

#include "profiler/control/signpost.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A forked child is shown once it has run or lived for this long without another program.
constexpr int64_t kCpuTimeToExec = 5 * kMillisecond, kTimeToExec = 500 * kMillisecond;
constexpr int64_t kTimeToFirstLook = 5 * kMillisecond;  // most children are gone by then
// Tracking takes a descriptor for each thread and CPU, and makes a new thread cost a little for each CPU. The
// library tells of most that it would find, so a process that may load it is tracked only where that is
// cheap.
constexpr size_t kMostDescriptorsInside = 64, kMostDescriptorsOutside = 4096;
constexpr int kMostTriesToTrack = 3;
// A thread that has two trackers reports an exec twice, much faster than it could run another.
constexpr int64_t kTimeBetweenTrackers = 50 * clock::kMicrosecond;

}  // namespace

ProcessTree::ProcessTree(ProcessSet& processes, std::function<void(pid_t)> on_new)
    : processes_(processes),
      context_(processes.context()),
      perf_(processes.perf()),
      on_new_(std::move(on_new)),
      is_on_(processes.can_sample_outside()) {}

const ProcessSet::Member* ProcessTree::member_of(pid_t pid) const {
  if (const auto node = nodes_.find(pid); node != nodes_.end() && node->second.forked)
    return &*node->second.forked;
  const auto member = processes_.all().find(pid);
  return member == processes_.all().end() ? nullptr : &member->second;
}

ProcessTree::Node& ProcessTree::add_node(pid_t pid) {
  const auto [node, is_new] = nodes_.try_emplace(pid);
  if (is_new) on_new_(pid);
  return node->second;
}

ProcessSet::Member ProcessTree::make_member(pid_t pid, pid_t parent, int64_t time, const std::string& name) {
  Member member = processes_.make_member(pid, time);
  member.process->info->parent = parent;
  member.process->rename(member.process->main_thread(), name);
  has_news_ = true;
  return member;
}

void ProcessTree::show(Node& node) {
  if (!node.forked || node.awaits_command) return;
  processes_.add_member(*std::exchange(node.forked, std::nullopt));
}

void ProcessTree::begin_program(pid_t pid, int64_t time, const std::string& name) {
  Node& node = add_node(pid);
  const Member* earlier = member_of(pid);
  const bool replaces_fork = node.forked && !node.awaits_command;
  Member member = make_member(pid, earlier != nullptr ? earlier->process->info->parent : 0,
                              replaces_fork ? earlier->process->info->start : time, name);
  if (earlier != nullptr && node.tracker != nullptr)
    member.find<PerfSource>()->follow_exec(*earlier->find<PerfSource>(), time);
  node.forked.reset();
  node.awaits_command = node.main_thread_has_exited = node.has_exited = false;
  node.known_since = time + kTimeBetweenTrackers;
  processes_.expected_programs().note_program(pid, member.process->info->parent, time, clock::now());
  processes_.add_member(std::move(member));
}

void ProcessTree::track(pid_t pid, Node& node, size_t most_descriptors) {
  const std::vector<pid_t> threads = proc::threads(pid);
  if (threads.size() * perf_.watcher.cpu_count() > most_descriptors || perf_.is_refused()) return;
  auto tracker = std::make_shared<PerfWatcher::Watch>();
  for (const pid_t tid : threads) {
    if (!perf_.watcher.track(*tracker, tid) && errno != ESRCH) return;
  }
  // A thread that has been created meanwhile may have inherited nothing.
  if (!std::ranges::is_permutation(threads, proc::threads(pid))) return;
  const int64_t now = clock::now();
  look_for_exec(pid, node, now);
  look_for_children(pid, node, now);
  node.tracker = std::move(tracker);
}

// Descendants share their ancestor's tracker, so it can only be closed for all of them. They are polled from
// then on, which is enough for those that have the library.
void ProcessTree::give_up_unless_needed(const PerfWatcher::Watch* tracker) {
  for (const auto& [pid, node] : nodes_) {
    const Member* member = node.tracker.get() == tracker ? member_of(pid) : nullptr;
    if (member != nullptr && (!member->process->has_channel || member->process->has_sampled_outside)) return;
  }
  for (auto& [pid, node] : nodes_) {
    if (node.tracker.get() == tracker) node.tracker = nullptr;
  }
}

void ProcessTree::expect_command(pid_t pid) {
  if (!is_on_) return;
  Node& node = add_node(pid);
  node.awaits_command = true;
  const Member& member = node.forked.emplace(make_member(pid, getppid(), clock::now(), ""));
  const bool is_outside =
      context_.settings.mode == Mode::kOutside || context_.settings.command_is_out_of_reach;
  track(pid, node, is_outside ? kMostDescriptorsOutside : kMostDescriptorsInside);
  if (is_outside && node.tracker != nullptr) member.find<PerfSource>()->open_before_exec();
}

void ProcessTree::add_root(pid_t pid) {
  if (!is_on_ || proc::thread_stat(pid, pid).state == 'X') return;
  const int64_t now = clock::now();
  if (member_of(pid) == nullptr) add_running(pid, 0, now);
  Node& node = add_node(pid);
  show(node);
  if (node.tracker == nullptr) track(pid, node, kMostDescriptorsInside);
  look_for_children(pid, node, now);
}

void ProcessTree::advance(int64_t time) {
  const double fill = perf_.watcher.drain(time, [&](int64_t record_time, const perf::Record& record) {
    std::visit([&](const auto& content) { apply(record_time, content); }, record);
  });
  if (fill > 0) context_.pace.note_fill(fill, clock::now());
}

void ProcessTree::prepare_for_hello(pid_t pid, uint64_t program, int64_t time) {
  if (!is_on_) return;
  advance(time);
  Node& node = add_node(pid);
  const Member* member = member_of(pid);
  // By now, the process may have gone on from the program of the hello to yet another.
  const bool is_known = !node.forked && is_identity_of(node.program, program);
  if (node.tracker == nullptr && member != nullptr && !member->process->has_channel && !is_known)
    look_for_exec(pid, node, time);
  show(node);
  if (member = member_of(pid); member != nullptr) member->process->is_tracked = node.tracker != nullptr;
  node.signpost.reset();
  node.next_look = time + kTimeToFirstLook;
}

void ProcessTree::poll(int64_t now) {
  const bool looks_at_all = std::exchange(has_missed_records_, false);
  if (std::exchange(has_missed_code_, false)) {
    for (const auto& [pid, member] : processes_.all()) member.find<PerfSource>()->read_code();
  }
  for (auto& [pid, node] : nodes_) {
    if (node.has_exited) continue;
    if ((node.tracker == nullptr && now >= node.next_look) || looks_at_all) {
      // A process that has not run has neither forked nor run another program.
      const int64_t cpu_time = clock::process_cpu_time(pid);
      if (cpu_time >= 0 && (std::exchange(node.cpu_time, cpu_time) != cpu_time || looks_at_all)) {
        look_for_exec(pid, node, now);
        look_for_children(pid, node, now);
      }
    }
    if (node.forked && (now - node.forked->process->info->start > kTimeToExec ||
                        clock::process_cpu_time(pid) > kCpuTimeToExec))
      show(node);
    const Member* member = member_of(pid);
    if (member != nullptr && std::exchange(member->process->is_slowed_by_tracker, false) &&
        node.tracker != nullptr)
      give_up_unless_needed(node.tracker.get());
    if (member != nullptr) member->process->is_tracked = node.tracker != nullptr;
    if (member == nullptr || node.forked || member->process->has_channel) continue;
    // Most programs are about to join, and would take it down again.
    if (!node.signpost &&
        (member->process->is_sampled_outside || now - member->process->info->start > kTimeToFirstLook))
      node.signpost = control::put_up_signpost(pid, collector_name_);
    if (!member->process->is_sampled_outside) continue;
    // Should the record of an exec be lost, this shows that there has been one.
    if (node.program.empty() && node.tracker != nullptr) node.program = program_identity(pid);
    if (node.tracker == nullptr && node.tries_to_track < kMostTriesToTrack) {
      ++node.tries_to_track;
      track(pid, node, kMostDescriptorsOutside);
    }
  }
}

bool ProcessTree::awaits_records(pid_t pid) const {
  const auto node = nodes_.find(pid);
  return node != nodes_.end() && node->second.tracker != nullptr && !node->second.main_thread_has_exited;
}

void ProcessTree::note_end(pid_t pid) {
  const auto node = nodes_.find(pid);
  if (node == nodes_.end()) return;
  // Of a child that is not tracked, it is not known whether it ran another program.
  if (node->second.tracker != nullptr) show(node->second);
  nodes_.erase(node);
}

}  // namespace gyre::collector
