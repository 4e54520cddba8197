#pragma once

#include <sys/types.h>

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/unique_fd.h"

namespace gyre::test {

using Strings = std::vector<std::string>;

inline constexpr uid_t kNobody = 65534;

struct RunOptions {
  // "NAME=value", added to the test's own environment less LD_PRELOAD, DEBUGINFOD_URLS and GYRE_*.
  Strings env{};
  std::string cwd{};
  // Written to the standard input at the start. It must fit in a pipe.
  std::string input{};
  // Runs as `nobody` if the test is root. The build tree may be out of that user's reach: see Installation.
  bool unprivileged = false;
  // How long each wait may take. A `finish` that runs out kills the process group.
  double timeout_seconds = 60;
};

struct RunResult {
  int status = 0;  // as a shell gives it: the exit code, or 128 plus the signal
  int signal = 0;  // the signal that ended the process, if one did
  bool timed_out = false;
  std::string out;
  std::string err;
};

// How many of the processes that this one has run have died of a fault, or have timed out.
int crashes_and_hangs();

// For `EXPECT_EQ(result.status, 0) << result`.
std::ostream& operator<<(std::ostream& stream, const RunResult& result);

// A running program, in a process group of its own, with default signal actions. Its input is a pipe and
// its output goes to memory. The group is killed if `finish` has not been called by the end.
class Process {
 public:
  explicit Process(const Strings& argv, const RunOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running() const;
  void write(std::string_view input) const;
  void signal(int number) const;
  void signal_group(int number) const;

  // All that it has printed so far.
  std::string out() const;
  std::string err() const;
  // Each returns all that was printed once `text` is in it, and throws if the process ends without.
  std::string await_out(std::string_view text) const;
  std::string await_err(std::string_view text) const;

  // Closes its input and waits for it to end.
  RunResult finish();

 private:
  std::string await(const UniqueFd& stream, std::string_view text) const;

  double timeout_seconds_;
  UniqueFd in_, out_, err_;
  pid_t pid_;
  std::optional<RunResult> result_;
};

RunResult run(const Strings& argv, const RunOptions& options = {});

// The standard output of a command that has to succeed. Throws if it does not.
std::string output_of(const Strings& argv, const RunOptions& options = {});

// Polls until `condition` holds. False if the time runs out first.
bool eventually(const std::function<bool()>& condition, double timeout_seconds = 30);

}  // namespace gyre::test
