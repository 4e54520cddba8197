#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "platform/unique_fd.h"

namespace gyre::cli {

// The command of `gyre record`. It has its pid from the start, and runs once it is let go.
class WrappedCommand {
 public:
  // With no `library`, it gets none of gyre's variables either. If the profile takes the standard output, the
  // command's goes to the standard error.
  WrappedCommand(const std::string& path, const std::vector<std::string>& arguments,
                 const std::string& library, bool profile_takes_output);

  pid_t pid() const { return pid_; }

  // Runs it with one more variable, passes signals on to it, stops when it stops, and returns when it has
  // ended.
  void run(const std::string& variable, bool keeps_output);
  // Returns its wait status. First the collector gets a moment to read that and its CPU time, which go with
  // it.
  int reap(int collector_link) const;

  // Ends this process as the command ended.
  [[noreturn]] static void exit_like(int wait_status);

 private:
  UniqueFd go_;
  pid_t pid_;
  sigset_t original_mask_{};
};

// Replaces this process with the program. If that fails, says why and returns the status that a shell gives.
int exec_program(const std::string& path, std::vector<std::string> arguments);

// Searches PATH as the shell does. Empty, with errno set, if there is nothing to run.
std::string find_program(const std::string& name);

// Why the program cannot be profiled, or empty.
std::string why_not_profiled(const std::string& path, bool needs_library);
// Whether the library cannot sample the program, which then gets clocks outside from its first instruction.
bool is_out_of_reach(const std::string& path);

}  // namespace gyre::cli
