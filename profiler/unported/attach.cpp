// Stands in for profiler/attach/ on a CPU that has no call stub.
#include "profiler/attach/attach.h"

#include "platform/cpu/architecture.h"
#include "platform/error.h"

namespace gyre::attach {

Pause attach(pid_t pid, const buffer::Invitation& /*invitation*/, const std::string& /*library*/) {
  fail("libgyre.so cannot be loaded into a running process on " GYRE_CPU_NAME
       ", so process {} can be sampled only from outside",
       pid);
}

}  // namespace gyre::attach
