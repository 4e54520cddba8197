#pragma once

#include <gmock/gmock.h>

#include "tests/support/installation.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

Strings operator+(Strings first, const Strings& second);

// Text that is exactly one line, and has all of `parts` in it.
testing::Matcher<std::string> is_one_line_with(const Strings& parts);

// Every test here is an unprivileged user with an installed gyre, in an empty directory.
// None may leave a collector behind.
class EndToEnd : public testing::Test {
 protected:
  void TearDown() override;

  // A copy of a file of the build tree that the user can reach.
  std::string program(const std::string& built) const;
  Strings puppet(const Strings& steps) const;
  // The start of a command line: `gyre record -o output() FLAGS --`.
  Strings record(const Strings& flags = {}) const;

  RunOptions as_user(const Strings& variables = {}) const;
  // With the library preloaded, and GYRE_OUTPUT set unless `variables` sets it.
  RunOptions preloaded(const Strings& variables = {}) const;

  std::string output() const { return dir_ / "profile.json.gz"; }
  // Runs a command preloaded, expects it to succeed with nothing on its standard error, and reads the file.
  Profile profile_of(const Strings& command, const Strings& variables = {}) const;
  // The same under `gyre record FLAGS`, which `launcher` starts.
  Profile recording_of(const Strings& command, const Strings& flags = {}, const Strings& launcher = {}) const;
  // Attaches to processes once they have printed "ready". They are to work when their input ends.
  Profile attach_to(const std::vector<Process*>& processes, const Strings& flags = {},
                    const Strings& launcher = {}) const;
  // The number of the first line that has `text`, in a file of `programs_`.
  int line_of(const std::string& name, const std::string& text) const;

  // The processes that run this test's own copy of gyre.
  std::vector<pid_t> collectors() const;
  pid_t the_collector() const;
  // Once the process, which may be `gyre record`, has printed `word`.
  pid_t collector_of(const Process& process, const std::string& word) const;
  void await_no_collector() const;

  Installation installation_;
  TempDir programs_;
  TempDir dir_;
};

inline size_t frames_named(const Sample& sample, const std::string& name) {
  const std::vector<Frame>& frames = sample.stack->frames;
  return std::count_if(frames.begin(), frames.end(), [&](const Frame& frame) { return frame.name == name; });
}

// The time that a profile shows a function running for.
inline double ms_in(const Profile& profile, const std::string& function) {
  return profile.samples().running().under(function).ms();
}

// Near to the milliseconds that a puppet was told to burn, on either clock.
inline testing::Matcher<double> is_about(double ms) { return testing::DoubleNear(ms, 25 + ms / 8); }

}  // namespace gyre::test
