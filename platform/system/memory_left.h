#pragma once

#include <cstdint>
#include <string>

// How much more memory this process can take, in bytes. Each is UINT64_MAX where nothing limits it.
namespace gyre {

// Under RLIMIT_AS and RLIMIT_DATA, past which an allocation fails.
uint64_t address_space_left();

// In the machine and in each control group that holds this process, past which the kernel kills something.
// The page cache counts as free. /proc and /sys are looked for under `root`.
uint64_t physical_memory_left(const std::string& root = "");

}  // namespace gyre
