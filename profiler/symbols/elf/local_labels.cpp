#include "profiler/symbols/elf/local_labels.h"

#include <absl/container/flat_hash_set.h>

#include <set>

#include "platform/cpu/disassembler.h"

namespace gyre::symbols {

std::vector<uint64_t> find_inner_labels(const ElfFile& elf, std::span<const uint64_t> bounds) {
  constexpr uint64_t kMaxStretch = 256 << 10;
  const InstructionSet& instructions = InstructionSet::of(elf.machine());
  std::vector<std::vector<Branch>> stretches;
  absl::flat_hash_set<uint64_t> called;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    const Bytes code = elf.read_address(bounds[i], std::min(bounds[i + 1] - bounds[i], kMaxStretch));
    for (const Branch& branch : stretches.emplace_back(instructions.find_branches(code.view(), bounds[i]))) {
      if (branch.is_call) called.insert(branch.target);
    }
  }
  std::vector<uint64_t> inner;
  std::set<uint64_t> reached;  // by the jumps of the function so far
  for (size_t i = 0; i + 2 < bounds.size(); ++i) {
    // The code after a return is padding, until a jump leads there.
    uint64_t dead_from = UINT64_MAX;
    const auto is_live = [&](uint64_t address) {
      const auto entry = reached.lower_bound(dead_from);
      return address < dead_from || (entry != reached.end() && *entry <= address);
    };
    for (const Branch& branch : stretches[i]) {
      if (branch.is_call || !is_live(branch.end - 1)) continue;
      reached.insert(branch.target);
      dead_from = branch.goes_on ? UINT64_MAX : branch.end;
    }
    const uint64_t label = bounds[i + 1];
    if (is_live(label) && !called.contains(label)) {
      inner.push_back(label);
    } else {
      reached.clear();
    }
  }
  return inner;
}

}  // namespace gyre::symbols
