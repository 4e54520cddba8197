// What each event of the ledger and each record of the ring means.
#include <absl/container/inlined_vector.h>

#include "platform/signal_safe/clock_signal.h"
#include "profiler/buffer/stack_encoder.h"
#include "profiler/collector/sources/channel_source.h"

namespace gyre::collector {
namespace {

using buffer::EventKind;
using buffer::MarkerKind;
using buffer::SampleKind;
using buffer::Tag;

constexpr int64_t kLongestSample = 600 * clock::kSecond;
constexpr int64_t kShortestStall = 4 * clock::kMillisecond;
// Polls come often for this long after a program's first span, so that even a short recording sees where each
// kind of span waits.
constexpr int64_t kFirstSpans = 2 * clock::kSecond;

void add_generated_code(LiveProcess& process, const buffer::Event& event, int64_t time) {
  const size_t split = std::min(event.text.find('\0'), event.text.size());
  symbols::JitFunction function;
  function.name = event.text.substr(0, split);
  function.tier = event.text.substr(std::min(split + 1, event.text.size()));
  process.generated_code().with_symbols([&](symbols::JitSymbols& symbols) {
    event.kind == EventKind::kJitAdd ? symbols.add(event.value, event.size, function, time)
                                     : symbols.retire(event.value, time);
  });
}

void add_stall(Segment& segment, const LiveThread& thread, Stall stall) {
  std::vector<Stall>& stalls = segment.track(thread.info).stalls;
  if (stalls.empty() || stalls.back().start != stall.start) segment.append(stalls, stall);
  stalls.back().end = stall.end;
}

}  // namespace

void ChannelSource::apply(const buffer::Event& event, int64_t now) {
  const int64_t time = process_.plausible(event.time, now);
  const auto id = static_cast<pid_t>(event.tid);
  const auto thread = [&]() -> LiveThread& { return process_.thread(id, time); };
  switch (event.kind) {
    case EventKind::kThreadStart:
      context_.pace.hurry_for(now, PollPace::kThreadStartUp);
      thread().has_clock = true;
      thread().is_sampled_outside = process_.is_sampled_outside;
      thread().label_stack = event.value;
      thread().info->start = std::min(thread().info->start, time);
      thread().info->end = 0;
      // Its creator may have named it before it ran. A thread that was there before gyre sends no name.
      if (event.text.empty()) {
        process_.read_name(thread());
      } else if (!threads_[&thread()].is_named) {
        process_.rename(thread(), std::string(event.text));
      }
      history_.current().track(thread().info);
      break;
    case EventKind::kThreadEnd:
      thread().info->end = time;
      thread().info->cpu_time = process_.believable(event.value);
      [[fallthrough]];
    case EventKind::kThreadName:
      threads_[&thread()].is_named = true;
      if (event.kind == EventKind::kThreadName && event.value != 0) {
        process_.set_runtime_name(thread(), event.text);
      } else if (!event.text.empty()) {
        process_.rename(thread(), std::string(event.text));
      }
      break;
    case EventKind::kJitAdd:
    case EventKind::kJitRetire:
      add_generated_code(process_, event, time);
      break;
    case EventKind::kExec:
      if (id == process_.own_pid) process_.leaving_since = event.value != 0 ? time : INT64_MAX;
      if (event.value == 0) {
        pool_.expected_programs.cancel(id, time);
      } else if (context_.settings.children || id == process_.own_pid) {
        pool_.expected_programs.expect(id, process_.plausible(static_cast<int64_t>(event.size), now), now);
      }
      break;
    case EventKind::kAllowPerf:
      if (const auto signal = static_cast<int>(event.value); may_be_clock_signal(signal))
        threads_[&thread()].perf_signal = signal;
      break;
    case EventKind::kProgramStart:
    case EventKind::kProgramEnd:
    case EventKind::kArguments:
    case EventKind::kTitle:
    case EventKind::kNextArguments:
    case EventKind::kChildReaped:
      process_.statements.push_back({event.kind, id, time, event.value, event.size, std::string(event.text)});
      break;
    case EventKind::kDropPerf:
      threads_[&thread()].perf_signal = 0;
      threads_[&thread()].perf_was_tried = false;
      threads_[&thread()].perf_clock = nullptr;
      reply(event.value, 0);
      break;
    default:
      pool_.requests.push_back(
          {process_.pid(), shared_from_this(), event.kind, time, event.value, std::string(event.text)});
  }
}

// What a record has before its stack.
struct ChannelSource::Values {
  // False if the entry is none of these, and so begins the stack.
  bool take(buffer::ProfileEntry entry) {
    const auto number = static_cast<int64_t>(entry.payload());
    switch (entry.tag()) {
      case Tag::kSample:
        sample = static_cast<SampleKind>(number);
        return true;
      case Tag::kMarker:
        marker = entry;
        return true;
      case Tag::kTime:
        time = entry.time_near(time);
        return true;
      case Tag::kCpuTime:
        cpu_time = std::min(number, kLongestSample);
        return true;
      case Tag::kResponsiveness:
        responsiveness = number;
        return true;
      case Tag::kFrameNumber:
        frame_number = number;
        return true;
      case Tag::kLock:
        locks.push_back(entry.payload());
        return true;
      default:
        return false;
    }
  }

  int64_t time;
  std::optional<SampleKind> sample = {};
  std::optional<buffer::ProfileEntry> marker = {};
  int64_t cpu_time = 0;
  int64_t responsiveness = 0;
  uint64_t frame_number = 0;
  absl::InlinedVector<uintptr_t, 4> locks = {};
};

void ChannelSource::decode(const buffer::Record& record, int64_t now) {
  LiveThread& thread = process_.thread(static_cast<pid_t>(record.tid), now);
  Values values{now};
  StackDecoder::Entries stack = record.body;
  while (!stack.empty() && values.take(stack.front())) stack = stack.subspan(1);
  // The record may have been written during this drain, and its exact time tells which spans it is in.
  if (values.time > now) now = clock::now();
  values.time = process_.plausible(values.time, now);
  thread.info->start = std::min(thread.info->start, values.time);
  if (!thread.is_wanted && values.locks.empty()) return;
  if (values.sample && buffer::may_be_deep(stack)) thread.last_deep_sample = now;
  stack = hand_overs_.finish(stack, [this](uint16_t id) { return module(id); });
  if (!values.locks.empty()) add_lock_stacks(thread, values, stack);
  if (!thread.is_wanted) return;
  if (values.responsiveness >= kShortestStall)
    add_stall(history_.current(), thread, {values.time - values.responsiveness, values.time});
  if (values.sample && !thread.is_sampled_outside) {
    thread.last_sampled = now;
    process_.sampled_cpu_time += values.cpu_time;
    add_sample(thread, values, stack);
  }
  if (values.marker) add_marker(thread, values, stack);
}

void ChannelSource::add_sample(LiveThread& thread, const Values& values, StackDecoder::Entries entries) {
  Segment& segment = history_.current();
  uint32_t stack = intern_stack(segment, entries);
  if (values.sample == SampleKind::kNotSampled) {
    stack = segment.push(kNone, {Frame::kNotSampled});
    context_.count_as_unsampled(thread, values.time);
  } else if (stack == kNone) {
    stack = segment.push(kNone, {Frame::kUnwindingFailed});
  } else if (values.sample == SampleKind::kPageFault) {
    stack = segment.push(stack, {Frame::kPageFault});
  } else if (values.sample == SampleKind::kSystemCall) {
    stack = segment.push(stack, {Frame::kSystemCall, 0, stack});
  }
  const Span::Kind kind = values.sample <= SampleKind::kCpuTimer ? Span::kUser : Span::kKernel;
  segment.append(
      segment.track(thread.info).spans,
      {values.time, values.cpu_time, stack, static_cast<uint32_t>(values.frame_number) & 0x3fffffff, kind});
}

// A thread that is not wanted can still hold up one that is.
void ChannelSource::add_lock_stacks(const LiveThread& thread, const Values& values,
                                    StackDecoder::Entries entries) {
  constexpr size_t kMostBetweenPolls = 4096;
  Segment& segment = history_.current();
  uint32_t stack = intern_stack(segment, entries);
  if (stack != kNone && !values.sample) stack = segment.push(stack, {Frame::kWake});
  std::vector<LockStack>& stacks = process_.waits.lock_stacks;
  for (const uintptr_t address : values.locks) {
    if (stack != kNone && stacks.size() < kMostBetweenPolls)
      stacks.push_back({thread.info, address, !values.sample, values.time, segment.serial, stack});
  }
}

void ChannelSource::add_marker(LiveThread& thread, const Values& values, StackDecoder::Entries stack) {
  using Status = buffer::MarkerStore::Status;
  buffer::Marker marker{};
  if (const Status status = mapping_.whole().buffer().find_marker(*values.marker, ring_reader_.position(),
                                                                  *pool_.scratch, marker);
      status != Status::kFound) {
    history_.add_loss(Loss::kMarkersLost, status == Status::kExpired ? 1 : 0, values.time);
    threads_[&thread].open_spans.clear();
    thread.span_state = SpanState::kUnused;
    return;
  }
  if (marker.kind == MarkerKind::kSpanBegin || marker.kind == MarkerKind::kSpan) {
    if (!std::exchange(has_spans_, true)) context_.pace.hurry_for(values.time, kFirstSpans);
    std::vector<Snapshot::OpenSpan>& open_spans = threads_[&thread].open_spans;
    while (!open_spans.empty() && open_spans.back().depth >= marker.depth) open_spans.pop_back();
    thread.span_state = marker.kind == MarkerKind::kSpanBegin || !open_spans.empty() ? SpanState::kInside
                                                                                     : SpanState::kOutside;
    if (marker.kind == MarkerKind::kSpanBegin)
      return open_spans.push_back({std::string(marker.name), values.time, marker.depth});
  }
  Segment& segment = history_.current();
  const auto first_field = static_cast<uint32_t>(segment.fields.size());
  for (const buffer::MarkerField& field : marker.fields) {
    const uint32_t text = field.type == buffer::FieldType::kText ? segment.intern(field.text) : 0;
    segment.append(segment.fields, {field.type, segment.intern(field.key), text, field.number});
  }
  // A counter is one graph, whichever threads set it.
  const LiveThread& owner = marker.kind == MarkerKind::kCounter ? process_.main_thread() : thread;
  segment.append(segment.track(owner.info).markers,
                 {process_.plausible(marker.start, values.time), values.time, segment.intern(marker.name),
                  stack.empty() ? kNone : intern_stack(segment, stack), first_field,
                  static_cast<uint8_t>(marker.fields.size()), marker.kind});
}

}  // namespace gyre::collector
