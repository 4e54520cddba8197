#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <set>
#include <string>

// Runs real code once for each execution that the C++ memory model allows it, whatever the CPU.
//
// The threads are coroutines on a WeakMemory. A thread runs until it ends, or until a load chooses to wait
// for a store that no thread has made yet. Since a load can read old stores too, no other switch is needed.
// The choices are enumerated depth first, so each execution comes up once, and in the same order every time.
//
// A load never reads a store that can be made only after it (load buffering), which C++ and Arm both allow.
namespace gyre::ordering {

// A scenario makes its data, calls `run_threads` once, and states what must hold with `require`, in the
// threads or afterwards. It must do the same whenever its loads return the same.
struct Scenario {
  const char* name;
  void (*run)();
};
void run_threads(std::initializer_list<std::function<void()>> threads);
void require(bool condition, const char* otherwise);

// An atomic operation in the machine code, known by the return address of its hook.
using Site = uintptr_t;

struct Outcome {
  std::string failure;  // the first one, at which the exploration ends
  size_t executions = 0;
  std::set<Site> ordered_sites;  // those that the threads ran, and that are more than relaxed
};

// Each of the `weakened` sites runs one step weaker: seq_cst as acquire or release, and those as relaxed.
Outcome explore(const Scenario& scenario, const std::set<Site>& weakened = {});

}  // namespace gyre::ordering
