#pragma once

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace gyre::buffer {

// All that a process needs to join a recording. The collector makes it from the settings, so the library need
// not parse them. Child processes inherit it in an environment variable.
struct Invitation {
  static constexpr uint32_t kVersion = 7;  // of all the formats in this folder: see layout.cpp
  static constexpr std::string_view kVariable = "GYRE_COLLECTOR";
  static constexpr std::string_view kNone = "GYRE_COLLECTOR=off";

  uint32_t version = kVersion;
  int32_t perf_descriptor = -1;  // the si_fd of a perf clock's signal
  uint64_t name = 0;             // a random number that names the collector's socket and each memfd
  std::array<uint64_t, 2> secret = {};
  pid_t collector_pid = 0;
  uid_t collector_uid = 0;
  pid_t first_pid = 0;
  uint8_t start_signal = 0;
  uint8_t stop_signal = 0;
  uint8_t follows_children = 0;
  uint8_t waits_at_exit = 0;
  uint32_t starts_recording = 0;
  uint32_t runtimes = 0;    // whether stacks have the frames of language runtimes
  uint64_t ring_bytes = 0;  // a power of two
  int64_t interval = 0;
  uint64_t allocation_distance = 0;  // mean bytes between samples; 0 is off, and 1 is every block
  int64_t clock_epoch = 0;           // the collector's clock::epoch()
  int64_t clock_offset = 0;          // the collector's clock::namespace_offset()
  // A hash of GYRE_OUTPUT. It lets a recording that is started inside this one avoid overwriting its file.
  uint64_t output_hash = 0;
};

// "GYRE_COLLECTOR=" and the invitation in hex.
using EnvironmentEntry = std::array<char, Invitation::kVariable.size() + 2 * sizeof(Invitation) + 2>;
EnvironmentEntry to_environment(const Invitation& invitation);
bool from_environment(std::string_view value, Invitation& invitation);

// "gyre-" and the name in hex.
using ChannelName = std::array<char, 22>;
ChannelName channel_name(uint64_t name);

// The address of the collector's socket. It is in the abstract namespace, which leaves no file behind and
// works after chroot.
struct CollectorAddress {
  explicit CollectorAddress(const ChannelName& name);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size;
};

// The message with which a process joins a recording. It carries the descriptor of the channel, and that of
// the executable if it can be opened.
struct Hello {
  uint64_t magic = 0x316f6c6c65680000;  // it begins with null bytes, unlike any control request
  std::array<uint64_t, 2> secret = {};
  int64_t time = 0;
  int64_t clock_shift = 0;  // the process's clock::shift
  int64_t clock_epoch = 0;  // the wall time at which its clock::now() was zero
  int64_t own_pid = 0;
  int64_t parent_pid = 0;        // as the process sees it
  uint64_t has_allocations = 0;  // the last descriptor is an AllocationRecord
  uint64_t program = 0;          // its AT_RANDOM, an address that changes at each exec
};

// The message that carries the descriptor of a library which a process has just loaded. These go to a second
// socket, so that they cannot fill the queue that a Hello needs.
struct LibraryOffer {
  static CollectorAddress address(const Invitation& invitation) {
    return CollectorAddress(channel_name(~invitation.name));
  }

  std::array<uint64_t, 2> secret = {};
  uint64_t fingerprint = 0;  // the library's LoadedModule::fingerprint
};

}  // namespace gyre::buffer
