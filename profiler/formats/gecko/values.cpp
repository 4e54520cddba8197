#include "profiler/formats/gecko/values.h"

#include <algorithm>

#include "json/values.h"
#include "profiler/formats/gecko/counters.h"

namespace gyre::gecko {
namespace {

using namespace json;

std::string string_at(const Value& object, const char* name) {
  return std::string(text(member(&object, name)));
}

uint64_t address(const Value* value) {
  if (natural(value)) return value->GetUint64();
  if (value != nullptr && value->IsInt64()) return value->GetInt64();
  return number(value) > 0 && number(value) < 0x1p64 ? static_cast<uint64_t>(number(value)) : 0;
}

const Value* cell(const Value* table, const Value* row, const char* column) {
  const double position = number(member(member(table, "schema"), column));
  return position >= 0 && position < elements(row).size() ? element(row, static_cast<size_t>(position))
                                                          : nullptr;
}

RawMarkerSchema marker_schema_from(const Value& schema, bool is_gyres) {
  RawMarkerSchema raw;
  // Newer versions of Firefox call the list "fields".
  for (const char* list : {"data", "fields"}) {
    for (const Value& entry : elements(member(&schema, list))) {
      // gyre changes a key that the viewer reserves, and keeps the program's own as the label.
      const RawMarkerSchema::Field added{string_at(entry, is_gyres ? "label" : "key"),
                                         string_at(entry, "format")};
      if (is_gyres && added.format == "integer") raw.kind = model::Marker::kRenderFrame;
      raw.fields[string_at(entry, "key")] = added;
    }
  }
  if (is_gyres && !elements(member(&schema, "graphs")).empty()) raw.kind = model::Marker::kCounter;
  return raw;
}

// Rows are differences. The first only gives the viewer a start, and a last one of 0 an end.
std::vector<model::Counter::Reading> readings_from(const Value* table, bool is_energy) {
  std::vector<model::Counter::Reading> readings;
  const auto rows = elements(member(table, "data"));
  double total = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    const double time = number(cell(table, &rows[i], "time"));
    const double change = number(cell(table, &rows[i], "count"));
    total += is_energy ? change / kPicowattHoursPerMicrojoule : change;
    if (!(std::abs(time) < 1e15 && std::abs(total) < 0x1p62)) break;
    const bool is_only_an_end = !is_energy && change == 0 && i > 1 && i + 1 == rows.size();
    if (!is_only_an_end) readings.push_back({time, std::llround(total)});
  }
  return readings;
}

uint32_t add_members(const Value& data, RawMembers& members) {
  for (const auto& [key, value] : data.GetObject()) {
    if (text(&key) == "type" || !(value.IsNumber() || value.IsString())) continue;
    members.keys.add(text(&key));
    members.texts.add(text(&value));
    members.numbers.push_back(number(&value));
  }
  members.firsts.push_back(members.keys.size());
  members.types.add(text(member(&data, "type")));
  return members.types.size() - 1;
}

model::Process program_from(const Value* program) {
  const auto within = [&](const char* key, double limit) {
    const double value = number(member(program, key));
    return value >= 0 && value < limit ? std::optional(value) : std::nullopt;
  };
  model::Process process;
  process.parent = text(member(program, "parent"));
  process.title = text(member(program, "title"));
  for (const Value& word : elements(member(program, "command"))) process.command.emplace_back(text(&word));
  process.exit_code = within("exitCode", 256);
  process.exit_signal = within("exitSignal", 128);
  process.cpu_ms = within("cpuTime", 1e15);
  process.wall_ms = within("wallTime", 1e15);
  return process;
}

}  // namespace

RawMeta meta_from(const Value& meta) {
  RawMeta raw;
  raw.version = number(member(&meta, "version"));
  raw.processed_version = number(member(&meta, "preprocessedProfileVersion"));
  raw.interval = number(member(&meta, "interval"));
  raw.start_time = number(member(&meta, "startTime"));
  raw.profiling_start = number(member(&meta, "profilingStartTime"));
  raw.profiling_end = number(member(&meta, "profilingEndTime"));
  raw.product = string_at(meta, "product");
  raw.time_unit = text(member(member(&meta, "sampleUnits"), "time"));
  raw.cpu_unit = text(member(member(&meta, "sampleUnits"), "threadCPUDelta"));
  for (const Value& category : elements(member(&meta, "categories"))) {
    RawCategory& added = raw.categories.emplace_back();
    added.name = string_at(category, "name");
    const Value* is_language = member(&category, "gyreLanguage");
    added.is_language = is_language != nullptr && is_language->IsTrue();
    for (const Value& name : elements(member(&category, "subcategories")))
      added.subcategories.emplace_back(text(&name));
  }
  for (const Value& schema : elements(member(&meta, "markerSchema"))) {
    const std::string name = string_at(schema, "name");
    raw.marker_schemas[name] = marker_schema_from(schema, name.starts_with("gyre."));
  }
  raw.program = program_from(member(&meta, "gyreProgram"));
  const Value* gyre = member(&meta, "gyre");
  raw.recording = text(member(gyre, "recording"));
  raw.window_start = number(member(gyre, "windowStart"));
  for (const Value& note : elements(member(gyre, "notes"))) raw.notes.emplace_back(text(&note));
  // When the viewer saves one of gyre's profiles, it keeps the losses and the notes only as these lines.
  for (const Value& line : elements(member(member(&meta, "extensions"), "name"))) {
    if (text(&line).starts_with("gyre lost: ") || text(&line).starts_with("gyre note: "))
      raw.notes.emplace_back(text(&line));
  }
  if (const Value* losses = member(gyre, "losses"); losses != nullptr && losses->IsObject()) {
    for (const auto& loss : losses->GetObject()) {
      if (number(&loss.value) >= 0 && number(&loss.value) < 0x1p63)
        raw.losses[std::string(text(&loss.name))] = number(&loss.value);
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
  for (const Value& lib : elements(&libs)) {
    const std::string name = string_at(lib, "name");
    const std::string path = string_at(lib, "path");
    libraries.push_back({.name = path.empty() ? name.substr(name.find_last_of("/\\") + 1) : name,
                         .path = path.empty() ? name : path,
                         .build_id = string_at(lib, "codeId"),
                         .start = address(member(&lib, "start")),
                         .end = address(member(&lib, "end")),
                         .offset = address(member(&lib, "offset"))});
  }
  return libraries;
}

std::vector<RawSource> sources_from(const Value& table) {
  std::vector<RawSource> sources;
  for (const Value& row : elements(member(&table, "data"))) {
    // The column "uuid" became "id" in version 34.
    sources.push_back(
        {.id = std::string(text(cell(&table, &row, "id"))).append(text(cell(&table, &row, "uuid"))),
         .file = std::string(text(cell(&table, &row, "filename")))});
  }
  return sources;
}

std::vector<model::Counter> counters_from(const Value& list) {
  std::vector<model::Counter> counters;
  for (const Value& counter : elements(&list)) {
    const auto* known =
        std::ranges::find(kCounterDescriptions, text(member(&counter, "name")), &CounterDescription::name);
    if (known == std::end(kCounterDescriptions)) continue;
    const auto kind = static_cast<model::Counter::Kind>(known - kCounterDescriptions);
    auto readings = readings_from(member(&counter, "samples"), kind == model::Counter::kMicrojoules);
    if (!readings.empty()) counters.push_back({kind, std::move(readings)});
  }
  return counters;
}

RawPayload payload_from(const Value& data, RawMembers& members) {
  RawPayload payload;
  payload.stack = number(member(member(&data, "cause"), "stack"));  // in the processed format
  const Value* samples = member(member(&data, "stack"), "samples");
  if (const auto rows = elements(member(samples, "data")); !rows.empty())
    payload.stack = number(cell(samples, &rows[0], "stack"));
  const std::string_view type = text(member(&data, "type"));
  if (type == "Native allocation") {
    payload.kind = RawPayload::kAllocation;
    payload.size = number(member(&data, "size"));
    payload.count = number(member(&data, "gyreCount"));
    payload.address = address(member(&data, "memoryAddress"));
    const std::string_view from = text(member(&data, "gyreFrom"));
    payload.origin = from.empty() ? Origin::kHere : from == "parent" ? Origin::kParent : Origin::kEarlier;
    const Value* tid = member(&data, "threadId");
    payload.tid = tid != nullptr && tid->IsString() ? std::strtod(tid->GetString(), nullptr) : number(tid);
    return payload;
  }
  payload.members = add_members(data, members);
  payload.start = number(member(&data, "startTime"));
  payload.end = number(member(&data, "endTime"));
  if (!std::isnan(payload.start + payload.end)) payload.kind = RawPayload::kTimed;
  const std::string_view side = type == "tracing" ? text(member(&data, "interval")) : "";
  if (side == "start") payload.kind = RawPayload::kTracingStart;
  if (side == "end") payload.kind = RawPayload::kTracingEnd;
  return payload;
}

}  // namespace gyre::gecko
