#include "profiler/model/gaps.h"

#include <algorithm>

namespace gyre::model {
namespace {

struct GapText {
  std::string_view name;
  std::string_view explanation;
};

// In the order of Gap.
constexpr GapText kTexts[] = {
    {"signal blocked",
     "a thread ran with gyre's signal blocked; `gyre record --mode outside` needs no signal"},
    {"start-up",
     "fork, exec, the loader and constructors run before gyre's library; start fewer processes, or see the "
     "loader with `gyre record --mode outside`"},
    {"exit",
     "the kernel frees the memory and files of a process that ends; start fewer or smaller processes"},
    {"between samples",
     "threads ended, or left the kernel, before their next sample; a shorter --interval helps on the perf "
     "clock"},
    {"samples missing",
     "a thread ran and its samples never came: its signal was blocked, a buffer was full (raise --buffer), "
     "or "
     "the collector was held up"},
    {"out of reach",
     "gyre's library was not in the program or the thread; `gyre record` samples those from outside, and all "
     "but the shortest where perf is refused"},
    {"kernel",
     "sampling from outside sees user mode only; the library in a dynamic glibc program also gives the "
     "stacks "
     "of system calls"},
};
static_assert(std::size(kTexts) == kGapCount);

}  // namespace

std::string_view name_of(Gap gap) { return kTexts[static_cast<size_t>(gap)].name; }

std::optional<Gap> gap_named(std::string_view name) {
  const auto* found = std::ranges::find(kTexts, name, &GapText::name);
  return found == std::end(kTexts) ? std::nullopt : std::optional(static_cast<Gap>(found - kTexts));
}

std::string_view explain(Gap gap) { return kTexts[static_cast<size_t>(gap)].explanation; }

}  // namespace gyre::model
