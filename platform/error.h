#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace gyre {

// A failure to show to the user. Its text names the object, the cause and, if there is one, the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// As `fail`, followed by what `errno` says.
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const char* cause = std::strerror(errno);
  throw Error(fmt::format(format, std::forward<Args>(args)...) + ": " + cause);
}

}  // namespace gyre
