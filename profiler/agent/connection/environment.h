#pragma once

#include <cstddef>
#include <string_view>

// The environment, without libc's functions for it: they allocate, and some programs replace them.
namespace gyre::agent {

// The place of "NAME=..." in `environment`, or null.
char* const* find_variable(char* const* environment, std::string_view name);
size_t count_variables(char* const* environment);

// `entry` must last for ever, and be writable: bash writes to its environment while it reads it.
void add_variable(char* entry);

// The entry that tells a program that there is no recording to join.
char* no_invitation();

}  // namespace gyre::agent
