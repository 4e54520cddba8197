// The process that samples for a collector where perf is refused.
#include "profiler/stopper/stopper.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "platform/error.h"
#include "platform/io/unix_socket.h"
#include "profiler/cli/command.h"
#include "profiler/stopper/protocol.h"

namespace gyre::cli {
namespace {

int run_stopper(const Arguments& arguments) {
  if (peer_credentials(stopper::kDescriptor).pid == 0)
    fail("`gyre stopper` is started by a collector, and not by hand");
  setsid();
  closefrom(stopper::kDescriptor + 1);
  prctl(PR_SET_NAME, "gyre stopper");
  stopper::serve(std::stoll(arguments.operands[0]));
  return 0;
}

const Registration kStopper({
    .name = "stopper",
    .summary = "",
    .operands = {"NANOSECONDS", "The interval between samples", 1, 1},
    .options = {},
    .run = run_stopper,
});

}  // namespace
}  // namespace gyre::cli
