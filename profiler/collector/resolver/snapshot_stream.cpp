#include "profiler/collector/resolver/snapshot_stream.h"

#include <fmt/format.h>

#include <numeric>

#include "platform/signal_safe/clock.h"
#include "platform/text.h"

namespace gyre::collector {
namespace {

using buffer::MarkerKind;

// Threads and processes that did nothing are listed, unless there are too many to look through.
constexpr size_t kMostEmptyThreads = 64;

static_assert(int{Level::kLiveBytes} == model::Counter::kLiveBytes);
static_assert(static_cast<int>(buffer::FieldType::kText) == model::Field::kText);
static_assert(Span::kWaitForEvents + 1 == model::Span::kWaitForEvents);

bool has_no_events(const Snapshot::Thread& thread) {
  return thread.open_spans.empty() && std::ranges::all_of(thread.parts, [](const Snapshot::Part& part) {
           return part.track->spans.empty() && part.track->absences.empty() && part.track->markers.empty();
         });
}

model::Marker::Kind marker_kind_of(MarkerKind kind) {
  return kind == MarkerKind::kCounter   ? model::Marker::kCounter
         : kind == MarkerKind::kFrame   ? model::Marker::kRenderFrame
         : kind == MarkerKind::kJitNote ? model::Marker::kGeneratedCode
                                        : model::Marker::kPlain;
}

void note_throttling(const Snapshot& snapshot, std::vector<std::string>& notes) {
  std::map<std::string_view, int64_t> by_group;
  for (const auto& segment : snapshot.segments) {
    for (const Throttling& throttling : segment->throttlings) {
      if (snapshot.window.holds(throttling.time))
        by_group[segment->strings[throttling.group]] += throttling.duration;
    }
  }
  for (const auto& [group, time] : by_group) {
    notes.push_back(fmt::format(
        "threads waited for a CPU because the control group {} was throttled, for {:.0f} ms over all CPUs",
        valid_utf8(group), time / 1e6));
  }
}

}  // namespace

SnapshotStream::SnapshotStream(const Snapshot& snapshot, const RecordingFacts& facts)
    : snapshot_(snapshot),
      plan_(snapshot, facts.interval, facts.wait_sample_budget),
      balance_(snapshot, facts.interval),
      allocation_budget_(allocation_budget(snapshot)),
      most_stacks_(most_named_stacks(snapshot.history_limit)),
      most_events_(most_stacks_ / 4) {
  timespec wall{};
  clock_gettime(CLOCK_REALTIME, &wall);
  profile_.files.push_back({.product = facts.command,
                            .interval = facts.interval / 1e6,
                            .epoch = (clock::from_timespec(wall) - clock::now() + snapshot.window.from) / 1e6,
                            .end = since_start(snapshot.window.to),
                            .notes = facts.notes,
                            .recording = fmt::format("{:016x}", facts.id),
                            .window_start = std::max<int64_t>(snapshot.window.from - facts.start, 0) / 1e6,
                            .clock = facts.clock,
                            .requested_interval = facts.requested_interval / 1e6});
  note_throttling(snapshot, profile_.files.front().notes);
  for (int cause = 0; cause < Loss::kCauses; ++cause)
    model::add_loss(profile_.files.front(), static_cast<Loss::Cause>(cause), snapshot.losses[cause]);

  for (const Snapshot::Process& process : snapshot.processes) {
    if (!balance_.of(process).is_only_a_prelude) processes_left_.push_back(&process);
  }
  static const Snapshot::Process nobody{};
  if (processes_left_.empty()) processes_left_.push_back(&nobody);
  std::ranges::reverse(processes_left_);
}

bool SnapshotStream::is_empty(const Snapshot::Thread& thread) const {
  return has_no_events(thread) && !balance_.of(thread).has_gap_rows();
}

double SnapshotStream::since_start(int64_t time) const {
  const Window& window = snapshot_.window;
  return (std::clamp(time, window.from, window.to) - window.from) / 1e6;
}

std::optional<double> SnapshotStream::end_time(int64_t end) const {
  return end == 0 || end > snapshot_.window.to ? std::nullopt : std::optional(since_start(end));
}

bool SnapshotStream::next_process() {
  if (processes_left_.empty()) return false;
  part_ = nullptr;
  profile_.threads.clear();
  sources_.clear();
  thread_of_tid_.clear();
  allocations_ = {};
  add_process(*processes_left_.back());
  processes_left_.pop_back();
  return true;
}

void SnapshotStream::add_process(const Snapshot::Process& process) {
  const ProcessInfo& info = process.info;
  process_ = &info;
  if (info.generated_code)
    info.generated_code->with_symbols([](symbols::JitSymbols& symbols) { symbols.poll(clock::now()); });
  profile_.processes = {process_facts_.describe(process, balance_)};
  profile_.processes.front().end = end_time(info.end);
  if (info.allocations) {
    profile_.processes.front().serial = std::to_string(info.serial);
    profile_.processes.front().family = std::to_string(info.allocations->family);
    profile_.processes.front().generation = info.allocations->generation;
  }
  allocations_ = AllocationEvents(info, snapshot_.window, allocation_budget_);
  const auto empty_threads =
      std::ranges::count_if(process.threads, [&](const auto& one) { return is_empty(one); });
  const bool lists_empty = static_cast<size_t>(empty_threads) <= kMostEmptyThreads;
  for (const Snapshot::Thread& thread : process.threads) {
    if (thread.info.is_main || lists_empty || !is_empty(thread)) add_thread(thread);
  }
  if (!process.threads.empty()) add_counters(process.threads.front());
  tally_.add_process(profile_);
}

void SnapshotStream::add_thread(const Snapshot::Thread& source) {
  thread_of_tid_[source.info.tid] = sources_.size();
  sources_.push_back(&source);
  model::Thread& thread = profile_.threads.emplace_back();
  thread.name = source.info.name;
  thread.tid = unique_id(source.info.tid, tid_uses_);
  thread.is_main = source.info.is_main;
  thread.start = since_start(balance_.of(source).start);
  thread.end = end_time(source.info.end);
  const int64_t zero = snapshot_.window.from;
  for (const auto& [segment, track] : source.parts) {
    for (const Stall& stall : track->stalls)
      thread.stalls.push_back({(stall.start - zero) / 1e6, (stall.end - zero) / 1e6});
  }
}

void SnapshotStream::add_counters(const Snapshot::Thread& main_thread) {
  for (const Level::Kind kind : {Level::kRss, Level::kUss, Level::kEnergy, Level::kLiveBytes}) {
    model::Counter counter{static_cast<model::Counter::Kind>(kind), {}};
    for (const auto& [segment, track] : main_thread.parts) {
      for (const Level& level : track->levels) {
        if (level.kind == kind && snapshot_.window.holds(level.time))
          counter.readings.push_back({since_start(level.time), static_cast<int64_t>(level.value)});
      }
    }
    if (!counter.readings.empty()) profile_.processes.front().counters.push_back(std::move(counter));
  }
}

void SnapshotStream::read(uint32_t thread, const Visit& visit) {
  if (part_ != nullptr) {
    // Assigning frees the memory, which clearing would keep.
    part_->spans.list = std::vector<model::Span>();
    part_->markers = std::vector<model::Marker>();
    part_->fields = std::vector<model::Field>();
    part_->holds = std::vector<model::Hold>();
    part_->allocations = std::vector<model::Allocation>();
  }
  thread_ = thread;
  part_ = &profile_.threads[thread];
  tally_.begin_thread();
  is_first_walk_ = is_one_part_ = true;
  stack_numbers_.clear();
  stacks_forgotten_ = 0;
  resolver_.forget_stacks();
  visit_ = [&](const model::Thread& part, bool stacks_end) {
    tally_.add_part(profile_, part, stacks_end);
    visit(part, stacks_end);
  };
  for (const List list : {kHolds, kSpans, kMarkersAndAllocations}) {
    first_stack_numbers_[list] = stack_numbers_.size();
    walk(list);
  }
  visit_(*part_, true);
}

void SnapshotStream::read_again(List list, const std::function<void(const model::Thread&)>& visit) {
  if (is_one_part_) return visit(*part_);
  is_first_walk_ = false;
  next_stack_number_ = first_stack_numbers_[list];
  resolver_.forget_stacks();
  visit_ = [&](const model::Thread& part, bool /*stacks_end*/) { visit(part); };
  clear_part();
  walk(list);
  visit(*part_);
}

void SnapshotStream::walk(List list) {
  const Snapshot::Thread& source = *sources_[thread_];
  if (list == kSpans) return add_spans(source);
  if (list == kMarkersAndAllocations) return add_markers_and_allocations(source);
  for (const auto& [segment, track] : source.parts) {
    for (const StoredHold& hold : track->holds) add_hold(*segment, hold);
  }
}

void SnapshotStream::add_markers_and_allocations(const Snapshot::Thread& source) {
  for (const auto& [segment, track] : source.parts) {
    for (const StoredMarker& marker : track->markers) {
      if (snapshot_.window.holds(marker.time)) add_marker(*segment, marker);
    }
  }
  for (const Snapshot::OpenSpan& span : source.open_spans) {
    if (span.start <= snapshot_.window.to)
      part_->markers.push_back({span.name, since_start(span.start), profile_.files.front().end, false, true});
  }
  if (source.info.is_main) {
    using Event = AllocationEvents::Event;
    for (const auto& [time, kind, index] : allocations_.events) {
      if (kind != Event::kFree) add_allocation(allocations_.lifetimes[index], time, false);
      if (kind != Event::kAllocation) add_allocation(allocations_.lifetimes[index], time, true);
    }
  }
}

void SnapshotStream::add_spans(const Snapshot::Thread& source) {
  BalancedSpans balanced(balance_.of(source));
  int64_t last_time = source.info.start;
  plan_.for_each_span(source, most_events_, [&](PlacedSpan placed) {
    Span& span = placed.span;
    // A gap was noticed after its time was used, which cannot have been during a wait.
    const int64_t latest =
        span.is_wait() ? std::midpoint(std::max(placed.earliest, last_time), last_time) : span.time;
    for (const CpuBalance::GapRows& gap : balanced.take_gaps(span.time)) add_gap(gap, latest);
    last_time = span.time;
    if (!span.is_wait()) {
      const CpuBalance::Rows rows =
          balanced.scale({balance_.duration_of(span, source.info), placed.intervals});
      span.duration = rows.cpu_time;
      placed.intervals = rows.intervals;
    }
    add_span(placed);
  });
  const int64_t end = source.info.end != 0 ? std::max(source.info.end, last_time) : INT64_MAX;
  for (const CpuBalance::GapRows& gap : balanced.take_gaps(INT64_MAX)) add_gap(gap, end);
}

void SnapshotStream::add_gap(const CpuBalance::GapRows& gap, int64_t latest) {
  if (gap.rows.intervals == 0) return;
  make_room();
  if (is_first_walk_) stack_numbers_.push_back(stacks_forgotten_ + resolver_.resolve(gap.gap).index);
  part_->spans.list.push_back({.time = since_start(std::min(gap.time, latest)),
                               .cpu_ns = static_cast<double>(gap.rows.cpu_time),
                               .intervals = static_cast<double>(gap.rows.intervals),
                               .stack = is_first_walk_ ? stack_numbers_.back() - stacks_forgotten_
                                                       : stack_numbers_[next_stack_number_++],
                               .samples = static_cast<uint32_t>(balance_.samples_of(gap)),
                               .activity = model::Span::kKernel});
}

// Ends the part if it is full. Call it before adding each event.
void SnapshotStream::make_room() {
  const bool stacks_end = profile_.stacks.size() >= most_stacks_;
  const size_t events = part_->spans.list.size() + part_->markers.size() + part_->fields.size() +
                        part_->holds.size() + part_->allocations.size();
  if (!stacks_end && events < most_events_) return;
  visit_(*part_, stacks_end);
  is_one_part_ = false;
  clear_part();
  if (!stacks_end) return;
  stacks_forgotten_ += profile_.stacks.size();
  resolver_.forget_stacks();
}

void SnapshotStream::clear_part() {
  part_->spans.list.clear();
  part_->markers.clear();
  part_->fields.clear();
  part_->holds.clear();
  part_->allocations.clear();
}

StackResolver::Stack SnapshotStream::resolve(const Segment& segment, uint32_t node, int64_t time,
                                             GeneratedCode* other_code) {
  if (node == kNone) return {};
  if (!is_first_walk_) return {stack_numbers_[next_stack_number_++]};
  const StackResolver::Stack stack = resolver_.resolve(
      segment, node, other_code != nullptr ? other_code : process_->generated_code.get(), time);
  stack_numbers_.push_back(stacks_forgotten_ + stack.index);
  return stack;
}

StackResolver::Stack SnapshotStream::resolve(const PlacedSpan& placed) {
  if (!placed.leaf) return resolve(*placed.segment, placed.span.stack, placed.seen);
  if (!is_first_walk_) return {stack_numbers_[next_stack_number_++]};
  StackResolver::Stack stack;
  if (placed.span.stack != kNone)
    stack =
        resolver_.resolve(*placed.segment, placed.span.stack, process_->generated_code.get(), placed.seen);
  stack = resolver_.with_leaf(stack, *placed.leaf);
  stack_numbers_.push_back(stacks_forgotten_ + stack.index);
  return stack;
}

void SnapshotStream::add_span(const PlacedSpan& placed) {
  make_room();
  const Span& span = placed.span;
  const int64_t intervals = placed.intervals;
  const StackResolver::Stack stack = resolve(placed);
  const int64_t samples = plan_.samples_of(placed);
  part_->spans.list.push_back({.time = since_start(span.time),
                               .cpu_ns = span.is_wait() ? 0 : static_cast<double>(span.duration),
                               .intervals = static_cast<double>(intervals),
                               .stack = stack.index,
                               .samples = static_cast<uint32_t>(samples),
                               .frame_number = span.frame_number,
                               .activity = static_cast<model::Span::Activity>(span.kind + 1),
                               .earliest = since_start(placed.earliest)});
  if (!is_first_walk_) return;
  model::File& file = profile_.files.front();
  if (samples < intervals) model::add_loss(file, Loss::kWaitsThinned, intervals - samples);
  if (stack.is_cut) model::add_loss(file, Loss::kStackCut, samples);
  if (stack.lacks_runtime_frames) model::add_loss(file, Loss::kRuntimeFramesLost, samples);
  if (stack.has_failed) model::add_loss(file, Loss::kUnwindFailed, samples);
}

void SnapshotStream::add_marker(const Segment& segment, const StoredMarker& marker) {
  make_room();
  const bool is_open = marker.kind == MarkerKind::kSpanBegin;
  const bool is_instant = !is_open && marker.kind != MarkerKind::kSpan && marker.kind != MarkerKind::kFrame;
  part_->markers.push_back(
      {.name = segment.strings[marker.name],
       .start = since_start(is_instant ? marker.time : std::min(marker.start, marker.time)),
       .end = since_start(marker.time),
       .instant = is_instant,
       .unfinished = is_open,
       .kind = marker_kind_of(marker.kind),
       .field_count = marker.field_count,
       .first_field = static_cast<uint32_t>(part_->fields.size()),
       .stack = resolve(segment, marker.stack, marker.time).index});
  for (const StoredField& field : std::span(segment.fields).subspan(marker.first_field, marker.field_count)) {
    const auto type = static_cast<model::Field::Type>(field.type);
    part_->fields.push_back({type, segment.strings[field.key],
                             type == model::Field::kText ? segment.strings[field.text] : "",
                             type == model::Field::kDuration ? field.number / 1e6 : field.number});
  }
}

void SnapshotStream::add_hold(const Segment& segment, const StoredHold& hold) {
  const std::string_view lock = resolver_.lock_name(segment, hold);
  if (lock.empty() || hold.start > snapshot_.window.to || hold.end < snapshot_.window.from) return;
  make_room();
  const Holder& holder = segment.holders[hold.holder];
  part_->holds.push_back({.time = {since_start(hold.start), since_start(hold.end)},
                          .lock = lock,
                          .holder = resolver_.keep(holder.name),
                          .holder_tid = holder.tid,
                          .stack = resolve(segment, hold.stack, hold.end, holder.code.get()).index,
                          .is_deadlock = hold.is_deadlock});
}

void SnapshotStream::add_allocation(const Lifetime& lifetime, int64_t time, bool is_free) {
  make_room();
  const Segment& segment = process_->allocations->stacks;
  const uint32_t node = caller_of_allocator(segment, is_free ? lifetime.freeing_stack : lifetime.stack);
  const bool is_older = !is_free && !lifetime.is_turnover() && lifetime.start <= snapshot_.window.from;
  const auto thread = thread_of_tid_.find(lifetime.tid);
  part_->allocations.push_back({.time = since_start(std::max(time, process_->start)),
                                .bytes = static_cast<double>(lifetime.bytes) * (is_free ? -1 : 1),
                                .blocks = lifetime.count,
                                .address = lifetime.address,
                                .stack = resolve(segment, node, time).index,
                                .thread = thread == thread_of_tid_.end() ? thread_ : thread->second,
                                .tid = lifetime.tid,
                                .origin = !is_older ? model::Origin::kHere
                                          : lifetime.start == Lifetime::kInherited
                                              ? model::Origin::kParent
                                              : model::Origin::kEarlier});
}

}  // namespace gyre::collector
