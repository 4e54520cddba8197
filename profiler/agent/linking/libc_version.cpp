#include "profiler/agent/linking/libc_version.h"

#include <gnu/libc-version.h>

#include <charconv>
#include <string_view>

namespace gyre::agent {

bool is_libc_older_than(int minor) {
  const std::string_view version = gnu_get_libc_version();
  int own_minor = minor;
  if (version.starts_with("2."))
    std::from_chars(version.data() + 2, version.data() + version.size(), own_minor);
  return own_minor < minor;
}

}  // namespace gyre::agent

// The linker sends the library's calls of getauxval here. glibc has it only from 2.16 on, and the library
// must load even where it cannot record.
extern "C" [[gnu::weak]] unsigned long __real_getauxval(unsigned long type);
extern "C" unsigned long __wrap_getauxval(unsigned long type) {
  return __real_getauxval != nullptr ? __real_getauxval(type) : 0;
}
