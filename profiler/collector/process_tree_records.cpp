// What each record of perf means to ProcessTree. The library tells of the threads of a process that has
// joined, so records of threads matter only for the others.
#include "profiler/collector/process_tree.h"

namespace gyre::collector {

void ProcessTree::apply(int64_t time, const perf::Fork& fork) {
  const Member* parent = member_of(fork.parent);
  if (parent == nullptr) return;
  const LiveThread* creator = parent->process->find_thread(fork.parent_thread);
  const std::string name = creator != nullptr ? creator->kernel_name : parent->process->info->name;
  if (fork.tid != fork.pid) {
    show(nodes_[fork.parent]);
    const Member* member = member_of(fork.pid);
    if (member == nullptr || member->process->has_channel ||
        member->process->find_thread(fork.tid) != nullptr)
      return;
    LiveThread& thread = member->process->thread(fork.tid, time);
    member->process->rename(thread, name);
    context_.pace.hurry_for(time, PollPace::kThreadStartUp);
    if (context_.is_recording()) context_.history.current().track(thread.info);
    return;
  }
  if (!context_.settings.children) return;
  const bool is_known = nodes_.contains(fork.pid);
  Node& node = add_node(fork.pid);
  node.tracker = nodes_[fork.parent].tracker;
  if (is_known) return;
  show(nodes_[fork.parent]);
  node.forked = make_member(fork.pid, fork.parent, time, name);
  node.forked->find<PerfSource>()->follow_fork(*member_of(fork.parent)->find<PerfSource>(), time);
}

void ProcessTree::apply(int64_t time, const perf::Exit& exit) {
  const Member* member = member_of(exit.pid);
  if (member == nullptr) return;
  Node& node = nodes_[exit.pid];
  if (exit.tid == exit.pid && !proc::thread_stat(exit.pid, exit.tid).is_ending) {
    // It has run a setuid program, or another of its threads has taken its id by an exec.
    node.tracker = nullptr;
    node.tries_to_track = 0;
    return;
  }
  node.main_thread_has_exited |= exit.tid == exit.pid;
  LiveProcess& process = *member->process;
  LiveThread* thread = process.has_channel ? nullptr : process.find_thread(exit.tid);
  if (thread == nullptr) return;
  thread->info->end = time;
  const auto has_ended = [](const auto& entry) { return entry.second.info->end != 0; };
  if (std::ranges::all_of(process.threads, has_ended) && proc::threads(exit.pid).size() <= 1) {
    process.info->end = process.leaving_since = time;
    node.has_exited = true;
  }
}

void ProcessTree::apply(int64_t /*time*/, const perf::FinalCpuTime& count) {
  const Member* member = member_of(count.pid);
  if (member == nullptr || member->process->has_channel) return;
  if (const LiveThread* thread = member->process->find_thread(count.tid))
    thread->info->cpu_time = std::max(thread->info->cpu_time, count.nanoseconds);
}

void ProcessTree::apply(int64_t time, const perf::Rename& rename) {
  const Member* member = member_of(rename.pid);
  if (member == nullptr) return;
  LiveProcess& process = *member->process;
  if (rename.is_exec) {
    // A look through /proc, or a second tracker, may have told of it already.
    const bool is_known = !nodes_[rename.pid].forked && time < nodes_[rename.pid].known_since;
    if (is_known) return;
    begin_program(rename.pid, time, std::string(rename.name));
    nodes_[rename.pid].program.clear();
  } else if (LiveThread* thread = process.has_channel ? nullptr : process.find_thread(rename.tid)) {
    process.rename(*thread, std::string(rename.name));
  }
}

void ProcessTree::apply(int64_t /*time*/, const perf::NewCode& code) {
  if (const Member* member = member_of(code.pid)) member->find<PerfSource>()->add(code);
}

void ProcessTree::apply(int64_t time, const perf::Sample& sample) {
  const auto node = nodes_.find(sample.pid);
  if (node == nodes_.end() || node->second.awaits_command || !context_.is_recording()) return;
  if (node->second.forked && node->second.forked->process->is_sampled_outside) show(node->second);
  if (context_.history.current_is_full(time)) context_.history.seal(clock::now());
  if (const Member* member = member_of(sample.pid)) member->find<PerfSource>()->add(time, sample);
}

void ProcessTree::apply(int64_t time, const perf::Lost& lost) {
  context_.history.add_loss(Loss::kPerfRecordsLost, lost.count, time);
  has_missed_records_ |= !lost.are_samples;
  has_missed_code_ |= lost.are_samples;
}

}  // namespace gyre::collector
