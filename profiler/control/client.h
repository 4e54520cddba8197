#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "profiler/control/protocol.h"

// Starting a collector, finding one, and asking it for something.
namespace gyre::control {

// The name of the collector that a process is connected to, or empty.
std::optional<buffer::ChannelName> collector_of(pid_t pid);

// The same for a collector that still answers, and may sample the process from outside.
std::optional<buffer::ChannelName> live_collector_of(pid_t pid);

// Sends `request` to that collector. Throws an Error if there is none, or if it refuses.
Message ask_collector(pid_t pid, const std::string& request, int descriptor = -1);

// Waits for a reply, and returns it without its first byte. Throws an Error for a failure, or once the
// collector makes no progress.
Message await_reply(int socket, pid_t collector);

// A collector that this process has started, in a session of its own, so that it outlives the process group.
struct OwnedCollector {
  UniqueFd link;  // its summary comes here. After an attach, shutting this down ends the recording
  buffer::Invitation invitation;
};

// `flags` are those of `gyre collect`, which reads its other settings from the environment. Empty if it
// refuses, having said why.
std::optional<OwnedCollector> start_collector(const std::vector<pid_t>& roots, Owner owner,
                                              const std::vector<std::string>& flags);

// The libgyre.so that was installed or built beside this program.
std::string library_path();

}  // namespace gyre::control
