#pragma once

#include <atomic>
#include <new>
#include <string_view>

#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/channel.h"
#include "profiler/buffer/invitation.h"

// This process's connection to the collector. It consists of shared memory alone, and keeps no descriptor
// open.
namespace gyre::agent {

// Constructs an object in a mapping of its own, since the library must not call malloc. Null on failure.
template <class T, class... Arguments>
T* map_object(Arguments... arguments) {
  char* memory = sys::map(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  return memory == nullptr ? nullptr : new (memory) T(arguments...);
}

struct Connection {
  // A second attach replaces the link while other threads are using it. So a link never changes once it is
  // published, and is never freed.
  struct Link {
    buffer::Invitation invitation;
    buffer::Channel channel;
    buffer::AllocationRecord* allocations = nullptr;  // null unless allocations are sampled
  };
  static const Link kNoLink;

  const buffer::Invitation& invitation() const { return link.load(std::memory_order_acquire)->invitation; }
  const buffer::Channel& channel() const { return link.load(std::memory_order_acquire)->channel; }
  buffer::AllocationRecord* allocations() const { return open ? link.load()->allocations : nullptr; }

  std::atomic<const Link*> link = &kNoLink;
  pid_t pid = 0;  // a vfork child shares this struct, but its getpid() differs
  std::atomic<bool> open = false;
};

extern Connection connection;

// Creates a channel and sends it to the collector, without waiting for an answer. It replaces any earlier
// channel, such as the parent's after a fork, and copies that one's tables of modules and functions so that
// their ids stay valid.
bool connect(const buffer::Invitation& invitation, buffer::RecordingState state);
// Stops using the channel. The child of a fork calls this if it is not to be profiled.
void disconnect();

inline buffer::RecordingState recording_state() {
  if (!connection.open.load(std::memory_order_acquire)) return buffer::RecordingState::kEnded;
  return connection.channel().header().state.load(std::memory_order_relaxed);
}

inline bool is_recording() { return recording_state() == buffer::RecordingState::kRecording; }

// Sends the file of a loaded library to the collector, without waiting for it.
bool offer_library(uint64_t fingerprint, int file);

bool is_vfork_child();
bool is_first_process();

// Adds an event to the ledger, stamped with the present time. False if the ledger is full or there is no
// collector.
bool post(buffer::Event event);
// As `post`, and wakes the collector.
bool post_now(buffer::Event event);
// Posts a request and waits for the collector's answer, which is 0 or an errno. Returns ETIMEDOUT once the
// collector makes no progress (see buffer::Patience), or `waits_on` returns false for the time waited so far.
int request(buffer::Event event, bool (*waits_on)(int64_t waited) = nullptr);

// Tells the collector that the process `pid`, which is this one or a child, executes a new program after the
// time `since`. The collector counts that program as lost unless it joins the recording.
void announce_program(pid_t pid, int64_t since);
// The same for the shell of system() or popen(), whose pid libc does not reveal.
inline void announce_shell(int64_t since) { announce_program(-connection.pid, since); }
// Has the collector drain the rings now, if this process can tell it.
void wake_collector();
// Withdraws an `announce_program` after the exec has failed.
void announce_failed_exec(pid_t pid);

// Writes to standard error, unless the program has redirected it since `remember_standard_error` was called.
void say(std::string_view text);
void remember_standard_error();

}  // namespace gyre::agent
