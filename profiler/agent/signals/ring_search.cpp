#include "profiler/agent/signals/ring_search.h"

#include <fcntl.h>
#include <linux/io_uring.h>

#include <ctime>

#include "platform/signal_safe/syscall.h"

namespace gyre::agent {
namespace {

// The kernel's table of descriptors begins at this size, and doubles. Searching a larger one than the second
// would take too long for each tick.
constexpr uint32_t kSmallestTable = 64, kLargestTable = 1024;

// select fails for a closed descriptor, but ignores one that is past the end of the table.
bool is_past_table(uint32_t descriptor) {
  uint64_t wanted[kLargestTable / 64 + 1] = {};
  wanted[descriptor / 64] = uint64_t{1} << descriptor % 64;
  timespec no_time{};
  return sys::call(SYS_fcntl, descriptor, F_GETFD) == -EBADF &&
         sys::call(SYS_pselect6, descriptor + 1, wanted, nullptr, nullptr, &no_time, nullptr) == 0;
}

std::optional<uint32_t> descriptor_limit() {
  for (uint32_t size = kSmallestTable; size <= kLargestTable; size *= 2) {
    if (is_past_table(size)) return size;
  }
  return std::nullopt;
}

}  // namespace

bool is_ring(uint32_t ring, bool is_index) {
  return sys::call(SYS_io_uring_enter, ring, 0, 0, is_index ? IORING_ENTER_REGISTERED_RING : 0, 0, 0) == 0;
}

std::optional<uint64_t> find_only_ring(bool is_index) {
  const uint32_t limit = is_index ? kRegisteredRings : descriptor_limit().value_or(0);
  std::optional<uint64_t> found;
  for (uint32_t ring = 0; ring < limit; ++ring) {
    if (!is_ring(ring, is_index)) continue;
    if (found) return std::nullopt;
    found = ring;
  }
  return found;
}

}  // namespace gyre::agent
