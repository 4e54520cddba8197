// The user's own code in a profile's stacks.
//
// A stack's time or memory is charged to its innermost frame of the user's code, and all other code is folded
// into that. A stack may have none, as that of a garbage collector's thread, or of a program that was
// installed as a package. It is then charged to its innermost frame of the nearest Provenance that it has,
// and so every stack stays in the totals.
#pragma once

#include "profiler/model/provenance.h"

namespace gyre::model {

// The patterns are a shell's: see `is_named_by`.
struct OwnRules {
  bool folds_libraries = true;  // otherwise only what is hidden is folded
  std::vector<std::string> hide = {};
  std::vector<std::string> keep = {};  // the user's own, wherever it lies. `hide` comes first
};

// Whether the pattern matches the function's name, with or without its parameters and outer scopes, or its
// library's name, or an end of its file's path.
bool is_named_by(const Function& function, const std::string& pattern);

// "server.cpp:55", or without a line the library's name. A stand-in is a function that is not the user's, and
// is charged for want of any that is. That needs a mark only in a list that has the user's functions too.
std::string place_in_code(const Function& function, uint32_t line, bool marks_stand_in);

// Stacks are judged when they are first asked about, so the profile's tables may grow meanwhile.
class OwnCode {
 public:
  explicit OwnCode(const Profile& profile, OwnRules rules = {})
      : profile_(profile), rules_(std::move(rules)) {}

  // The stack, or the caller's stack, that ends in the frame to which it is charged.
  uint32_t innermost(uint32_t stack) { return judge(stack).innermost; }
  // Whether that frame is the user's.
  bool has_own_frame(uint32_t stack) { return provenance(innermost(stack)) == Provenance::kOwn; }
  // That of the stack's last frame. Callers count: what malloc calls is not the user's, whatever its name.
  Provenance provenance(uint32_t stack) { return judge(stack).provenance; }
  // Whether a frame is the user's, judged without its callers.
  bool is_own_frame(uint32_t frame) { return traits_of(frame).provenance == Provenance::kOwn; }

  // For a Stream, which empties its table of stacks.
  void forget_stacks() { verdicts_.clear(); }

 private:
  struct FrameTraits {
    Provenance provenance;
    LibcRole libc_role;
    bool is_unplaced;     // it has neither a source file nor a pattern to tell whose it is
    bool starts_program;  // its callers are only start-up code, though they may look like the user's
  };
  struct Verdict {
    uint32_t innermost;
    Provenance provenance;
    bool is_inside_libc;
  };

  const FrameTraits& traits_of(uint32_t frame);
  void find_installations();
  const Verdict& judge(uint32_t stack);

  const Profile& profile_;
  const OwnRules rules_;
  std::vector<std::string> installations_;
  size_t libraries_seen_ = 0, functions_seen_ = 0;
  std::vector<FrameTraits> traits_;
  std::vector<Verdict> verdicts_;
};

}  // namespace gyre::model
