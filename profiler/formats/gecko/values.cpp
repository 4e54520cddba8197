#include "profiler/formats/gecko/values.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "json/document.h"
#include "profiler/formats/gecko/counters.h"

namespace gyre::gecko {
namespace {

using json::Value;

const Value& null_value() {
  static const Value null;
  return null;
}

const Value& field(const Value& object, std::string_view name) {
  if (!object.IsObject()) return null_value();
  const auto found = object.FindMember(Value(rapidjson::StringRef(name.data(), name.size())));
  return found == object.MemberEnd() ? null_value() : found->value;
}

std::span<const Value> items(const Value& list) {
  return list.IsArray() ? std::span(list.Begin(), list.End()) : std::span<const Value>();
}

double number(const Value& value) { return value.IsNumber() ? value.GetDouble() : kNull; }

std::string_view view(const Value& value) {
  return value.IsString() ? std::string_view(value.GetString(), value.GetStringLength()) : "";
}

std::string text(const Value& value) { return std::string(view(value)); }

uint64_t address(const Value& value) {
  if (value.IsUint64()) return value.GetUint64();
  if (value.IsInt64()) return value.GetInt64();
  return number(value) > 0 && number(value) < 0x1p64 ? static_cast<uint64_t>(number(value)) : 0;
}

const Value& cell(const Value& table, const Value& row, std::string_view column) {
  const double position = number(field(field(table, "schema"), column));
  const auto cells = items(row);
  return position >= 0 && position < cells.size() ? cells[static_cast<size_t>(position)] : null_value();
}

RawMarkerSchema marker_schema_from(const Value& schema, bool is_gyres) {
  RawMarkerSchema raw;
  // Newer versions of Firefox call the list "fields".
  for (const std::string_view list : {"data", "fields"}) {
    for (const Value& entry : items(field(schema, list))) {
      // gyre changes a key that the viewer reserves, and keeps the program's own as the label.
      const RawMarkerSchema::Field added{text(field(entry, is_gyres ? "label" : "key")),
                                         text(field(entry, "format"))};
      if (is_gyres && added.format == "integer") raw.kind = model::Marker::kRenderFrame;
      raw.fields[text(field(entry, "key"))] = added;
    }
  }
  if (is_gyres && !items(field(schema, "graphs")).empty()) raw.kind = model::Marker::kCounter;
  return raw;
}

// Rows are differences. The first only gives the viewer a start, and a last one of 0 an end.
std::vector<model::Counter::Reading> readings_from(const Value& table, bool is_energy) {
  std::vector<model::Counter::Reading> readings;
  const auto rows = items(field(table, "data"));
  double total = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    const double time = number(cell(table, rows[i], "time"));
    const double change = number(cell(table, rows[i], "count"));
    total += is_energy ? change / kPicowattHoursPerMicrojoule : change;
    if (!(std::abs(time) < 1e15 && std::abs(total) < 0x1p62)) break;
    const bool is_only_an_end = !is_energy && change == 0 && i > 1 && i + 1 == rows.size();
    if (!is_only_an_end) readings.push_back({time, std::llround(total)});
  }
  return readings;
}

uint32_t add_members(const Value& data, RawMembers& members) {
  for (const auto& [key, value] : data.GetObject()) {
    if (view(key) == "type" || !(value.IsNumber() || value.IsString())) continue;
    members.keys.add(view(key));
    members.texts.add(view(value));
    members.numbers.push_back(number(value));
  }
  members.firsts.push_back(members.keys.size());
  members.types.add(view(field(data, "type")));
  return members.types.size() - 1;
}

}  // namespace

bool is_processed_format(const Value& meta) { return !field(meta, "preprocessedProfileVersion").IsNull(); }

RawMeta meta_from(const Value& meta) {
  RawMeta raw;
  raw.version = number(field(meta, "version"));
  raw.interval = number(field(meta, "interval"));
  raw.start_time = number(field(meta, "startTime"));
  raw.profiling_start = number(field(meta, "profilingStartTime"));
  raw.profiling_end = number(field(meta, "profilingEndTime"));
  raw.product = text(field(meta, "product"));
  raw.cpu_unit = text(field(field(meta, "sampleUnits"), "threadCPUDelta"));
  for (const Value& category : items(field(meta, "categories"))) {
    RawCategory& added = raw.categories.emplace_back();
    added.name = text(field(category, "name"));
    added.is_language = field(category, "gyreLanguage").IsTrue();
    for (const Value& name : items(field(category, "subcategories")))
      added.subcategories.push_back(text(name));
  }
  for (const Value& schema : items(field(meta, "markerSchema"))) {
    const std::string name = text(field(schema, "name"));
    raw.marker_schemas[name] = marker_schema_from(schema, name.starts_with("gyre."));
  }
  const Value& gyre = field(meta, "gyre");
  raw.recording = text(field(gyre, "recording"));
  raw.window_start = number(field(gyre, "windowStart"));
  for (const Value& note : items(field(gyre, "notes"))) raw.notes.push_back(text(note));
  if (const Value& losses = field(gyre, "losses"); losses.IsObject()) {
    for (const auto& loss : losses.GetObject()) {
      if (number(loss.value) >= 0 && number(loss.value) < 0x1p63)
        raw.losses[text(loss.name)] = number(loss.value);
    }
  }
  return raw;
}

std::vector<RawLibrary> libraries_from(const Value& libs) {
  if (libs.IsString()) {  // version 3
    json::Document inner;
    inner.Parse<rapidjson::kParseIterativeFlag>(libs.GetString());
    return inner.IsArray() ? libraries_from(inner) : std::vector<RawLibrary>();
  }
  std::vector<RawLibrary> libraries;
  for (const Value& lib : items(libs)) {
    const std::string name = text(field(lib, "name"));
    const std::string path = text(field(lib, "path"));
    libraries.push_back({.name = path.empty() ? name.substr(name.find_last_of("/\\") + 1) : name,
                         .path = path.empty() ? name : path,
                         .build_id = text(field(lib, "codeId")),
                         .start = address(field(lib, "start")),
                         .end = address(field(lib, "end")),
                         .offset = address(field(lib, "offset"))});
  }
  return libraries;
}

std::vector<RawSource> sources_from(const Value& table) {
  std::vector<RawSource> sources;
  for (const Value& row : items(field(table, "data"))) {
    // The column "uuid" became "id" in version 34.
    sources.push_back({.id = text(cell(table, row, "id")) + text(cell(table, row, "uuid")),
                       .file = text(cell(table, row, "filename"))});
  }
  return sources;
}

std::vector<model::Counter> counters_from(const Value& list) {
  std::vector<model::Counter> counters;
  for (const Value& counter : items(list)) {
    const auto* known =
        std::ranges::find(kCounterDescriptions, view(field(counter, "name")), &CounterDescription::name);
    if (known == std::end(kCounterDescriptions)) continue;
    const auto kind = static_cast<model::Counter::Kind>(known - kCounterDescriptions);
    auto readings = readings_from(field(counter, "samples"), kind == model::Counter::kMicrojoules);
    if (!readings.empty()) counters.push_back({kind, std::move(readings)});
  }
  return counters;
}

RawPayload payload_from(const Value& data, RawMembers& members) {
  RawPayload payload;
  const Value& samples = field(field(data, "stack"), "samples");
  if (const auto rows = items(field(samples, "data")); !rows.empty())
    payload.stack = number(cell(samples, rows[0], "stack"));
  const std::string_view type = view(field(data, "type"));
  if (type == "Native allocation") {
    payload.kind = RawPayload::kAllocation;
    payload.size = number(field(data, "size"));
    payload.count = number(field(data, "gyreCount"));
    payload.address = address(field(data, "memoryAddress"));
    const std::string_view from = view(field(data, "gyreFrom"));
    payload.origin = from.empty() ? Origin::kHere : from == "parent" ? Origin::kParent : Origin::kEarlier;
    const Value& tid = field(data, "threadId");
    payload.tid = tid.IsString() ? std::strtod(tid.GetString(), nullptr) : number(tid);
    return payload;
  }
  payload.members = add_members(data, members);
  payload.start = number(field(data, "startTime"));
  payload.end = number(field(data, "endTime"));
  if (!std::isnan(payload.start + payload.end)) payload.kind = RawPayload::kTimed;
  const std::string_view side = type == "tracing" ? view(field(data, "interval")) : "";
  if (side == "start") payload.kind = RawPayload::kTracingStart;
  if (side == "end") payload.kind = RawPayload::kTracingEnd;
  return payload;
}

}  // namespace gyre::gecko
