#include "profiler/formats/gecko/markers.h"

#include <algorithm>

#include "profiler/formats/gecko/lock_waits.h"

namespace gyre::gecko {
namespace {

using model::Allocation;
using model::Marker;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

enum Phase : uint8_t { kInstant, kInterval, kStart, kEnd, kPhaseCount };

struct Event {
  Marker marker;  // without its times
  Phase phase;
  double start;
  double end;

  double time() const { return phase == kInstant || phase == kStart ? start : end; }
};

// Before version 20 a row had one time, and its data told the rest.
Event unphased_event(double time, const RawPayload* payload) {
  if (payload == nullptr || payload->kind == RawPayload::kUntimed) return {{}, kInstant, time, time};
  if (payload->kind == RawPayload::kTimed) {
    return {{}, payload->start == payload->end ? kInstant : kInterval, payload->start, payload->end};
  }
  return {{}, payload->kind == RawPayload::kTracingStart ? kStart : kEnd, time, time};
}

model::Field::Type type_of_number(std::string_view format) {
  if (format == "bytes") return model::Field::kBytes;
  return format == "duration" || format == "milliseconds" ? model::Field::kDuration : model::Field::kNumber;
}

// A marker's fields are those members of its data that its schema lists, as in the viewer.
void add_fields(const RawMembers& members, uint32_t index, const RawMarkerSchemas& schemas,
                const json::StringTable& strings, model::TableBuilder& tables, Marker& marker,
                std::vector<model::Field>& fields) {
  const auto schema = schemas.find(members.types[index]);
  if (schema == schemas.end()) return;
  marker.kind = schema->second.kind;
  marker.first_field = fields.size();
  for (size_t i = members.firsts[index]; i < members.firsts[index + 1] && marker.field_count < UINT8_MAX;
       ++i) {
    const auto listed = schema->second.fields.find(members.keys[i]);
    if (listed == schema->second.fields.end()) continue;
    const auto& [name, format] = listed->second;
    const double number = members.numbers[i];
    const bool is_in_string_table = format == "unique-string" && number >= 0 && number < strings.size();
    if (is_in_string_table || std::isnan(number)) {
      const auto text = is_in_string_table ? strings[static_cast<size_t>(number)] : members.texts[i];
      fields.push_back({model::Field::kText, tables.text(name), tables.text(text), 0});
    } else {
      fields.push_back({type_of_number(format), tables.text(name), "", number});
    }
    ++marker.field_count;
  }
}

// An end belongs to the latest open start of its name, which keeps its own fields if it has any.
std::vector<Marker> pair_up(std::vector<Event> events) {
  std::ranges::stable_sort(events, {}, &Event::time);
  std::vector<Marker> markers;
  absl::flat_hash_map<const char*, std::vector<size_t>> open;
  for (auto& [marker, phase, start, end] : events) {
    std::vector<size_t>& starts = open[marker.name.data()];
    if (phase == kEnd && !starts.empty()) {
      Marker& begun = markers[starts.back()];
      begun.end = end;
      begun.unfinished = false;
      if (begun.field_count == 0) {
        begun.first_field = marker.first_field;
        begun.field_count = marker.field_count;
      }
      starts.pop_back();
      continue;
    }
    if (phase == kStart) starts.push_back(markers.size());
    marker.start = phase == kEnd ? -kUnbounded : start;
    marker.end = phase == kStart ? kUnbounded : phase == kInstant ? start : std::max(start, end);
    marker.instant = phase == kInstant;
    marker.unfinished = phase == kStart || phase == kEnd;
    markers.push_back(marker);
  }
  return markers;
}

}  // namespace

void read_markers(const RawThread& raw, const ThreadTables& indexed, model::TableBuilder& tables,
                  const RawMarkerSchemas& schemas, const ThreadsByTid& threads, uint32_t own_index,
                  model::Thread& thread) {
  if (!raw.markers.has_rows) return;
  CheckedRows row(raw.markers, "markers");
  const bool phased = row.has("phase");
  const int name_column = row.column("name");
  const int start_column = row.column(phased ? "startTime" : "time");
  const int end_column = row.optional_column("endTime");
  const int phase_column = row.optional_column("phase");
  const int data_column = row.optional_column("data");
  const double offset = thread.spans.packed.time_offset;
  std::vector<Event> events;
  thread.allocations.reserve(std::ranges::count(raw.payloads, RawPayload::kAllocation, &RawPayload::kind));
  while (row.next()) {
    const double data = row[data_column];
    const RawPayload* payload =
        data >= 0 && data < raw.payloads.size() ? &raw.payloads[static_cast<size_t>(data)] : nullptr;
    if (payload != nullptr && payload->kind == RawPayload::kAllocation) {
      const auto allocator = threads.find(payload->tid);
      const uint32_t stack = indexed.stack_at(row, payload->stack);
      thread.allocations.push_back(
          {.time = row.number(row[start_column], "time") + offset,
           .bytes = row.number(payload->size, "size"),
           .blocks = std::isnan(payload->count) ? 1 : std::abs(row.number(payload->count, "gyreCount")),
           .address = payload->address,
           .stack = stack,
           .thread = allocator == threads.end() ? own_index : allocator->second,
           .origin = payload->origin});
      continue;
    }
    // These only repeat what the samples and the holds say, and are none of the program's markers.
    if (payload != nullptr && raw.members.types[payload->members] == kLockWaitMarker) continue;
    Event event = phased ? Event{{},
                                 static_cast<Phase>(row.index(row[phase_column], kPhaseCount, "phase")),
                                 row[start_column],
                                 row[end_column]}
                         : unphased_event(row[start_column], payload);
    event.marker.name =
        tables.text(indexed.strings[row.index(row[name_column], indexed.strings.size(), "string")]);
    event.start = event.phase == kEnd ? -kUnbounded : row.number(event.start, "start") + offset;
    if (event.phase == kInterval || event.phase == kEnd) event.end = row.number(event.end, "end") + offset;
    if (payload != nullptr) {
      add_fields(raw.members, payload->members, schemas, indexed.strings, tables, event.marker,
                 thread.fields);
      if (payload->stack >= 0 && payload->stack < indexed.stacks.size())
        event.marker.stack = indexed.stacks[static_cast<size_t>(payload->stack)];
    }
    events.push_back(event);
  }
  thread.markers = pair_up(std::move(events));
  if (!std::ranges::is_sorted(thread.allocations, {}, &Allocation::time)) {
    std::ranges::stable_sort(thread.allocations, {}, &Allocation::time);
  }
}

}  // namespace gyre::gecko
