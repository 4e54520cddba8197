#pragma once

#include <atomic>
#include <initializer_list>
#include <string_view>

#include "profiler/buffer/channel.h"
#include "profiler/buffer/invitation.h"

// This process's link to the collector: a mapping, and no descriptor.
namespace gyre::agent {

struct Connection {
  buffer::Invitation invitation;
  buffer::Channel channel;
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
  return connection.channel.header().state.load(std::memory_order_relaxed);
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
// Posts a request and waits for its answer: 0 or an errno. ETIMEDOUT if the collector shows no sign
// of life for a few seconds, or after `patience`.
int request(buffer::Event event, int64_t patience);

// Writes to standard error, if that is still what it was when `remember_standard_error` was called.
void say(std::string_view text);
void remember_standard_error();

}  // namespace gyre::agent
