#pragma once

namespace gyre::agent {

// The library loads under any glibc, but records only from this release on.
constexpr int kOldestLibc = 28;

// Whether glibc is older than 2.`minor`. Signal-safe.
bool is_libc_older_than(int minor);

}  // namespace gyre::agent
