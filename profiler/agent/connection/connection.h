#pragma once

#include <atomic>
#include <new>
#include <string_view>

#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/channel.h"
#include "profiler/buffer/invitation.h"

// This process's link to the collector: a mapping, and no descriptor.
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
  pid_t pid = 0;  // a vfork child shares this memory, and is told apart by its own
  std::atomic<bool> open = false;
};

extern Connection connection;

// Makes a channel and hands it to the collector, without waiting for it. The channel of an earlier
// connection, or the parent's after a fork, is let go, and its modules keep their ids.
bool connect(const buffer::Invitation& invitation, buffer::RecordingState state);
// Lets the parent's channel go, in a child that is not profiled.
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

// Tells the collector of something, stamped with the time.
bool post(buffer::Event event);
// As `post`, and wakes the collector.
bool post_now(buffer::Event event);
// Posts a request and waits for its answer: 0 or an errno. It is ETIMEDOUT once the collector makes no
// progress (see buffer::Patience), or `waits_on` returns false for the time waited so far.
int request(buffer::Event event, bool (*waits_on)(int64_t waited) = nullptr);

// Tells that process `pid`, this one or a child, began to run another program after the time `since`. The
// collector counts the program as lost unless it joins.
void announce_program(pid_t pid, int64_t since);
// The same for a child whose pid libc keeps to itself.
inline void announce_shell(int64_t since) { announce_program(-connection.pid, since); }
// Takes an announcement back.
void announce_failed_exec(pid_t pid);

// Writes to standard error, if that is still what it was when `remember_standard_error` was called.
void say(std::string_view text);
void remember_standard_error();

}  // namespace gyre::agent
