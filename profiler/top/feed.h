#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "platform/unique_fd.h"
#include "profiler/model/profile.h"

namespace gyre::top {

// The recordings that `gyre top` shows, from which it takes the latest few seconds again and again.
//
// A recording that is running already is only asked. For a command, or for processes that have no recording,
// a child of this process runs `gyre record`, and ends when this process does.
class Feed {
 public:
  explicit Feed(int64_t window) : window_(window) {}
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() { stop(); }

  // Of the processes, returns those that have no recording to join.
  std::vector<pid_t> join(const std::vector<pid_t>& pids);
  // The child calls `record`, which must write its last profile to the standard output. `pids` is empty for a
  // command. With `keeps_messages`, what the child and the command print is held back until `stop`.
  void start(const std::function<int()>& record, const std::vector<pid_t>& pids, bool keeps_messages);

  // Takes the latest samples. Throws an Error if there are none just now, and then keeps the earlier ones.
  model::Profile fetch();
  // Whether every recording is over. If the child has left a profile, one more `fetch` gives that.
  bool has_ended();
  // Writes the samples of the last fetch to new files, one for each recording, and returns their names.
  std::string save() const;
  // Ends the child, and with it a command. Returns its exit status, or 0 if it had to be ended.
  int stop();

 private:
  using Contacts = std::vector<pid_t>;  // processes through which one recording can be asked

  UniqueFd ask(const Contacts& contacts) const;

  const int64_t window_;
  std::vector<Contacts> joined_;
  Contacts own_;
  pid_t recorder_ = 0;
  std::optional<int> recorder_status_;
  UniqueFd last_profile_;
  UniqueFd messages_;
  std::vector<UniqueFd> fetched_;
};

}  // namespace gyre::top
