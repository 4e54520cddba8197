#include "profiler/collector/sources/record_decoder.h"

#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

using buffer::MarkerKind;
using buffer::ProfileEntry;
using buffer::SampleKind;
using buffer::Tag;

constexpr int64_t kLongestSample = 600 * clock::kSecond;
constexpr int64_t kShortestStall = 4 * clock::kMillisecond;

uint32_t take_string(Segment& segment, const ProfileEntry*& next, const ProfileEntry* end) {
  char text[buffer::kMaxDynamicString];
  return segment.intern(std::string(buffer::take_dynamic_string(next, end, text)));
}

Frame take_label(Segment& segment, const ProfileEntry*& next, const ProfileEntry* end) {
  const uint32_t name = take_string(segment, next, end);
  const auto line = static_cast<uint32_t>(next != end && next->tag() == Tag::kLine ? next++->payload() : 0);
  const uint32_t category =
      next != end && next->tag() == Tag::kCategory ? take_string(segment, next, end) : segment.intern("");
  return {Frame::kLabel, name, uint64_t{category} << 32 | line};
}

}  // namespace

void RecordDecoder::decode(LiveProcess& process, const buffer::Record& record, int64_t now) {
  LiveThread& thread = process.thread(static_cast<pid_t>(record.tid), now);
  Values values{.sample = {}, .marker = {}, .time = now};
  const Entries stack = read_values(process, thread, record.body, now, values);
  thread.info->start = std::min(thread.info->start, values.time);
  thread.was_sampled |= values.sample.has_value();
  if (!thread.is_wanted) return;
  if (values.responsiveness >= kShortestStall) add_stall(thread, values);
  if (values.sample) add_sample(process, thread, values, stack);
  if (values.marker) add_marker(process, thread, values, stack);
}

RecordDecoder::Entries RecordDecoder::read_values(LiveProcess& process, LiveThread& thread, Entries body,
                                                  int64_t now, Values& values) {
  Segment& segment = history_.current();
  const auto add_level = [&](Level::Kind kind, uint64_t value) {
    segment.append(segment.track(thread.info).levels, {values.time, value, kind});
  };
  for (; !body.empty(); body = body.subspan(1)) {
    const ProfileEntry entry = body.front();
    const auto number = static_cast<int64_t>(entry.payload());
    switch (entry.tag()) {
      case Tag::kSample:
        values.sample = static_cast<SampleKind>(number);
        break;
      case Tag::kMarker:
        values.marker = entry;
        break;
      case Tag::kTime:
        values.time = process.plausible(entry.time_near(now), now);
        break;
      case Tag::kCpuTime:
        values.cpu_time = std::min(number, kLongestSample);
        break;
      case Tag::kResponsiveness:
        values.responsiveness = number;
        break;
      case Tag::kFrameNumber:
        values.frame_number = number;
        break;
      case Tag::kRss:
        add_level(Level::kRss, number);
        break;
      case Tag::kUss:
        add_level(Level::kUss, number);
        break;
      case Tag::kPower:
        add_level(Level::kEnergy, number);
        break;
      default:
        return body;
    }
  }
  return body;
}

void RecordDecoder::decode_frames(Segment& segment, LiveProcess& process, Entries stack, bool remote) {
  frames_.clear();
  uint16_t last_id = 0;
  const PlacedModule* placed = nullptr;
  uint32_t owner = 0;
  const ProfileEntry* const end = stack.data() + stack.size();
  for (const ProfileEntry* next = stack.data(); next != end;) {
    if (next->tag() == Tag::kCodeLocation) {
      frames_.push_back(take_label(segment, next, end));
      continue;
    }
    const ProfileEntry entry = *next++;
    if (entry.tag() == Tag::kLooseLocation) {
      process.generated_code();
      frames_.push_back({Frame::kLoose, 0, entry.payload()});
    } else if (entry.tag() == Tag::kGap) {
      frames_.push_back({entry == ProfileEntry(Tag::kGap, buffer::Gap::kFramesCut)
                             ? Frame::kFramesCut
                             : Frame::kUnwindingFailed});
    } else if (entry.tag() == Tag::kLocation) {
      if (std::exchange(last_id, entry.module()) != entry.module()) {
        placed = remote ? process.remote_module(last_id) : process.module(last_id);
        if (placed != nullptr) owner = segment.modules.intern(placed->module);
      }
      // gyre's wrappers are not part of the program's stacks, but time spent in gyre itself shows.
      if (placed != nullptr && (!placed->is_gyre || frames_.empty()))
        frames_.push_back({Frame::kNative, owner, entry.offset_from(placed->start)});
    }
  }
}

uint32_t RecordDecoder::intern_stack(Segment& segment, LiveProcess& process, Entries stack, bool remote) {
  decode_frames(segment, process, stack, remote);
  if (std::exchange(last_segment_, segment.serial) != segment.serial) last_stack_.clear();
  auto frame = frames_.rbegin();
  size_t shared = 0;
  for (; frame != frames_.rend() && shared < last_stack_.size() && last_stack_[shared].first == *frame;
       ++frame)
    ++shared;
  last_stack_.resize(shared, {{Frame::kNotSampled}, kNone});

  uint32_t node = shared == 0 ? kNone : last_stack_.back().second;
  for (; frame != frames_.rend(); ++frame) {
    const uint32_t known_frames = segment.frames.size();
    node = segment.push(node, *frame);
    last_stack_.emplace_back(*frame, node);
    if (frame->kind == Frame::kNative && segment.frames.size() != known_frames)
      new_addresses_.emplace_back(segment.modules[frame->owner], frame->value);
  }
  return node;
}

void RecordDecoder::add_sample(LiveProcess& process, LiveThread& thread, const Values& values,
                               Entries entries) {
  Segment& segment = history_.current();
  uint32_t stack = intern_stack(process, entries, false);
  if (values.sample == SampleKind::kNotSampled) {
    stack = segment.push(kNone, {Frame::kNotSampled});
    if (!std::exchange(thread.is_counted_as_lost, true))
      history_.add_loss(Loss::kThreadsNotSampled, 1, values.time);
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
  thread.has_run = true;
  thread.wait.next_poll = 0;
}

void RecordDecoder::add_stall(const LiveThread& thread, const Values& values) {
  Segment& segment = history_.current();
  std::vector<Stall>& stalls = segment.track(thread.info).stalls;
  const int64_t start = values.time - values.responsiveness;
  if (stalls.empty() || stalls.back().start != start) segment.append(stalls, {start, 0});
  stalls.back().end = values.time;
}

void RecordDecoder::add_marker(LiveProcess& process, LiveThread& thread, const Values& values,
                               Entries stack) {
  using Status = buffer::MarkerStore::Status;
  buffer::Marker marker{};
  if (const Status status = process.channel.buffer().find_marker(
          *values.marker, process.ring_reader.position(), *scratch_, marker);
      status != Status::kFound) {
    history_.add_loss(Loss::kMarkersLost, status == Status::kExpired ? 1 : 0, values.time);
    thread.open_spans.clear();
    return;
  }
  if (marker.kind == MarkerKind::kSpanBegin || marker.kind == MarkerKind::kSpan) {
    while (!thread.open_spans.empty() && thread.open_spans.back().depth >= marker.depth)
      thread.open_spans.pop_back();
    if (marker.kind == MarkerKind::kSpanBegin)
      return thread.open_spans.push_back({std::string(marker.name), values.time, marker.depth});
  }
  Segment& segment = history_.current();
  const auto first_field = static_cast<uint32_t>(segment.fields.size());
  for (const buffer::MarkerField& field : marker.fields) {
    const uint32_t text =
        field.type == buffer::FieldType::kText ? segment.intern(std::string(field.text)) : 0;
    segment.append(segment.fields, {field.type, segment.intern(std::string(field.key)), text, field.number});
  }
  // A counter is one graph, whichever threads set it.
  const LiveThread& owner = marker.kind == MarkerKind::kCounter ? process.main_thread() : thread;
  segment.append(
      segment.track(owner.info).markers,
      {process.plausible(marker.start, values.time), values.time, segment.intern(std::string(marker.name)),
       stack.empty() ? kNone : intern_stack(process, stack, false), first_field,
       static_cast<uint8_t>(marker.fields.size()), marker.kind});
}

}  // namespace gyre::collector
