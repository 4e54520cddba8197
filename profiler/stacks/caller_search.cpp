#include "profiler/stacks/caller_search.h"

#include <algorithm>

#include "profiler/stacks/module_rules.h"
#include "profiler/stacks/stack_memory.h"
#include "profiler/symbols/elf/calls.h"

namespace gyre::stacks {
namespace {

class CallerSearch {
 public:
  CallerSearch(Code& code, StackMemory& memory, uintptr_t leaf)
      : code_(code), memory_(memory), leaf_start_(start_of_function(code, leaf)) {}

  // Sorts the calls of the function at `address`, and of those that it ends by jumping to.
  void read_function(uintptr_t address, int jumps_left) {
    constexpr uint64_t kLargestFunction = 64 << 10;
    const Code::Place place = code_.find(address, false);
    const auto bounds =
        place.rules == nullptr ? std::nullopt : place.rules->function_at(address - place.bias);
    if (!bounds || bounds->size() > kLargestFunction) return;
    const symbols::ElfFile& elf = place.rules->elf();
    for (const Branch& branch :
         InstructionSet::of(elf.machine())
             .find_branches(elf.read_address(bounds->start, bounds->size()).view(), bounds->start)) {
      if (!branch.is_call && (branch.target == 0 || bounds->contains(branch.target))) continue;
      const uintptr_t target = branch.target == 0 ? 0 : past_stub(place, branch.target);
      if (branch.is_call) {
        (leaf_start_ == target ? calls_of_leaf : other_calls).push_back(branch.end + place.bias);
      } else if (jumps_left > 0) {
        read_function(target, jumps_left - 1);
      }
    }
  }

  // Where a call of `target`, an address in the module's file, really goes.
  uintptr_t past_stub(const Code::Place& place, uint64_t target) {
    uintptr_t function = 0;
    const auto slot =
        place.rules->function_at(target) ? std::nullopt : symbols::slot_of_stub(place.rules->elf(), target);
    return slot && memory_.read(*slot + place.bias, function) ? function : target + place.bias;
  }

  std::vector<uintptr_t> calls_of_leaf;
  std::vector<uintptr_t> other_calls;  // these may reach the leaf through a pointer or a tail call

 private:
  static std::optional<uintptr_t> start_of_function(Code& code, uintptr_t address) {
    const Code::Place place = code.find(address, false);
    const auto bounds =
        place.rules == nullptr ? std::nullopt : place.rules->function_at(address - place.bias);
    return bounds ? std::optional(bounds->start + place.bias) : std::nullopt;
  }

  Code& code_;
  StackMemory& memory_;
  const std::optional<uintptr_t> leaf_start_;
};

}  // namespace

std::vector<uintptr_t> possible_callers(Code& code, StackMemory& memory, uintptr_t leaf,
                                        uintptr_t outer_return) {
  constexpr size_t kMostCandidates = 8;  // each costs a walk
  const Code::Place place = code.find(outer_return - 1, false);
  const auto callee = place.rules == nullptr
                          ? std::nullopt
                          : symbols::callee_before(place.rules->elf(), outer_return - place.bias);
  if (!callee) return {};
  CallerSearch search(code, memory, leaf);
  search.read_function(search.past_stub(place, *callee), /*jumps_left=*/2);
  std::vector<uintptr_t> found = std::move(search.calls_of_leaf);
  found.insert(found.end(), search.other_calls.begin(), search.other_calls.end());
  found.resize(std::min(found.size(), kMostCandidates));
  return found;
}

}  // namespace gyre::stacks
