#include "profiler/formats/gecko/values.h"

#include <cmath>
#include <span>

#include "json/document.h"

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
    for (const Value& name : items(field(category, "subcategories")))
      added.subcategories.push_back(text(name));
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

std::optional<RawPayload> payload_from(const Value& data) {
  RawPayload payload;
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
    const Value& samples = field(field(data, "stack"), "samples");
    const auto rows = items(field(samples, "data"));
    if (!rows.empty()) payload.stack = number(cell(samples, rows[0], "stack"));
    return payload;
  }
  const std::string_view side = type == "tracing" ? view(field(data, "interval")) : "";
  if (side == "start") payload.kind = RawPayload::kTracingStart;
  if (side == "end") payload.kind = RawPayload::kTracingEnd;
  payload.start = number(field(data, "startTime"));
  payload.end = number(field(data, "endTime"));
  if (payload.kind == RawPayload::kTimed && std::isnan(payload.start + payload.end)) return std::nullopt;
  return payload;
}

}  // namespace gyre::gecko
