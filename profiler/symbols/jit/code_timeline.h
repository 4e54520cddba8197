#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "profiler/symbols/base/range_map.h"

namespace gyre::symbols {

struct JitFunction {
  std::string name;   // without the runtime's prefix and tier mark
  std::string tier;   // "Interpreted", "Baseline", "Maglev", "Optimized", a JIT's own word, or empty
  std::string file;   // empty if unknown
  uint32_t line = 0;  // where the function begins
  // The line that starts at each address, in order of address. Only a jitdump file has these.
  std::vector<std::pair<uint64_t, uint32_t>> lines = {};

  // The line that is running at `address`, or 0.
  uint32_t line_at(uint64_t address) const;
};

// Which generated function was at each address at each time. Changes come in order of time.
class CodeTimeline {
 public:
  using Function = std::shared_ptr<const JitFunction>;

  // From `time` on, `function` is in `range`, in the place of whatever was there. Null clears the range.
  void put(AddressRange range, Function function, int64_t time);
  // Clears what is left of the function that was put at `start`, and returns it.
  Function remove(uint64_t start, int64_t time);

  Function find(uint64_t address, int64_t time) const;
  // The first function that was ever there, if it came after `time`.
  Function find_later(uint64_t address, int64_t time) const;
  void forget_before(int64_t time);

 private:
  struct Version {
    int64_t since;
    Function function;
    AddressRange whole;  // as it was put
  };
  // Addresses that have shared one history.
  struct Stretch {
    uint64_t end;
    std::vector<Version> versions;  // oldest first; never empty
  };

  void split_at(uint64_t address);
  const Stretch* stretch_at(uint64_t address) const;

  std::map<uint64_t, Stretch> stretches_;         // by start; they never overlap
  std::multimap<int64_t, AddressRange> changes_;  // where something has become history, by time
};

}  // namespace gyre::symbols
