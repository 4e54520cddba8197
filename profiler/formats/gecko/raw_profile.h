// The parts of a Gecko profile as the file has them, in whatever order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "profiler/model/profile.h"

namespace gyre::gecko {

using model::Origin;

constexpr double kNull = model::PackedTable::kNull;

struct RawTable {
  std::map<std::string, double, std::less<>> schema;
  model::PackedTable rows;
  bool has_rows = false;
  bool malformed = false;  // a row is not a list
};

// What gyre uses of a marker's data. The marker's row holds its index.
struct RawPayload {
  enum Kind : uint8_t { kAllocation, kTimed, kTracingStart, kTracingEnd } kind = kTimed;
  Origin origin = Origin::kHere;
  double start = kNull, end = kNull;  // before version 20, a marker's times were here
  double size = kNull, count = kNull, stack = kNull, tid = kNull;
  uint64_t address = 0;
};

class RawStrings {
 public:
  void add(std::string_view text) { ends_.push_back(text_.append(text).size()); }
  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(text_).substr(start, ends_[index] - start);
  }

 private:
  std::string text_;
  std::vector<size_t> ends_;
};

struct RawThread {
  std::map<std::string, std::string, std::less<>> fields;  // name, pid and the like, as text
  RawStrings strings;
  RawTable frames, stacks, samples, markers;
  std::deque<RawPayload> payloads;
};

struct RawLibrary {
  std::string name, path, build_id;
  uint64_t start, end, offset;
};

struct RawSource {
  std::string id, file;
};

struct RawCategory {
  std::string name;
  std::vector<std::string> subcategories;
};

struct RawMeta {
  double version = kNull, interval = kNull, start_time = kNull;
  double profiling_start = kNull, profiling_end = kNull;
  double window_start = kNull;
  std::string product, cpu_unit, recording;
  std::vector<RawCategory> categories;
  std::map<std::string, double> losses;
  std::vector<std::string> notes;
};

struct RawProcess {
  RawMeta meta;
  std::vector<RawLibrary> libraries;
  std::vector<RawSource> sources;
  std::deque<RawThread> threads;
  bool has_threads = false;
};

}  // namespace gyre::gecko
