#include "profiler/collector/process_set.h"

#include <filesystem>
#include <random>

#include "platform/error.h"
#include "profiler/collector/accounts/account_source.h"
#include "profiler/collector/sources/census.h"
#include "profiler/collector/sources/outside_choice.h"
#include "profiler/collector/sources/waits/lock_holders.h"
#include "profiler/collector/sources/waits/wait_source.h"
#include "profiler/collector/sources/waits/wait_subjects.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// After unshare, /proc can be that of another pid namespace, where the same numbers are strangers.
bool proc_is_of_this_namespace() {
  std::error_code missing;
  return std::filesystem::read_symlink("/proc/self", missing) == std::to_string(getpid());
}

void drain(const ProcessSet::Member& member) {
  for (const auto& source : member.sources) source->drain();
}

// A process that is not sampled by the library alone needs the collector for each change of its threads.
void poll_sources(ProcessSet::Member& member, int64_t now) {
  LiveProcess& process = *member.process;
  process.cpu_time = clock::process_cpu_time(process.pid());
  const bool is_full = member.activity.wants_full_poll(process.cpu_time, now) || !process.has_channel ||
                       process.has_sampled_outside;
  for (const auto& source : member.sources) is_full ? source->poll(now) : source->poll_quiet(now);
}

void retire_ended_threads(const ProcessSet::Member& member) {
  absl::erase_if(member.process->threads, [&](auto& entry) {
    LiveThread& thread = entry.second;
    if (thread.info->end == 0) return false;
    for (const auto& source : member.sources) source->end_thread(thread);
    return !thread.info->is_main;  // which carries the counters
  });
}

}  // namespace

ProcessSet::ProcessSet(const Settings& settings, Notes& notes)
    : context_{settings, notes},
      allocations_{settings,
                   [this] {
                     for (const auto& [pid, member] : members_) drain(member);
                   }},
      wait_subjects_(std::make_unique<WaitSubjects>(context_)),
      lock_holders_(std::make_unique<LockHolders>(context_)),
      id_(std::random_device()() ^ static_cast<uint64_t>(clock::now()) << 32),
      start_(history().oldest_time()),
      can_read_proc_(proc_is_of_this_namespace()) {
  context_.wait_subjects = wait_subjects_.get();
  context_.processes = [this] {
    std::vector<LiveProcess*> processes;
    processes.reserve(members_.size());
    for (const auto& [pid, member] : members_) processes.push_back(member.process.get());
    return processes;
  };
  if (!can_read_proc_)
    notes.add("proc", "waits and counters are not recorded: /proc is missing, or of another pid namespace");
  // The CPU timer alone is enough for an interval of a tick or more.
  channels_.uses_perf = settings.clock == ClockChoice::kPerf
                            ? !perf_clocks().refusal()
                            : settings.clock == ClockChoice::kAuto && settings.interval < clock::tick();
  if (settings.mode == Mode::kOutside) channels_.uses_perf = !perf_.is_refused();
  if (settings.clock == ClockChoice::kPerf && !channels_.uses_perf)
    notes.add("perf", fmt::format("GYRE_CLOCK=perf is refused ({}); the CPU timer is used",
                                  *perf_clocks().refusal()));
  if (settings.mode == Mode::kOutside && !can_read_proc_) fail("--mode outside needs /proc");
  context_.may_sample_outside = can_sample_outside();
  perf_.interval = facts().interval;
}

ProcessSet::~ProcessSet() = default;

template <class Work>
bool ProcessSet::within_memory(Work work) try {
  work();
  return true;
} catch (const std::bad_alloc&) {
  memory().shed();
  return false;
}

bool ProcessSet::add_process(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
  const int64_t now = clock::now();
  // A parent knows its child by one of these, depending on which pid namespace it is in.
  for (const pid_t id : {pid, static_cast<pid_t>(hello.own_pid)})
    expected_programs().note_program(id, static_cast<pid_t>(hello.parent_pid), hello.time, now);
  bool has_joined = false;
  try {
    has_joined = memory().make_room_for_process(members_.empty() ||
                                                (members_.size() == 1 && members_.contains(pid))) &&
                 within_memory([&] { take_in(pid, hello, std::move(descriptors)); });
  } catch (const Error& error) {
    context_.notes.add("channel", fmt::format("process {} is not sampled: {}", pid, error.what()));
  }
  const auto member = members_.find(pid);
  const bool is_left_to_outside = member != members_.end() && !member->second.process->has_channel;
  if (!has_joined && !is_left_to_outside) history().add_loss(Loss::kProcessesNotSampled, 1, now);
  return has_joined;
}

void ProcessSet::take_in(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
  if (const double error = (static_cast<double>(clock::epoch()) - hello.clock_epoch) / 1e9;
      std::abs(error) > 0.01) {
    context_.notes.add(
        "clock", fmt::format("samples of process {} may be missing or misplaced: its clock is {:+.2f} s off, "
                             "as in a time namespace that has no /proc",
                             pid, error));
  }
  UniqueFd allocations;
  if (hello.has_allocations != 0 && !descriptors.empty()) allocations = std::move(descriptors.back());
  descriptors.resize(2);  // the channel and the executable, either of which may be missing
  const auto current = members_.find(pid);
  const bool is_known = current != members_.end() && !current->second.process->has_channel;
  Member made = is_known ? Member() : make_member(pid, hello.time);
  Member& member = is_known ? current->second : made;
  const auto channel = std::make_shared<ChannelSource>(context_, member.process, channels_, descriptors[0]);
  member.process->join(static_cast<pid_t>(hello.own_pid), hello.clock_shift);
  member.process->files.set_executable(std::move(descriptors[1]));
  channel->header().doorbell = member.process->own_pid == pid ? getpid() : 0;
  if (pid_t& parent = member.process->info->parent; parent == 0)
    parent = static_cast<pid_t>(hello.own_pid == pid ? hello.parent_pid : 0U - hello.parent_pid);
  if (context_.settings.allocation_distance != 0) {
    if (auto reader =
            AllocationReader::open(context_, member.process, *channel, allocations_, std::move(allocations)))
      member.sources.insert(member.sources.begin(), std::move(reader));
  }
  member.sources.insert(member.sources.begin(), channel);
  if (!is_known) add_member(std::move(made));

  // The process may have started the recording itself, and its request is still in the ledger. Or it may do
  // so at this moment, which a needless write of the state would undo.
  const buffer::RecordingState assumed = channel->header().state;
  drain(members_[pid]);
  if (assumed != context_.state &&
      std::ranges::count(channels_.requests, buffer::EventKind::kStart, &Request::kind) == 0)
    channel->header().state = context_.state;
  context_.pace.hurry_for(clock::now(), PollPace::kThreadStartUp);
}

ProcessSet::Member ProcessSet::make_member(pid_t pid, int64_t start) {
  const auto process = std::make_shared<LiveProcess>(context_.settings, context_.modules, pid, start);
  Member member{process, {}};
  if (can_sample_outside()) {
    member.sources.push_back(make_outside_choice(context_, process));
    member.sources.push_back(std::make_shared<PerfSource>(context_, process, perf_));
    member.sources.push_back(std::make_shared<StopSource>(context_, process, perf_, stopper_));
  }
  member.sources.push_back(make_account_source(context_, process, accounts_));
  if (can_read_proc_) {
    member.sources.push_back(make_census(context_, process));
    if (context_.settings.waits) member.sources.push_back(make_wait_source(context_, process, perf_clocks()));
    member.sources.push_back(make_memory_counters(context_, process));
  }
  return member;
}

void ProcessSet::add_member(Member member) {
  LiveProcess& process = *member.process;
  if (const auto earlier = members_.find(process.pid()); earlier != members_.end()) {
    earlier->second.process->info->replaced = true;
    retire(earlier->second, process.info->start);
  }
  history().current().track(process.main_thread().info);
  // Most children are gone before then, and reading their mappings would be a quarter of what they cost.
  if (!members_.empty()) process.next_file_check = process.info->start + 20 * kMillisecond;
  members_[process.pid()] = std::move(member);
  context_.pace.hurry_for(clock::now(), PollPace::kThreadStartUp);
}

void ProcessSet::end_process(pid_t pid) {
  const auto member = members_.find(pid);
  if (member == members_.end()) return;
  within_memory([&] { retire(member->second, clock::now()); });
  members_.erase(member);
  context_.modules.forget_unused();
}

void ProcessSet::retire(const Member& member, int64_t time) {
  LiveProcess& process = *member.process;
  drain(member);
  if (process.info->end == 0) process.info->end = time;
  process.leaving_since = std::min(process.leaving_since, process.info->end);
  for (const auto& source : member.sources) source->end_process();
  lock_holders_->end_process(process);
  if (process.info->allocations) allocation_totals_.add(*process.info);
  for (auto& [tid, thread] : process.threads) {
    if (thread.info->end == 0) thread.info->end = process.info->end;
  }
  retire_ended_threads(member);
  process.files.release_files();
  process.watch_code(clock::now(), true);
}

void ProcessSet::set_state(buffer::RecordingState state, int64_t time) {
  context_.state = state;
  context_.state_since = time;
  context_.pace.hurry_for(time, PollPace::kThreadStartUp);
  perf_.set_sampling(is_recording());
  for (auto& [pid, member] : members_) {
    member.activity = {};
    for (const auto& source : member.sources) source->follow_state();
  }
}

std::vector<Request> ProcessSet::poll() {
  const int64_t start = clock::now();
  LiveProcess* oldest = nullptr;
  for (const auto& [pid, member] : members_) {
    within_memory([&member = member] {
      drain(member);
      retire_ended_threads(member);
    });
    memory().watch();
    if (oldest == nullptr || member.process->info->serial < oldest->info->serial)
      oldest = member.process.get();
  }
  memory().renew_reserve();
  within_memory([&] { accounts_.poll(start); });
  library_inbox().poll();
  // A process that has loaded a library must hold its file before the inbox lets it go.
  for (const pid_t pid : library_inbox().take_senders()) {
    if (const auto sender = members_.find(pid); sender != members_.end()) {
      LiveProcess& process = *sender->second.process;
      process.has_sent_library = true;
      process.next_file_check = std::min(process.next_file_check, start + 200 * kMillisecond);
    }
  }
  const int64_t cpu_time = clock::thread_cpu_time();
  for (auto& [pid, member] : members_) {
    within_memory([&, &member = member] {
      const int64_t now = clock::now();
      member.process->watch_code(now, is_recording());
      if (!is_recording()) return;
      poll_sources(member, now);
      if (member.process.get() == oldest) energy_.poll(*oldest, now);
    });
  }
  within_memory([&] {
    if (is_recording()) wait_subjects_->poll(start);
    lock_holders_->poll(clock::now());
  });
  context_.pace.end_poll(start, clock::thread_cpu_time() - cpu_time);
  if (history().current_is_full(start)) seal();
  if (start >= next_naming_) name_new_addresses(start);
  return std::exchange(channels_.requests, {});
}

void ProcessSet::show_life(bool has_advanced) {
  for (const auto& [pid, member] : members_) {
    if (const auto* channel = member.find<ChannelSource>())
      ++(has_advanced ? channel->header().advances : channel->header().turns);
  }
}

// Reading debug information is the slow part of writing a file, so it is done while the program runs.
void ProcessSet::name_new_addresses(int64_t now) {
  next_naming_ = now + std::clamp((now - context_.state_since) / 8, 50 * kMillisecond, 250 * kMillisecond);
  StackDecoder::NewAddresses addresses = context_.stacks.take_new_addresses();
  if (addresses.empty()) return;
  namer_.submit([addresses = std::move(addresses)] {
    try {
      for (const auto& [module, offset] : addresses) module->functions_at(offset);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the writer will ask again
    }
  });
}

int64_t ProcessSet::seal() {
  const int64_t drained = clock::now();
  within_memory([&] {
    for (const auto& [pid, member] : members_) drain(member);
    accounts_.flush(drained);
  });
  const int64_t now = clock::now();
  for (const auto& [pid, member] : members_) {
    for (const auto& source : member.sources) source->flush(now);
    for (const auto& [tid, thread] : member.process->threads) history().current().track(thread.info);
    if (const auto& code = member.process->info->generated_code) {
      code->with_symbols([&](symbols::JitSymbols& symbols) {
        symbols.forget_before(history().oldest_time() - 60 * clock::kSecond);
      });
    }
  }
  lock_holders_->flush(now);
  history().seal(now);
  return now;
}

void ProcessSet::begin_window(int64_t time) {
  for (const auto& [pid, member] : members_) {
    if (auto* allocations = member.find<AllocationReader>()) allocations->begin_window(time);
  }
}

Snapshot ProcessSet::snapshot(const Window& window, bool with_allocations) {
  memory().prepare_to_write();
  Snapshot snapshot = history().snapshot(window);
  snapshot.losses[Loss::kProcessesNotSampled] += expected_programs().count_missing(snapshot.window);
  for (Snapshot::Process& process : snapshot.processes) {
    std::erase_if(process.threads, [&](const Snapshot::Thread& thread) {
      return !thread.info.is_main && !context_.settings.wants_thread(thread.info.name);
    });
    const auto live = members_.find(process.info.pid);
    if (live == members_.end() || live->second.process->info->serial != process.info.serial) continue;
    for (const auto& source : live->second.sources) source->add_to(process);
    if (auto* allocations = with_allocations ? live->second.find<AllocationReader>() : nullptr) {
      const auto captured = process.info.allocations = allocations->capture(snapshot.window.to);
      if (captured) history().count_while_held(captured, captured->bytes());
      if (!captured) ++snapshot.losses[Loss::kAllocationsMissing];
      allocation_totals_.add(process.info);
    }
  }
  return snapshot;
}

RecordingFacts ProcessSet::facts() const {
  const bool uses_perf = channels_.uses_perf && !stopper_.was_started();
  return {.command = "",
          .clock = uses_perf ? "perf" : "timer",
          .interval =
              uses_perf ? context_.settings.interval : std::max(context_.settings.interval, clock::tick()),
          .requested_interval = context_.settings.interval,
          .notes = context_.notes.all(),
          .id = id_,
          .start = start_};
}

}  // namespace gyre::collector
