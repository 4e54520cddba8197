#pragma once

#include "profiler/report/source/line_weights.h"

namespace gyre::report {

struct WeighedInstruction {
  uint64_t address;  // in its file, as objdump gives it
  std::string text;  // a call has the name of its target
  uint32_t line;     // in the function's file; 0 if not known
  SelfAndTotal weight = {};
};

// The instructions of a profile's functions, read from the binaries that were profiled.
class InstructionReader {
 public:
  // `whole` are the weights before folding, whose stacks show where indirect calls went.
  InstructionReader(const Profile& profile, const std::vector<Weight>& weights,
                    const std::vector<Weight>& whole, const symbols::SourceFinder& files);

  // In order of address. For an inlined function, those of each sampled function that it was inlined into.
  // Throws an Error if it has no addresses, or its binary is gone.
  std::vector<WeighedInstruction> read(uint32_t function);

 private:
  using Site = std::pair<uint32_t, uint64_t>;  // a library, and an offset in it

  symbols::ObjectFile& binary_of(uint32_t library);
  std::vector<WeighedInstruction> list(uint32_t library, uint64_t start, uint64_t end);
  std::string callees_between(Site first, Site last) const;

  const Profile& profile_;
  const std::vector<Weight>& weights_;
  const symbols::SourceFinder& files_;
  std::map<Site, std::set<std::string_view>> callees_;
  std::map<uint32_t, std::shared_ptr<symbols::ObjectFile>> binaries_;
};

}  // namespace gyre::report
