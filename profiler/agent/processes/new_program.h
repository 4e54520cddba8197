#pragma once

#include <alloca.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/processes/exit.h"
#include "profiler/agent/processes/statements.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/threads/shared_signal.h"

// Prepares what a program started by exec or spawn inherits. It must get the signal mask and the ignored
// signals that the calling program has set, and not gyre's. If it will load gyre, it needs the invitation, or
// it would start a second collector. And if a seccomp filter would kill it for gyre's system calls, its
// library must stay inactive.
namespace gyre::agent {

using Strings = char* const*;

bool preloads_gyre(Strings environment);

// The GYRE_COLLECTOR entry that must be put in `environment`, or null if that needs no change. The result may
// point into `room`.
char* corrected_invitation(Strings environment, buffer::EnvironmentEntry& room);

// Puts that entry in `environ` itself, for the libc functions that pass `environ` on, such as popen.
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

// The same where `run` is an exec, which replaces this process's program.
template <class Run>
auto replace_program(Strings arguments, Strings environment, Run run) {
  if (!preloads_gyre(environment)) wait_for_file_before_leaving();
  const pid_t pid = is_vfork_child() ? sys::process_id() : connection.pid;
  const int64_t since = clock::now();
  announce_program(pid, since);
  state_exec();
  state_next_arguments(pid, since, arguments);
  const auto result = run_program(environment, [&](Strings inherited) {
    leave_no_clock_signal_at_exec();
    return run(inherited);
  });
  announce_failed_exec(pid);
  return result;
}

}  // namespace gyre::agent
