#include "platform/system/kernel.h"

#include <sys/utsname.h>

#include <string_view>

namespace gyre {

// gVisor has no perf clock, and expires CPU timers from a thread of its own, even while the program's thread
// is in a system call. It is recognised by the build date that it has always reported, or by its name in
// newer releases.
std::optional<std::string> why_clocks_do_harm() {
  utsname kernel{};
  uname(&kernel);
  const bool is_gvisor = std::string_view(kernel.version) == "#1 SMP Sun Jan 10 15:06:54 PST 2016" ||
                         std::string_view(kernel.release).ends_with("gvisor");
  if (!is_gvisor) return std::nullopt;
  return "under gVisor, a CPU timer makes system calls fail with EINTR";
}

}  // namespace gyre
