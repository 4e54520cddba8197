#pragma once

#include <cstddef>
#include <string_view>

// The environment, without libc's functions for it: they allocate, and some programs replace them.
namespace gyre::agent {

// The place of "NAME=..." in `environment`, or null.
char* const* find_variable(char* const* environment, std::string_view name);
size_t count_variables(char* const* environment);

// `entry` must last for ever.
void add_variable(const char* entry);

}  // namespace gyre::agent
