// The parts of a Gecko or a processed profile as the file has them, in whatever order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json/string_table.h"
#include "profiler/model/profile.h"

namespace gyre::gecko {

using model::Origin;

constexpr double kNull = model::PackedTable::kNull;

struct RawTable {
  enum Flaw : uint8_t { kNoFlaw, kRowIsNoList, kWrongLength };

  std::map<std::string, double, std::less<>> schema;
  model::PackedTable rows;
  bool has_rows = false;
  Flaw flaw = kNoFlaw;
  std::string weight_type;
};

// What gyre uses of a marker's data. The marker's row holds its index.
struct RawPayload {
  enum Kind : uint8_t { kUntimed, kAllocation, kTimed, kTracingStart, kTracingEnd } kind = kUntimed;
  Origin origin = Origin::kHere;
  uint32_t members = 0;               // its place in its thread's `members`, unless it is an allocation
  double start = kNull, end = kNull;  // before version 20, a marker's times were here
  double size = kNull, count = kNull, stack = kNull, tid = kNull;
  uint64_t address = 0;
};

// The numbers and strings in the data of a thread's markers. Which of them are fields is up to the schemas,
// which may come later in the file.
struct RawMembers {
  json::StringTable types;        // one for each marker
  std::vector<size_t> firsts{0};  // where each marker's members begin, and where the last one's end
  json::StringTable keys, texts;  // one for each member
  std::deque<double> numbers;     // null for a string
};

struct RawLibrary {
  std::string name, path, build_id;
  uint64_t start, end, offset;
};

struct RawThread {
  // One of `processed_tables`, or null.
  const RawTable* table(std::string_view name) const {
    const auto found = processed_tables.find(name);
    return found == processed_tables.end() || !found->second.has_rows ? nullptr : &found->second;
  }

  std::map<std::string, std::string, std::less<>> fields;  // name, pid and the like, as text
  json::StringTable strings;
  RawTable frames, stacks, samples, markers, holds;
  std::deque<RawPayload> payloads;
  std::map<std::string, uint32_t> bare_payloads;  // by type: the one that has nothing else
  RawMembers members;
  std::map<std::string, RawTable, std::less<>> processed_tables;  // those that the Gecko format lacks
  std::vector<RawLibrary> libraries;
};

struct RawSource {
  std::string id, file;
};

struct RawCategory {
  std::string name;
  std::vector<std::string> subcategories;
  bool is_language = false;
};

struct RawMarkerSchema {
  struct Field {
    std::string name;
    std::string format;
  };

  std::map<std::string, Field, std::less<>> fields;  // by their keys in a marker's data
  model::Marker::Kind kind = model::Marker::kPlain;
};

using RawMarkerSchemas = std::map<std::string, RawMarkerSchema, std::less<>>;

struct RawMeta {
  double version = kNull, interval = kNull, start_time = kNull;
  double profiling_start = kNull, profiling_end = kNull;
  double window_start = kNull;
  double processed_version = kNull;  // null in the Gecko format
  std::string product, time_unit, cpu_unit, recording;
  std::vector<RawCategory> categories;
  RawMarkerSchemas marker_schemas;
  std::map<std::string, double> losses;
  std::vector<std::string> notes;
  model::Process program;  // with no name and no pid
};

struct RawProcess {
  RawMeta meta;
  std::vector<RawLibrary> libraries;
  std::vector<RawSource> sources;
  std::vector<model::Counter> counters;
  std::deque<RawThread> threads;
  std::optional<RawThread> shared;  // the strings and tables that its threads have in common
  bool has_threads = false;
};

}  // namespace gyre::gecko
