#pragma once

#include <cstddef>
#include <string_view>

// Reads and extends the environment without getenv and setenv. setenv allocates, and some programs replace
// both.
namespace gyre::agent {

// The element of `environment` that begins with "NAME=", or null.
char* const* find_variable(char* const* environment, std::string_view name);
size_t count_variables(char* const* environment);

// Appends `entry` to `environ`. It must stay valid for ever, and be writable, since bash writes to its
// environment while parsing it.
void add_variable(char* entry);

// The environment entry that tells a new program's library to stay inactive, and not to start a collector.
char* no_invitation();

}  // namespace gyre::agent
