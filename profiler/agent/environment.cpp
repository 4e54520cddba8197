#include "profiler/agent/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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
  auto** grown = reinterpret_cast<char**>(
      sys::map(nullptr, (count + 2) * sizeof entry, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS));
  if (grown == nullptr) return;
  *std::copy_n(environ, count, grown) = entry;
  environ = grown;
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
