#pragma once

#include <cstdint>
#include <optional>

// A call names an io_uring by its descriptor, or by its index among the rings that the thread has registered.
namespace gyre::agent {

constexpr uint32_t kRegisteredRings = 16;

bool is_ring(uint32_t ring, bool is_index);

// Which ring a finished call was for, on a CPU where its result has overwritten that argument. Empty unless
// there is certainly just one.
std::optional<uint64_t> find_only_ring(bool is_index);

}  // namespace gyre::agent
