#include "profiler/formats/gecko/markers.h"

#include <algorithm>

#include "profiler/formats/gecko/lock_waits.h"

namespace gyre::gecko {
namespace {

using model::Allocation;
using model::Marker;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

enum Phase : uint8_t { kInstant, kInterval, kStart, kEnd, kPhaseCount };

struct Timing {
  Phase phase;
  double start;
  double end;
};

// Before version 20 a row had one time, and its data told the rest.
Timing unphased_timing(double time, const RawPayload* payload) {
  if (payload == nullptr || payload->kind == RawPayload::kUntimed) return {kInstant, time, time};
  if (payload->kind == RawPayload::kTimed)
    return {payload->start == payload->end ? kInstant : kInterval, payload->start, payload->end};
  return {payload->kind == RawPayload::kTracingStart ? kStart : kEnd, time, time};
}

// A row that has only one end of its span makes an unfinished marker, whose other end is infinite.
Marker marker_of(std::string_view name, Timing timing) {
  const auto [phase, start, end] = timing;
  return {.name = name,
          .start = phase == kEnd ? -kUnbounded : start,
          .end = phase == kStart     ? kUnbounded
                 : phase == kInstant ? start
                                     : end,
          .instant = phase == kInstant,
          .unfinished = phase == kStart || phase == kEnd};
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
void pair_up(std::vector<Marker>& markers) {
  const auto time_of_row = [](const Marker& marker) {
    return marker.end == kUnbounded ? marker.start : marker.end;
  };
  if (!std::ranges::is_sorted(markers, {}, time_of_row)) std::ranges::stable_sort(markers, {}, time_of_row);
  absl::flat_hash_map<const char*, std::vector<size_t>> open;
  size_t kept = 0;
  for (Marker marker : markers) {
    std::vector<size_t>* starts = marker.unfinished ? &open[marker.name.data()] : nullptr;
    if (starts != nullptr && marker.end == kUnbounded) {
      starts->push_back(kept);
    } else if (starts != nullptr && !starts->empty()) {
      Marker& begun = markers[starts->back()];
      begun.end = marker.end;
      begun.unfinished = false;
      if (begun.field_count == 0) {
        begun.first_field = marker.first_field;
        begun.field_count = marker.field_count;
      }
      starts->pop_back();
      continue;
    }
    marker.end = std::max(marker.start, marker.end);
    markers[kept++] = marker;
  }
  markers.resize(kept);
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
  thread.allocations.reserve(std::ranges::count(raw.payloads, RawPayload::kAllocation, &RawPayload::kind));
  thread.markers.reserve(raw.markers.rows.size() -
                         std::min(raw.markers.rows.size(), thread.allocations.capacity()));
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
    Timing timing = phased ? Timing{static_cast<Phase>(row.index(row[phase_column], kPhaseCount, "phase")),
                                    row[start_column], row[end_column]}
                           : unphased_timing(row[start_column], payload);
    const std::string_view name =
        tables.text(indexed.strings[row.index(row[name_column], indexed.strings.size(), "string")]);
    if (timing.phase != kEnd) timing.start = row.number(timing.start, "start") + offset;
    if (timing.phase == kInterval || timing.phase == kEnd)
      timing.end = row.number(timing.end, "end") + offset;
    Marker& marker = thread.markers.emplace_back(marker_of(name, timing));
    if (payload == nullptr) continue;
    add_fields(raw.members, payload->members, schemas, indexed.strings, tables, marker, thread.fields);
    if (payload->stack >= 0 && payload->stack < indexed.stacks.size())
      marker.stack = indexed.stacks[static_cast<size_t>(payload->stack)];
  }
  pair_up(thread.markers);
  if (!std::ranges::is_sorted(thread.allocations, {}, &Allocation::time)) {
    std::ranges::stable_sort(thread.allocations, {}, &Allocation::time);
  }
}

}  // namespace gyre::gecko
