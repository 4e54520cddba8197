#pragma once

#include "profiler/model/own_code.h"

namespace gyre::report {

// For each stack of a profile, the stack that is left when all but the user's code is folded away: see
// model/own_code.h. Labels stay if the user's code runs inside them.
//
// The folded stacks are added to the profile's table, so trees and writers take them like any others. They
// end in the user's code, and so no longer say whether a thread waited, or for what.
class Folding {
 public:
  Folding(model::Profile& profile, const model::OwnRules& rules);

  // Takes a stack that the profile had before.
  uint32_t of(uint32_t stack) const { return folded_[stack]; }
  // Whether a stack, folded or not, is charged to the user's code, and not to a stand-in for want of any.
  bool has_own_frame(uint32_t stack) const { return has_own_frame_[stack]; }
  // False for a program that was installed as a package.
  bool has_own_code() const { return has_own_code_; }

 private:
  std::vector<uint32_t> folded_;
  std::vector<bool> has_own_frame_;
  bool has_own_code_ = false;
};

}  // namespace gyre::report
