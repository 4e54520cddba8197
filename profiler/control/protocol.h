#pragma once

#include "platform/io/unix_socket.h"
#include "profiler/buffer/invitation.h"

// How the gyre command talks to a collector: it sends a word, and gets a reply that begins with kOk or
// kFailed.
namespace gyre::control {

constexpr char kOk = '+';
constexpr char kFailed = '-';
// While a reply is being made, one of these is sent twice a second: see buffer::Patience.
constexpr char kAdvancing = '.';
constexpr char kNotAdvancing = ',';
// `gyre record -p` sends this once it has loaded the library wherever it could. The collector returns it when
// it samples the rest from outside.
constexpr char kAttached = '!';

// Who has started a collector.
enum class Owner { kLibrary, kRecord, kAttach };
// The descriptor on which a new collector finds its owner.
constexpr int kOwnerDescriptor = 3;

// In a new collector: tells its owner which recording to join.
inline void send_invitation(const buffer::Invitation& invitation) {
  send_message(kOwnerDescriptor, {reinterpret_cast<const char*>(&invitation), sizeof invitation});
}

}  // namespace gyre::control
