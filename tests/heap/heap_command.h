#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tests/support/files.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {

inline RunResult run_heap(Strings arguments) {
  arguments.insert(arguments.begin(), {gyre_path(), "heap"});
  return run(arguments);
}

// What `gyre heap ARGUMENTS` prints. Throws if it fails.
inline std::string heap_text(Strings arguments) {
  arguments.insert(arguments.begin(), {gyre_path(), "heap"});
  return output_of(arguments);
}

inline checked_json::Document heap_json(Strings arguments) {
  arguments.emplace_back("--json");
  return parse_json(heap_text(arguments));
}

// One column of a summary, by class.
inline std::map<std::string, uint64_t> column_of(const Json& summary, const char* column) {
  std::map<std::string, uint64_t> values;
  for (const Json& row : summary["classes"].GetArray())
    values[text_of(row["name"])] = row[column].GetUint64();
  return values;
}

// The number of edges of a chain, the skipped ones included.
inline uint64_t length_of(const Json& chain) {
  uint64_t length = 0;
  for (const Json& step : chain["steps"].GetArray())
    length += step.HasMember("skipped") ? step["skipped"].GetUint64() : 1;
  return length;
}

inline checked_json::Document open_in_devtools(const std::string& file, const std::string& option = "") {
  return parse_json(output_of({"node", source_path("tests/heap/devtools.mjs"), file, option}));
}

}  // namespace gyre::test
