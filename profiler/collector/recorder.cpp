#include "profiler/collector/recorder.h"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "profiler/collector/sources/census.h"
#include "profiler/collector/sources/ledger_events.h"

namespace gyre::collector {
namespace {

using buffer::EventKind;
using buffer::RecordingState;
using buffer::RecordKind;
using clock::kMillisecond;

// After unshare, /proc can be that of another pid namespace, where the same numbers are strangers.
bool proc_is_of_this_namespace() {
  std::error_code missing;
  return std::filesystem::read_symlink("/proc/self", missing) == std::to_string(getpid());
}

}  // namespace

Recorder::Recorder(const Settings& settings, Notes& notes)
    : settings_(settings),
      notes_(notes),
      history_(settings.history_bytes, settings.history_duration, clock::now()),
      id_(std::random_device()() ^ static_cast<uint64_t>(clock::now()) << 32),
      start_(history_.oldest_time()),
      // The CPU timer alone is enough for an interval of a tick or more.
      uses_perf_(settings.clock == ClockChoice::kPerf ||
                 (settings.clock == ClockChoice::kAuto && settings.interval < clock::tick())),
      can_read_proc_(proc_is_of_this_namespace()) {
  if (!can_read_proc_)
    notes_.add("proc", "waits and counters are not recorded: /proc is missing, or of another pid namespace");
  if (settings.clock == ClockChoice::kPerf && perf_clocks_.refusal()) {
    notes_.add("perf", fmt::format("GYRE_CLOCK=perf is refused ({}); the CPU timer is used",
                                   *perf_clocks_.refusal()));
    uses_perf_ = false;
  }
}

template <class Work>
bool Recorder::within_memory(Work work) try {
  work();
  return true;
} catch (const std::bad_alloc&) {
  memory_.shed();
  return false;
}

bool Recorder::add_process(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
  const int64_t now = clock::now();
  // A parent knows its child by one of the first two, depending on which pid namespace it is in.
  for (const pid_t id : {pid, static_cast<pid_t>(hello.own_pid), static_cast<pid_t>(0U - hello.parent_pid)})
    expected_programs_.note_hello(id, hello.time, now);
  bool has_joined = false;
  try {
    has_joined = (processes_.empty() || processes_.contains(pid) || memory_.has_room_for_process()) &&
                 within_memory([&] { take_in(pid, hello, std::move(descriptors)); });
  } catch (const Error& error) {
    notes_.add("channel", fmt::format("process {} is not sampled: {}", pid, error.what()));
  }
  if (!has_joined) history_.add_loss(Loss::kProcessesNotSampled, 1, now);
  return has_joined;
}

void Recorder::take_in(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
  if (const double error = (static_cast<double>(clock::epoch()) - hello.clock_epoch) / 1e9;
      std::abs(error) > 0.01) {
    notes_.add("clock",
               fmt::format("samples of process {} may be missing or misplaced: its clock is {:+.2f} s off, "
                           "as in a time namespace that has no /proc",
                           pid, error));
  }
  UniqueFd allocations;
  if (hello.has_allocations != 0 && !descriptors.empty()) {
    allocations = std::move(descriptors.back());
    descriptors.pop_back();
  }
  auto process = std::make_shared<LiveProcess>(settings_, module_cache_, pid, hello, std::move(descriptors));
  if (settings_.allocation_distance != 0)
    process->allocations = AllocationReader::open(std::move(allocations), *process, allocation_pool_, notes_);
  if (const auto earlier = processes_.find(pid); earlier != processes_.end()) {
    earlier->second->info->replaced = true;
    retire(earlier->second, process->info->start);
  }
  process->channel.header().doorbell = process->own_pid == pid ? getpid() : 0;
  // The process may have started the recording itself, and its request is still in the ledger.
  drain(process);
  const auto starts = [&](const Request& request) { return request.kind == EventKind::kStart; };
  if (std::ranges::none_of(requests_, starts)) process->channel.header().state = state_;
  history_.current().track(process->main_thread().info);
  // Most children are gone before then, and reading their mappings would be a quarter of what they cost.
  if (!processes_.empty()) process->next_file_check = process->info->start + 20 * kMillisecond;
  processes_[pid] = std::move(process);
  pace_.hurry_for(clock::now(), PollPace::kThreadStartUp);
}

void Recorder::end_process(pid_t pid) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  within_memory([&] { retire(process->second, clock::now()); });
  processes_.erase(process);
  module_cache_.forget_unused();
}

void Recorder::retire(const std::shared_ptr<LiveProcess>& process, int64_t time) {
  drain(process);
  process->ring_reader.give_up_on_holes();
  count_losses(*process, clock::now());
  if (process->info->end == 0) process->info->end = time;
  if (const auto reader = std::exchange(process->allocations, nullptr)) {
    const auto last = process->info->allocations = capture_allocations(*reader, process->info->end);
    history_.current().track(process->main_thread().info);
    if (last) history_.current().charge(last->bytes());
    allocation_totals_.add(*process->info);
  }
  for (auto& [tid, thread] : process->threads) {
    if (thread.info->end == 0) thread.info->end = process->info->end;
  }
  retire_ended_threads(*process);
  process->files.release_files();
  if (process->info->generated_code)
    process->generated_code().with_symbols([&](symbols::JitSymbols& symbols) { symbols.poll(clock::now()); });
}

std::shared_ptr<const Allocations> Recorder::capture_allocations(AllocationReader& reader, int64_t to) {
  std::shared_ptr<const Allocations> allocations;
  if (!within_memory([&] { allocations = reader.capture(decoder_, to); }))
    notes_.add("allocation memory",
               "the allocations of a process are missing: the collector ran out of memory");
  return allocations;
}

void Recorder::set_state(RecordingState state, int64_t time) {
  state_ = state;
  recording_since_ = time;
  pace_.hurry_for(time, PollPace::kThreadStartUp);
  for (const auto& [pid, process] : processes_) {
    process->channel.header().state = state;
    process->next_census = 0;
    process->rss = process->uss = {};
    for (auto& [tid, thread] : process->threads) {
      thread.perf_clock = nullptr;
      thread.perf_was_tried = thread.is_counted_as_lost = false;
      thread.cpu_time_at_census = -1;
      thread.wait = {};
      if (state == RecordingState::kRecording) continue;
      thread.has_run = false;
      thread.open_spans.clear();
    }
  }
}

// The ledger comes first: a thread's start is in it before its samples are in the ring.
void Recorder::drain(const std::shared_ptr<LiveProcess>& process) {
  const buffer::Channel& channel = process->channel;
  channel.ledger().drain(process->ledger_reader,
                         [&](const buffer::Event& event) { apply(process, event, clock::now()); });
  const uint64_t before = process->ring_reader.position();
  int64_t now = clock::now();
  if (is_recording() && channel.header().heartbeat < now - buffer::kLongestAbsence) {
    notes_.add("absence", fmt::format("samples may be missing: the collector was stopped or held up for over "
                                      "{} s, after which processes take none",
                                      buffer::kLongestAbsence / clock::kSecond));
  }
  unsigned records = 0;
  process->ring_reader.drain([&](const buffer::Record& record) {
    if (records++ % 1024 == 0) {
      channel.header().heartbeat = now = clock::now();
      if (history_.current_is_full(now)) history_.seal(now);
    }
    decoder_.decode(*process, record, now);
  });
  if (const uint64_t words = process->ring_reader.position() - before; words > 0) {
    process->prepare_ring(2 * words);
    pace_.note_fill(static_cast<double>(words) / channel.buffer().ring().capacity(), now);
  }
  if (process->allocations) process->allocations->poll(history_, clock::now());
  channel.header().heartbeat = now;
  count_losses(*process, now);
}

void Recorder::apply(const std::shared_ptr<LiveProcess>& process, const buffer::Event& event, int64_t now) {
  const int64_t time = process->plausible(event.time, now);
  if (event.kind == EventKind::kThreadStart) pace_.hurry_for(now, PollPace::kThreadStartUp);
  if (const auto pid = static_cast<pid_t>(event.tid);
      event.kind == EventKind::kExec && (settings_.children || pid == process->own_pid)) {
    event.value != 0
        ? expected_programs_.expect(pid, process->plausible(static_cast<int64_t>(event.size), now), now)
        : expected_programs_.cancel(pid);
  }
  if (!apply_event(*process, event, time, history_, waits_))
    requests_.push_back({process, event.kind, time, event.value, std::string(event.text)});
}

void Recorder::count_losses(LiveProcess& process, int64_t now) {
  const auto add = [&](Loss::Cause cause, auto& counted, auto total) {
    constexpr uint64_t kBelievable = uint64_t{1} << 40;
    if (total <= counted || total > kBelievable) return false;
    history_.add_loss(cause, total - std::exchange(counted, total),
                      std::max(process.info->start, std::min(now, pace_.last_poll())));
    return true;
  };
  add(Loss::kProcessesNotSampled, process.children_lost,
      process.channel.header().children_not_sampled.load());
  add(Loss::kRingLapped, process.samples_lost, process.ring_reader.lost(RecordKind::kSample));
  if (add(Loss::kMarkersLost, process.markers_lost, process.ring_reader.lost(RecordKind::kMarker))) {
    for (auto& [tid, thread] : process.threads)
      thread.open_spans.clear();  // their ends may be among the lost
  }
}

void Recorder::retire_ended_threads(LiveProcess& process) {
  absl::erase_if(process.threads, [&](auto& entry) {
    LiveThread& thread = entry.second;
    if (thread.info->end == 0) return false;
    waits_.flush(process, thread, thread.info->end);
    thread.wait = {};
    Segment& segment = history_.current();
    for (const Snapshot::OpenSpan& span : std::exchange(thread.open_spans, {})) {
      segment.append(segment.track(thread.info).markers,
                     {span.start, thread.info->end, segment.intern(span.name), kNone, 0, 0,
                      buffer::MarkerKind::kSpanBegin});
    }
    return !thread.info->is_main;  // which carries the counters
  });
}

// Only threads that run get one, so that idle and short-lived threads cost nothing.
void Recorder::start_perf_clocks(LiveProcess& process) {
  for (auto& [tid, thread] : process.threads) {
    if (!uses_perf_) return;
    if (!thread.has_run || thread.perf_is_barred || thread.info->end != 0 ||
        std::exchange(thread.perf_was_tried, true))
      continue;
    thread.perf_clock = perf_clocks_.start(process.pid(), thread.info->tid, settings_.interval, SIGURG);
    uses_perf_ = !perf_clocks_.refusal();
  }
}

void Recorder::watch(LiveProcess& process, int64_t now) {
  process.channel.header().state = state_;
  if (!process.is_leaving) start_perf_clocks(process);
  if (process.info->generated_code) {
    process.generated_code().with_symbols([&](symbols::JitSymbols& symbols) { symbols.poll(now); });
  }
  if (!can_read_proc_) return;
  take_census(process, history_, settings_.interval, now);
  if (settings_.waits && waits_.poll(process, recording_since_, now, false))
    pace_.hurry_for(now, 500 * kMillisecond);
  counters_.poll(process, process.info->serial == first_serial_, now);
}

std::vector<Request> Recorder::poll() {
  const int64_t start = clock::now();
  pace_.begin_poll();
  first_serial_ = UINT64_MAX;
  for (const auto& [pid, process] : processes_) {
    within_memory([&, &process = process] {
      drain(process);
      retire_ended_threads(*process);
    });
    memory_.watch();
    first_serial_ = std::min(first_serial_, process->info->serial);
  }
  library_inbox().poll();
  // A process that has loaded a library must hold its file before the inbox lets it go.
  for (const pid_t pid : library_inbox().take_senders()) {
    if (const auto sender = processes_.find(pid); sender != processes_.end())
      sender->second->next_file_check = std::min(sender->second->next_file_check, start + 200 * kMillisecond);
  }
  const int64_t cpu_time = clock::thread_cpu_time();
  for (const auto& [pid, process] : processes_) {
    const int64_t now = clock::now();
    if (now >= process->next_file_check && !process->is_leaving) {
      process->files.hold_mapped_files();
      process->next_file_check =
          now + std::clamp(now - process->info->start, 20 * kMillisecond, 10 * clock::kSecond);
    }
    if (is_recording()) within_memory([&, &process = process] { watch(*process, now); });
  }
  pace_.end_poll(start, clock::thread_cpu_time() - cpu_time);
  if (history_.current_is_full(start)) seal();
  if (start >= next_naming_) name_new_addresses(start);
  return std::exchange(requests_, {});
}

void Recorder::show_life(bool has_advanced) {
  for (const auto& [pid, process] : processes_) {
    buffer::ChannelHeader& header = process->channel.header();
    ++(has_advanced ? header.advances : header.turns);
  }
}

// Reading debug information is the slow part of writing a file, so it is done while the program runs.
void Recorder::name_new_addresses(int64_t now) {
  next_naming_ = now + std::clamp((now - recording_since_) / 8, 50 * kMillisecond, 250 * kMillisecond);
  RecordDecoder::NewAddresses addresses = decoder_.take_new_addresses();
  if (addresses.empty()) return;
  namer_.submit([addresses = std::move(addresses)] {
    try {
      for (const auto& [module, offset] : addresses) module->functions_at(offset);
    } catch (
        const std::exception&) {  // NOLINT(bugprone-empty-catch): the writer asks again for what it needs
    }
  });
}

int64_t Recorder::seal() {
  const int64_t now = clock::now();
  for (const auto& [pid, process] : processes_) {
    if (is_recording() && settings_.waits && can_read_proc_)
      waits_.poll(*process, recording_since_, now, true);
    for (auto& [tid, thread] : process->threads) {
      waits_.flush(*process, thread, process->info->end != 0 ? process->info->end : now);
      history_.current().track(thread.info);
    }
    if (process->info->generated_code) {
      process->generated_code().with_symbols([&](symbols::JitSymbols& symbols) {
        symbols.forget_before(history_.oldest_time() - 60 * clock::kSecond);
      });
    }
  }
  history_.seal(now);
  return now;
}

void Recorder::begin_window(int64_t time) {
  for (const auto& [pid, process] : processes_) {
    if (process->allocations) process->allocations->begin_window(time);
  }
}

Snapshot Recorder::snapshot(const Window& window, bool with_allocations) {
  memory_.prepare_to_write();
  Snapshot snapshot = history_.snapshot(window);
  snapshot.losses[Loss::kProcessesNotSampled] += expected_programs_.count_missing(snapshot.window);
  for (Snapshot::Process& process : snapshot.processes) {
    std::erase_if(process.threads, [&](const Snapshot::Thread& thread) {
      return !thread.info.is_main && !settings_.wants_thread(thread.info.name);
    });
    const auto live = processes_.find(process.info.pid);
    if (live == processes_.end()) continue;
    if (with_allocations && live->second->allocations && live->second->info->serial == process.info.serial) {
      const auto captured = process.info.allocations =
          capture_allocations(*live->second->allocations, snapshot.window.to);
      if (captured) history_.count_while_held(captured, captured->bytes());
      allocation_totals_.add(process.info);
    }
    absl::flat_hash_map<uint64_t, const LiveThread*> by_serial;
    for (const auto& [tid, thread] : live->second->threads) by_serial[thread.info->serial] = &thread;
    for (Snapshot::Thread& thread : process.threads) {
      if (const LiveThread* found = by_serial[thread.info.serial]) thread.open_spans = found->open_spans;
    }
  }
  return snapshot;
}

RecordingFacts Recorder::facts() const {
  return {.command = "",
          .clock = uses_perf_ ? "perf" : "timer",
          .interval = uses_perf_ ? settings_.interval : std::max(settings_.interval, clock::tick()),
          .requested_interval = settings_.interval,
          .notes = notes_.all(),
          .id = id_,
          .start = start_};
}

}  // namespace gyre::collector
