#pragma once

#include <linux/filter.h>

#include <atomic>
#include <csignal>

#include "platform/signal_safe/signal_mask.h"
#include "profiler/buffer/invitation.h"

// The protocol between `gyre record -p` and the library that it loads into a running process. It stops one of
// the program's threads with ptrace, and makes this "borrowed" thread call the functions that are named
// below. All addresses are in that process, and are valid during the call.
namespace gyre::buffer {

// The signal mask of a thread that runs a script. Signal 33 stays unblocked, because glibc's setuid holds a
// lock until every thread has handled it. No program can block signal 32 through glibc, so this mask also
// tells the library's constructor that it is being attached.
constexpr SignalMask kScriptMask = ~(signal_bit(33) | signal_bit(SIGKILL) | signal_bit(SIGSTOP));

struct ArrivingThread {
  // kByProxy: the thread is set up by proxy, so any other may register it. kToStop: it must be stopped to
  // call kSetUpFunction itself, since its first clock signal might be blocked, or not fit on its stack. In
  // each call, the library registers kByProxy threads for about a millisecond, and marks them kDone.
  enum Status : uint32_t { kByProxy, kToStop, kDone };

  pid_t own_id;
  Status status;
};

struct Arrival {
  // kJoinedInPart: not all wrappers are installed yet, and kCatchUpFunction must be called for the rest.
  enum Result : int32_t { kJoined, kOtherVersion, kCannotConnect, kJoinedInPart };

  Invitation invitation;  // first, since it begins with the version
  uint64_t threads;       // ArrivingThread[], in order of id
  uint64_t thread_count;
  uint64_t filters;  // sock_fprog[]: the seccomp filters that are in force
  uint64_t filter_count;
  uint64_t library_name;  // the real path of libgyre.so, if it was loaded from a copy; or 0
};

// Keeps the program from installing a seccomp filter on all its threads while a borrowed thread makes system
// calls that the filter might forbid. As in Dekker's algorithm, each side writes its own word and then reads
// the other's.
struct SandboxGate {
  std::atomic<int32_t> is_shut;  // set by `gyre record` while it borrows a thread
  std::atomic<int32_t> passing;  // the threads that are installing a filter, or waiting to
};
constexpr char kSandboxGate[] = "gyre_sandbox_gate";

// Each of these functions gets the signal mask that the thread will resume with, and may change it.
//
// Arrival::Result (const Arrival*, SignalMask*) joins the recording. The thread must be at a point where it
// may call malloc.
constexpr char kArriveFunction[] = "gyre_arrive";
// Arrival::Result (SignalMask*) installs more of the wrappers. The thread must be at such a point too.
constexpr char kCatchUpFunction[] = "gyre_catch_up";
// int (SignalMask*, ArrivingThread*, size_t count) sets up the calling thread and registers others. It is
// signal-safe. It returns 0, or EAGAIN if it must be called again later.
constexpr char kSetUpFunction[] = "gyre_settle";

// This symbol is a piece of code, and not a function to call: see CallStub::transfer_rest.
constexpr char kTransferCode[] = "gyre_transfer_rest";

}  // namespace gyre::buffer
