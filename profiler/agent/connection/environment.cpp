#include "profiler/agent/connection/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "platform/signal_safe/syscall.h"
#include "profiler/buffer/invitation.h"

namespace gyre::agent {

char* const* find_variable(char* const* environment, std::string_view name) {
  for (char* const* entry = environment; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name.data(), name.size()) == 0 && (*entry)[name.size()] == '=') return entry;
  }
  return nullptr;
}

size_t count_variables(char* const* environment) {
  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  return count;
}

void add_variable(char* entry) {
  const size_t count = count_variables(environ);
  // The grown arrays are never freed, since other threads may be reading them. So the last one is reused, or
  // a program that removes the variable again and again would leak memory.
  static std::atomic<char**> last;
  if (char** same = last; count_variables(same) == count + 1 && same[count] == entry &&
                          std::equal(environ, environ + count, same)) {
    environ = same;
    return;
  }
  auto** grown = reinterpret_cast<char**>(
      sys::map(nullptr, (count + 2) * sizeof entry, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS));
  if (grown == nullptr) return;
  *std::copy_n(environ, count, grown) = entry;
  environ = last = grown;
}

char* no_invitation() {
  static constinit auto entry = [] {
    std::array<char, buffer::Invitation::kNone.size() + 1> text{};
    std::ranges::copy(buffer::Invitation::kNone, text.begin());
    return text;
  }();
  return entry.data();
}

}  // namespace gyre::agent
