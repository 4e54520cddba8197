// Reads a pprof file with no code of gyre's, and holds it to the rules of the stores.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace gyre::test {

struct PprofFile {
  struct Location {
    uint64_t address;
    std::string text;  // "inlined:line;function:line;"
  };
  struct Sample {
    std::vector<Location> stack;  // innermost first
    std::vector<int64_t> values;
    std::map<std::string, std::string> labels;
  };

  // The sum of one of the values, over the stacks that pass through a function.
  int64_t total(const std::string& type, const std::string& function = "") const;

  std::vector<std::string> types;
  std::vector<Sample> samples;
  std::map<std::string, uint64_t> addresses;  // by Location::text, of the first location that has it
  int64_t time_ns = 0;
  int64_t duration_ns = 0;
};

// Throws unless the file passes the checks of Parca (pkg/normalizer/validate.go) and of Pyroscope
// (pkg/validation/validate.go), and every location has an address of its own, within its mapping.
PprofFile read_pprof(const std::string& path);

// Subtracts each heap profile from the next as Alloy does (pyroscope/scrape/internal/fastdelta). It knows a
// sample by its addresses and labels, adds up those that are alike, and never forgets one.
class AlloyDelta {
 public:
  // The profile that Alloy would pass on.
  PprofFile next(const PprofFile& scrape);

 private:
  using Key = std::pair<std::vector<uint64_t>, std::map<std::string, std::string>>;

  std::map<Key, std::array<int64_t, 2>> allocated_;
};

}  // namespace gyre::test
