#pragma once

#include <linux/filter.h>

#include <atomic>
#include <csignal>

#include "platform/signal_safe/signal_mask.h"
#include "profiler/buffer/invitation.h"

// What `gyre record -p` hands to the library, through a thread that it has borrowed. Addresses are the
// process's own, and last for the call.
namespace gyre::buffer {

// The mask of a borrowed thread. glibc's signal 33 stays open, since a thread that changes its user holds a
// lock until all others have taken it. glibc lets no program block signal 32, so this mask also tells the
// library's constructor who is loading it.
constexpr SignalMask kBorrowedMask = ~(signal_bit(33) | signal_bit(SIGKILL) | signal_bit(SIGSTOP));

struct ArrivingThread {
  // kToVisit: it is to call kSettleFunction itself, since its first clock signal might be blocked, or not fit
  // on its stack. The library sets kDone, for as many of kToAdopt as it can in about a millisecond.
  enum Status : uint32_t { kToAdopt, kToVisit, kDone };

  pid_t own_id;
  Status status;
};

struct Arrival {
  // kJoinedInPart: kCatchUpFunction is to put the rest of the wrappers in force.
  enum Result : int32_t { kJoined, kOtherVersion, kCannotConnect, kJoinedInPart };

  Invitation invitation;  // first, since it begins with the version
  uint64_t threads;       // ArrivingThread[], in order of id
  uint64_t thread_count;
  uint64_t filters;  // sock_fprog[]: the seccomp filters that are in force
  uint64_t filter_count;
  uint64_t library_name;    // where libgyre.so is outside, if it has been loaded from a copy; or 0
  uint64_t libunwind_path;  // or 0
};

// Keeps the program from putting a seccomp filter on all its threads while a borrowed one makes calls that
// the filter might forbid. Each side writes its own word, and then reads the other's.
struct SandboxGate {
  std::atomic<int32_t> is_shut;  // gyre's
  std::atomic<int32_t> passing;  // how many threads are at the gate, or past it and installing a filter
};
constexpr char kSandboxGate[] = "gyre_sandbox_gate";

// Each may change the mask that the thread goes back to.
// Arrival::Result (const Arrival*, SignalMask*), at a moment when the thread may allocate.
constexpr char kArriveFunction[] = "gyre_arrive";
// Arrival::Result (SignalMask*), likewise.
constexpr char kCatchUpFunction[] = "gyre_catch_up";
// int (SignalMask*, ArrivingThread*, size_t count), at any moment. 0, unless it is to be called again later.
constexpr char kSettleFunction[] = "gyre_settle";

// No function: see CallStub::transfer_rest.
constexpr char kTransferCode[] = "gyre_transfer_rest";

}  // namespace gyre::buffer
