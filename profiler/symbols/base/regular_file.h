#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "platform/unique_fd.h"

namespace gyre::symbols {

// Opens a path that came from someone else's data, for reading. Anything but a regular file is left
// unopened, since a pipe would block and a device might act. `flags` may be O_NOFOLLOW.
UniqueFd open_regular_file(const std::string& path, int flags = 0);

// Fills all of `buffer`, or returns false.
bool read_at(int file, uint64_t offset, std::span<char> buffer);

// Where a symbolic link points; empty if it cannot be read.
std::string read_link(const std::string& path);

// A path that leads to an open file or directory.
std::string path_of_descriptor(int file);

}  // namespace gyre::symbols
