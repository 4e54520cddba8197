#pragma once

#include <linux/perf_event.h>

#include <span>
#include <string_view>
#include <variant>

#include "platform/cpu/registers.h"
#include "platform/process/proc.h"

// The records of a PerfWatcher's events. Ids are those of this process's pid namespace, and what a record
// points to lasts until the next one is read.
namespace gyre::perf {

// A new thread, or with `tid == pid` a new process.
struct Fork {
  pid_t pid, tid;
  pid_t parent, parent_thread;
};

// The thread has ended, or has run a setuid program, which perf does not follow.
struct Exit {
  pid_t pid, tid;
};

// What an ended thread has used since it was created. The kernel's last steps of its exit come after this.
struct FinalCpuTime {
  pid_t pid, tid;
  int64_t nanoseconds;
};

struct Rename {
  pid_t pid, tid;
  std::string_view name;
  bool is_exec;
};

struct NewCode {
  pid_t pid;
  proc::Mapping mapping;
};

struct Sample {
  pid_t pid, tid;
  uint64_t event;  // the id of the event that was opened, be it inherited. Later events have higher ids
  int cpu;
  bool is_in_kernel;
  cpu::Registers registers;                  // those of user mode
  std::span<const char> stack;               // from the stack pointer up
  std::span<const uint64_t> frame_pointers;  // the return addresses that the kernel found by following them
};

// The kernel has dropped records, as a ring was full.
struct Lost {
  uint64_t count;
  bool are_samples = false;
};

// The first stands for a record of no interest, as a sample of a 32-bit program is.
using Record = std::variant<std::monostate, Fork, Exit, FinalCpuTime, Rename, NewCode, Sample, Lost>;

// The attributes that give an event's records the layout that these functions read.
perf_event_attr common_attributes();
perf_event_attr sample_attributes(uint32_t stack_bytes);

// On the machine's CLOCK_MONOTONIC, whatever the time namespace.
int64_t time_of(std::span<const char> record);
Record parse(std::span<const char> record);

}  // namespace gyre::perf
