#pragma once

#include <functional>

namespace gyre {

// Runs `work` in a child process outside this one's process group. It returns in both processes: the result
// of `work` in the child, and the child's exit status in the parent. Call it while there is only one thread.
//
// If the parent is killed, even by SIGKILL, the child gets SIGTERM. So the child ends too, but only after any
// work for which it has blocked signals, such as a ProcessPause.
int run_in_shielded_child(const std::function<int()>& work);

}  // namespace gyre
