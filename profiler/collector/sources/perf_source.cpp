#include "profiler/collector/sources/perf_source.h"

#include <fmt/format.h>

#include <cstring>
#include <set>

#include "platform/cpu/perf_registers.h"

namespace gyre::collector {
namespace {

// A thread takes a descriptor for each CPU. Past this many in one process, only threads that run get clocks.
constexpr size_t kMostIdleDescriptors = 4096;
constexpr int64_t kIdleCheckPeriodForEachThread = 200 * clock::kMicrosecond;
// Every sample takes the room of a whole copy in the ring. So copies are small, until so many stacks are cut,
// and they are this fraction of all.
constexpr uint64_t kFewCutStacks = 3, kSamplesForEachCutStack = 200;

}  // namespace

PerfPool::Watch PerfPool::new_clocks() {
  std::erase_if(all_clocks_, [](const auto& clocks) { return clocks.expired(); });
  auto clocks = std::make_shared<PerfWatcher::Watch>();
  all_clocks_.push_back(clocks);
  return clocks;
}

void PerfPool::set_sampling(bool is_on) {
  for (const auto& entry : all_clocks_) {
    if (const Watch clocks = entry.lock()) PerfWatcher::set_enabled(*clocks, is_on);
  }
}

bool PerfSource::open(PerfWatcher::Watch& watch, pid_t tid, bool is_inherited) {
  return pool_.watcher.sample(
      watch, tid, {pool_.interval, stack_bytes_, is_inherited, context_.settings.children, !outlasts_exec_});
}

void PerfSource::note_refusal(int error) {
  const char* cause = error == EACCES || error == EPERM
                          ? "it has another user, or has made itself private (PR_SET_DUMPABLE)"
                      : error == ENOMEM ? "the locked memory is used up (raise `ulimit -l`)"
                      : error == EMFILE ? "the collector is short of descriptors (raise `ulimit -Hn`)"
                                        : std::strerror(error);
  context_.notes.add(cause, fmt::format("{} cannot be sampled from outside: {}", process_.info->name, cause));
}

void PerfSource::open_whole(int64_t now) {
  PerfPool::Watch clocks = pool_.new_clocks();
  std::set<pid_t> seen;
  // A thread that is created meanwhile inherits nothing if its creator has no clocks yet.
  for (int round = 0; round < 3; ++round) {
    const std::vector<pid_t> threads = proc::threads(process_.pid());
    if (threads.size() * pool_.watcher.cpu_count() > kMostIdleDescriptors && round == 0) return;
    for (const pid_t tid : threads) {
      if (!seen.insert(tid).second || open(*clocks, tid, true)) continue;
      const int error = errno;
      if (proc::thread_stat(process_.pid(), tid).is_ending) continue;
      if (whole_ != nullptr || error == EMFILE) return;
      note_refusal(error);
      process_.set_sampled_outside(false);
      return history_.add_loss(Loss::kProcessesNotSampled, 1, now);
    }
  }
  if (!context_.is_recording()) PerfWatcher::set_enabled(*clocks, false);
  whole_ = std::move(clocks);
  whole_since_ = clock::now();
  read_code();
}

void PerfSource::open_threads(int64_t now) {
  if (now < next_thread_look_) return;
  const size_t wanted = std::ranges::count_if(
      process_.threads, [](const auto& entry) { return entry.second.is_sampled_outside; });
  const bool spares_idle = wanted * pool_.watcher.cpu_count() > kMostIdleDescriptors;
  if (spares_idle) next_thread_look_ = now + kIdleCheckPeriodForEachThread * static_cast<int64_t>(wanted);
  for (auto& [id, thread] : process_.threads) {
    if (!thread.is_sampled_outside || thread.info->end != 0) {
      threads_.erase(&thread);
      continue;
    }
    ThreadState& state = threads_[&thread];
    if (state.was_tried || !thread.is_wanted) continue;
    if (spares_idle) {
      const auto before = std::exchange(state.counts, thread.scheduler_counts());
      if (!before || before == state.counts) continue;
    }
    state.was_tried = true;
    if (PerfPool::Watch clocks = pool_.new_clocks(); open(*clocks, thread.info->tid, false)) {
      state.clocks = std::move(clocks);
      state.clocks_since = clock::now();
      continue;
    }
    if (const int error = errno; !proc::thread_stat(process_.pid(), thread.info->tid).is_ending) {
      note_refusal(error);
      thread.is_sampled_outside = false;
    }
  }
}

void PerfSource::poll(int64_t now) {
  if (process_.is_leaving() || !process_.has_sampled_outside || pool_.is_refused()) return;
  if (whole_ != nullptr && !process_.is_sampled_outside) {  // it has loaded the library
    whole_ = nullptr;
    process_.code.read_proc_again();
  }
  if (stacks_cut_ >= kFewCutStacks && stacks_cut_ * kSamplesForEachCutStack > samples_ &&
      std::exchange(stack_bytes_, PerfWatcher::kMostStackBytes) != PerfWatcher::kMostStackBytes) {
    whole_was_tried_ = false;
    for (auto& [thread, state] : threads_) state.was_tried = false;
  }
  if (process_.is_sampled_outside && !std::exchange(whole_was_tried_, true)) open_whole(now);
  if (whole_ == nullptr) open_threads(now);
}

void PerfSource::follow_state() {
  if (context_.is_recording()) read_code();
}

void PerfSource::read_code() {
  if (samples_whole()) process_.code.read_mappings();
}

void PerfSource::open_before_exec() {
  outlasts_exec_ = true;
  process_.set_sampled_outside(true);
  poll(clock::now());
}

void PerfSource::share_whole(const PerfSource& other) {
  whole_ = other.whole_;
  whole_since_ = other.whole_since_;
  // Clocks that were meant to outlast only one exec are replaced at the first poll.
  whole_was_tried_ = other.whole_was_tried_ && other.outlasts_exec_ == outlasts_exec_;
  process_.set_sampled_outside(true);
}

void PerfSource::follow_fork(const PerfSource& parent, int64_t time) {
  if (!parent.samples_whole() || time < parent.whole_since_) return;
  share_whole(parent);
  stack_bytes_ = parent.stack_bytes_;
  process_.code.copy_from(parent.process_.code);
}

void PerfSource::follow_exec(const PerfSource& earlier, int64_t time) {
  if (earlier.samples_whole() && earlier.outlasts_exec_ && time >= earlier.whole_since_) share_whole(earlier);
}

void PerfSource::add(const perf::NewCode& code) {
  if (samples_whole()) process_.code.add(code.mapping);
}

// A thread can have clocks that it has inherited, and later ones that were opened for it.
bool PerfSource::is_duplicate(const LiveThread& thread, int64_t time, const perf::Sample& sample) {
  ThreadState& state = threads_[&thread];
  const PerfPool::Watch& clocks = whole_ != nullptr ? whole_ : state.clocks;
  const int64_t since = whole_ != nullptr ? whole_since_ : state.clocks_since;
  if (clocks != nullptr && time >= since && !clocks->has(sample.event)) return true;
  uint64_t& newest = state.newest_event[sample.cpu];
  newest = std::max(newest, sample.event);
  return sample.event < newest;
}

void PerfSource::add(int64_t time, const perf::Sample& sample) {
  LiveThread* thread = process_.find_thread(sample.tid);
  if (thread == nullptr && process_.is_sampled_outside) {
    thread = &process_.thread(sample.tid, time);
    process_.read_name(*thread);
  }
  if (thread == nullptr || !thread->is_sampled_outside || !thread->is_wanted ||
      is_duplicate(*thread, time, sample))
    return;
  thread->last_sampled = clock::now();
  process_.sampled_cpu_time += pool_.interval;
  auto memory = stacks::StackMemory::of_copy(sample.registers.sp(), sample.stack, sample.tid);
  memory.set_chain(sample.registers.fp(), sample.frame_pointers);
  process_.code.walk(sample.registers, memory, stack_);
  const bool has_sampled_leaf = add_late_script_frames(context_, process_, *thread,
                                                       threads_[thread].late_reading, time, memory, stack_);
  ++samples_;
  stacks_cut_ += stack_.end == stacks::WalkEnd::kCut ? 1 : 0;

  Segment& segment = history_.current();
  uint32_t stack = context_.stacks.intern(segment, process_, stack_);
  if (sample.is_in_kernel && has_sampled_leaf) {
    stack = segment.push(stack, cpu::is_in_system_call(sample.registers, memory)
                                    ? Frame{Frame::kSystemCall, 0, stack}
                                    : Frame{Frame::kPageFault});
  }
  segment.append(segment.track(thread->info).spans,
                 {time, pool_.interval, stack, 0, sample.is_in_kernel ? Span::kKernel : Span::kUser});
}

}  // namespace gyre::collector
