#include "profiler/report/selection/folding.h"

#include <absl/container/flat_hash_map.h>

#include <array>

namespace gyre::report {
namespace {

using model::kNone;
using model::Provenance;

// Adds stacks that have only the frames of some provenance, or of a nearer one.
class StackThinner {
 public:
  StackThinner(model::Profile& profile, model::OwnCode& own)
      : profile_(profile), own_(own), stack_count_(profile.stacks.size()) {}

  // The stack's last frame sets the provenance.
  uint32_t thin(uint32_t stack) {
    const Provenance least = own_.provenance(stack);
    std::vector<uint32_t>& known = thinned_[static_cast<size_t>(least)];
    known.resize(stack_count_, kUnknown);
    for (; stack != kNone && known[stack] == kUnknown; stack = profile_.stacks[stack].prefix)
      path_.push_back(stack);
    uint32_t thinned = stack == kNone ? kNone : known[stack];
    for (; !path_.empty(); path_.pop_back()) {
      const Provenance provenance = own_.provenance(path_.back());
      if (provenance >= least || provenance == Provenance::kAnnotation)
        thinned = push(thinned, profile_.stacks[path_.back()]);
      known[path_.back()] = thinned;
    }
    return thinned;
  }

 private:
  static constexpr uint32_t kUnknown = kNone - 1;

  uint32_t push(uint32_t prefix, model::Stack original) {
    const auto [entry, is_new] = added_.try_emplace({prefix, original.frame}, profile_.stacks.size());
    if (is_new) profile_.stacks.push_back({prefix, original.frame, original.category});
    return entry->second;
  }

  model::Profile& profile_;
  model::OwnCode& own_;
  const size_t stack_count_;
  std::array<std::vector<uint32_t>, static_cast<size_t>(Provenance::kOwn) + 1> thinned_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> added_;
  std::vector<uint32_t> path_;
};

}  // namespace

Folding::Folding(model::Profile& profile, const model::OwnRules& rules) : folded_(profile.stacks.size()) {
  model::OwnCode own(profile, rules);
  StackThinner thinner(profile, own);
  for (uint32_t stack = 0; stack < folded_.size(); ++stack)
    folded_[stack] = thinner.thin(own.innermost(stack));
  has_own_frame_.resize(profile.stacks.size());
  for (uint32_t stack = 0; stack < folded_.size(); ++stack) {
    if (own.has_own_frame(stack))
      has_own_frame_[stack] = has_own_frame_[folded_[stack]] = has_own_code_ = true;
  }
}

}  // namespace gyre::report
