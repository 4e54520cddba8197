#include "platform/cpu/code_reading.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>
#include <map>

#include "platform/cpu/symbolic_frame.h"

namespace gyre::cpu {
namespace {

constexpr size_t kMostSteps = 20'000;
constexpr size_t kMostRulesOfAKind = 4;

void add_rule(std::vector<FrameRule>& rules, const std::optional<FrameRule>& rule) {
  if (rule && std::ranges::count(rules, *rule) == 0) rules.push_back(*rule);
}

// Follows every path from an instruction, until one returns beyond doubt.
class ForwardSearch {
 public:
  ForwardSearch(InstructionCache& code, uint64_t ip, bool interrupted) : code_(code) {
    Path first{ip};
    if (!interrupted) first.frame.run({Effect::kCall});
    paths_.push_back(first);
    while (!paths_.empty() && !certain) {
      Path path = std::move(paths_.back());
      paths_.pop_back();
      follow(path);
    }
  }

  std::optional<FrameRule> certain;
  std::vector<FrameRule> likely;    // by way of an indirect jump
  std::vector<FrameRule> unlikely;  // by way of a call that may not return

 private:
  struct Path {
    uint64_t address;
    SymbolicFrame frame = {};
    bool is_guessed = false;
  };

  void follow(Path& path) {
    while (seen_.size() < kMostSteps && seen_.insert(path.address).second) {
      const Effect effect = code_.at(path.address);
      path.address += effect.size;
      if (effect.kind == Effect::kStop) return;
      if (effect.kind == Effect::kReturn) return note_return(path);
      if (effect.kind == Effect::kIndirectJump) return follow_indirect_jump(path);
      if (effect.kind == Effect::kJump) path.address += effect.number;
      if (effect.kind == Effect::kBranch && !seen_.contains(path.address + effect.number))
        paths_.push_back({path.address + effect.number, path.frame, path.is_guessed});
      path.frame.run(effect);
    }
  }

  // After an epilogue it is a tail call. Otherwise it is likelier a switch, and one of the cases comes next.
  // If it is a tail call after all, the next function does as well as the one that is called.
  void follow_indirect_jump(Path& path) {
    path.is_guessed = true;
    if (path.frame.has_released_stack()) note_return(path);
    paths_.push_front(path);
    if (unlikely.size() < kMostRulesOfAKind) add_rule(unlikely, path.frame.rule_if_returning());
  }

  void note_return(const Path& path) {
    std::vector<FrameRule>& rules = path.frame.is_at_level_of_call() ? unlikely : likely;
    if (&rules == &likely && !path.is_guessed) {
      certain = path.frame.rule_if_returning();
    } else if (rules.size() < kMostRulesOfAKind) {
      add_rule(rules, path.frame.rule_if_returning());
    }
  }

  InstructionCache& code_;
  std::deque<Path> paths_;  // the next is at the back
  absl::flat_hash_set<uint64_t> seen_;
};

// Finds the places from which an instruction is reached and at which a function may begin, nearest first.
class BackwardSearch {
 public:
  BackwardSearch(InstructionCache& code, uint64_t ip) : code_(code), ip_(ip) {
    constexpr uint64_t kBefore = 8 << 10;
    constexpr uint64_t kAfter = 2 << 10;
    // Decoding that begins inside an instruction falls into step after a few more.
    link(ip - std::min(ip, kBefore), ip);
    link(ip, ip + kAfter);
    std::deque<uint64_t> waiting = {ip};
    for (next_on_path_[ip] = ip; !waiting.empty() && rules.size() < kMostRulesOfAKind; waiting.pop_front()) {
      const uint64_t address = waiting.front();
      if (may_be_start(address)) run_from(address);
      for (auto [edge, end] = sources_.equal_range(address); edge != end; ++edge) {
        if (next_on_path_.try_emplace(edge->second, address).second) waiting.push_back(edge->second);
      }
    }
    // The head of a loop looks like a start too. A rule from there takes the return address from its
    // register, where an earlier call has left one that passes every check. So any rule that has found a
    // frame goes first.
    std::ranges::stable_partition(
        rules, [](const FrameRule& rule) { return rule.return_address != Formula::sum(kReturnRegister, 0); });
  }

  std::vector<FrameRule> rules;
  bool may_be_root = false;

 private:
  // Notes which instructions lead to which. Padding that nothing reaches leads nowhere.
  void link(uint64_t address, uint64_t end) {
    while (address < end) {
      const Effect effect = code_.at(address);
      const uint64_t next = address + effect.size;
      const bool is_idle = effect.kind == Effect::kPadding && !sources_.contains(address);
      if (effect.falls_through() && !is_idle) sources_.emplace(next, address);
      if (effect.has_destination()) sources_.emplace(next + effect.number, address);
      if (effect.kind == Effect::kIndirectJump) indirect_jumps_.push_back(address);
      if (effect.kind == Effect::kCall || (effect.kind == Effect::kPadding && after_call_.contains(address)))
        after_call_.insert(next);
      address = next;
    }
  }

  bool may_be_start(uint64_t address) {
    const auto [first, end] = sources_.equal_range(address);
    if (first == end) {
      // It may also be a case of a switch.
      const auto jump = std::ranges::lower_bound(indirect_jumps_, address);
      if (jump != indirect_jumps_.begin() && !begins_like_function(address))
        sources_.emplace(address, jump[-1]);
      return true;
    }
    if (std::all_of(first, end, [&](const auto& edge) { return edge.second >= address; })) return true;
    return after_call_.contains(address) && begins_like_function(address);
  }

  bool begins_like_function(uint64_t address) {
    const Effect effect = code_.at(address);
    return effect.kind == Effect::kLandingPad || effect.kind == Effect::kPush ||
           (effect.kind == Effect::kStore && effect.target == Registers::kSp && effect.advance < 0) ||
           (effect.kind == Effect::kMove && effect.target == Registers::kSp && effect.number < 0);
  }

  void run_from(uint64_t address) {
    SymbolicFrame frame;
    for (; address != ip_ && ++steps_ < kMostSteps; address = next_on_path_.at(address))
      frame.run(code_.at(address));
    if (address != ip_) return;
    may_be_root |= frame.has_ended_frame_chain();
    if (!frame.has_ended_frame_chain()) add_rule(rules, frame.rule_if_entered());
  }

  InstructionCache& code_;
  const uint64_t ip_;
  std::multimap<uint64_t, uint64_t> sources_;  // from an instruction to those that lead to it
  std::vector<uint64_t> indirect_jumps_;
  absl::flat_hash_set<uint64_t> after_call_;
  absl::flat_hash_map<uint64_t, uint64_t> next_on_path_;
  size_t steps_ = 0;
};

// A compiler keeps the stack aligned to 16 bytes at each call.
bool suits_a_call(const FrameRule& rule) {
  return rule.base.base != Registers::kSp || rule.base.is_loaded || rule.base.offset % 16 == 0;
}

}  // namespace

InferredRules infer_rules(InstructionCache& code, uint64_t ip, bool interrupted, bool is_thorough) {
  const ForwardSearch forward(code, ip, interrupted);
  InferredRules found{.rules = {}, .is_certain = forward.certain.has_value()};
  add_rule(found.rules, forward.certain);
  if (forward.certain && !is_thorough) return found;
  const BackwardSearch backward(code, ip);
  const auto is_sound = [&](const FrameRule& rule) { return interrupted || suits_a_call(rule); };
  // What both searches agree on comes first.
  for (const FrameRule& rule : forward.likely) {
    if (std::ranges::count(backward.rules, rule.base, &FrameRule::base) > 0) add_rule(found.rules, rule);
  }
  for (const std::vector<FrameRule>* rules : {&forward.likely, &backward.rules}) {
    for (const FrameRule& rule : *rules) {
      if (is_sound(rule)) add_rule(found.rules, rule);
    }
  }
  if (backward.may_be_root) add_rule(found.rules, FrameRule{.kind = FrameRule::kRoot});
  for (const std::vector<FrameRule>* rules : {&forward.likely, &forward.unlikely, &backward.rules}) {
    for (const FrameRule& rule : *rules) add_rule(found.rules, rule);
  }
  return found;
}

bool runs_straight_to(InstructionCache& code, uint64_t start, uint64_t ip) {
  constexpr uint64_t kLongestRun = 256;
  if (ip - start > kLongestRun) return false;
  while (start < ip && code.at(start).falls_through()) start += code.at(start).size;
  return start == ip;
}

}  // namespace gyre::cpu
