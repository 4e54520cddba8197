#pragma once

#include <alloca.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/processes/exit.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/threads/signal_masks.h"

// What a new program inherits. It gets the signal mask and the ignored signals that the program believes it
// has. If it will load gyre, it must find this collector and not start a second, and it must stay quiet under
// a sandbox that would kill it.
namespace gyre::agent {

using Strings = char* const*;

bool preloads_gyre(Strings environment);

// The invitation that `environment` needs in place of the one that it has or lacks, or null if it is right.
// The entry is written to `room` if it needs any.
char* corrected_invitation(Strings environment, buffer::EnvironmentEntry& room);

// For libc's functions that run a program with the process's own environment.
void correct_own_invitation();

// Calls `run(environment)`, which starts a program in a new process.
template <class Run>
auto run_program(Strings environment, Run run) {
  const ScopedTrueSignalState true_state;
  buffer::EnvironmentEntry room;
  char* invitation = corrected_invitation(environment, room);
  if (invitation == nullptr) return run(environment);

  Strings inherited = find_variable(environment, buffer::Invitation::kVariable);
  const size_t count = count_variables(environment);
  auto** changed = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  std::fill_n(std::copy_n(environment, count, changed), 2, nullptr);
  changed[inherited != nullptr ? inherited - environment : count] = invitation;
  return run(changed);
}

// The same where `run` replaces this process's program.
template <class Run>
auto replace_program(Strings environment, Run run) {
  if (!preloads_gyre(environment)) wait_for_file_before_leaving();
  const pid_t pid = is_vfork_child() ? sys::process_id() : connection.pid;
  announce_program(pid, clock::now());
  const auto result = run_program(environment, [&](Strings inherited) {
    leave_no_clock_signal_at_exec();
    return run(inherited);
  });
  announce_failed_exec(pid);
  return result;
}

}  // namespace gyre::agent
