#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>

// What a process tells the collector about itself and its children: command lines, CPU clocks and exit
// statuses. The collector cannot look these up, because a short process is gone before it could.
namespace gyre::agent {

// Call it once the first thread is being sampled. All the CPU time before that is start-up.
void state_start(bool is_fork);
void state_arguments(char* const* arguments);
// Of the program that process `pid`, this one or a child, executes after the time `since`.
void state_next_arguments(pid_t pid, int64_t since, char* const* arguments);

void state_exec();
void state_exit(int code);

void state_child_reaped(pid_t child, int wait_status, const rusage& usage);

}  // namespace gyre::agent
