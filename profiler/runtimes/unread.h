#pragma once

#include <string_view>

namespace gyre::runtimes {

// A runtime whose frames gyre does not read, and what a user can do about it.
struct UnreadRuntime {
  std::string_view module;  // the name of its executable or library, up to its version
  std::string_view language;
  std::string_view advice;
  bool interprets = false;  // otherwise its module has only its compiler and the like
};

// Null if the module is none of them.
const UnreadRuntime* unread_runtime_in(std::string_view module_name);

}  // namespace gyre::runtimes
