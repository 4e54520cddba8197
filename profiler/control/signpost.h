#pragma once

#include <sys/types.h>

#include <optional>

#include "platform/unique_fd.h"
#include "profiler/buffer/invitation.h"

// A process that is sampled from outside has no sign of its collector in it. So the collector binds a socket
// whose abstract name says which process it records, and others find that in /proc/net/unix. The name goes
// with the descriptor, and nobody connects to it.
namespace gyre::control {

UniqueFd put_up_signpost(pid_t pid, const buffer::ChannelName& collector);
std::optional<buffer::ChannelName> read_signpost(pid_t pid);

}  // namespace gyre::control
