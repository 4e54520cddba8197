#pragma once

#include <functional>

namespace gyre {

// Runs `work` in a child process, outside this one's process group, and returns its exit status in both: the
// child goes on to end as this process would have. Call it while there is one thread.
//
// If this process is killed, even by SIGKILL, the child gets SIGTERM. So it ends too, but only after work for
// which it has blocked signals, such as a ProcessPause.
int run_in_shielded_child(const std::function<int()>& work);

}  // namespace gyre
