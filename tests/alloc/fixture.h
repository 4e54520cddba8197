#pragma once

#include <gmock/gmock.h>

#include "tests/report/profile_builder.h"
#include "tests/support/paths.h"
#include "tests/support/profile.h"

namespace gyre::test {

struct Figures {
  double allocated = 0;
  double blocks = 0;
  double live = 0;
  double at_peak = 0;
};

// By the function that called the allocator.
std::map<std::string, Figures> replay(const ProcessTrack& process);

// What `gyre report` says of a metric, by that function.
Counts reported(const std::string& metric, const Strings& arguments);

class Allocations : public testing::Test {
 protected:
  RunOptions options(const std::string& mode, const std::string& preload = libgyre_path(),
                     Strings more = {}) const {
    more.insert(more.end(), {"LD_PRELOAD=" + preload, "GYRE_ALLOC=" + mode, "GYRE_OUTPUT=" + path_});
    return {.env = more};
  }
  RunOptions every_block_and(const std::string& setting) const {
    return options("all", libgyre_path(), {setting});
  }
  static std::string built(const std::string& name) { return build_path("tests/alloc/" + name); }
  static Strings scene(const std::string& name, const std::string& program = "ledger_of_blocks") {
    return {built(program), name};
  }
  // Lets a program that waits at "ready" go on, until it is "done".
  static void advance(const Process& program) {
    program.await_out("ready");
    program.write("\n");
    program.await_out("done");
  }
  std::map<std::string, Figures> first_process() const {
    return replay(await_profile(path_).processes.front());
  }

  TempDir dir_;
  std::string path_ = dir_ / "profile.json";
};

}  // namespace gyre::test
