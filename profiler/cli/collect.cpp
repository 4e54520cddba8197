// The collector's own process, which libgyre.so and `gyre record` start.
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "platform/error.h"
#include "platform/system/kernel.h"
#include "platform/text.h"
#include "profiler/cli/command.h"
#include "profiler/cli/report_options.h"
#include "profiler/collector/server.h"
#include "profiler/control/enclosing_recording.h"

namespace gyre::cli {
namespace {

using control::kOwnerDescriptor;
using control::Owner;

// It has inherited whatever the program had.
void start_afresh() {
  setsid();
  closefrom(kOwnerDescriptor + 1);
  fcntl(kOwnerDescriptor, F_SETFD, FD_CLOEXEC);
  UniqueFd null;
  do {
    null.release();
    null.reset(open("/dev/null", O_RDWR));
  } while (null && null.get() <= STDERR_FILENO);

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min<rlim_t>(files.rlim_max, 1 << 16);
  setrlimit(RLIMIT_NOFILE, &files);

  // By default this threshold rises as large blocks are freed, and the memory of dropped segments would stay.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);

  // The few that it wants come through a signalfd. A full disk or a closed pipe is then just an error.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  for (const int signal : {SIGCHLD, SIGURG, SIGTERM, SIGINT}) std::signal(signal, SIG_DFL);
}

// Whether another recording with the same output would write the same file.
bool names_one_file(const std::string& output) {
  return output != "-" && output.find("%p") == std::string::npos;
}

void keep_off_file_of(const control::EnclosingRecording& enclosing, collector::Settings& settings,
                      pid_t first_pid) {
  if (enclosing.invitation && enclosing.invitation->output_hash != settings.output_hash) return;
  const std::string wanted =
      std::exchange(settings.output, collector::with_suffix(settings.output, fmt::format("-{}", first_pid)));
  fmt::print(stderr, "gyre: {} belongs to the recording that this one runs in; writing {} instead\n",
             printable(wanted), printable(settings.output));
}

int run_collect(const Arguments& arguments) {
  if (peer_credentials(kOwnerDescriptor).pid == 0)
    fail("`gyre collect` is started by libgyre.so or `gyre record`, and not by hand");
  start_afresh();
  const auto purpose = arguments.value("for");
  const Owner owner = !purpose ? Owner::kLibrary : *purpose == "attach" ? Owner::kAttach : Owner::kRecord;
  std::optional<collector::Server> collector;
  try {
    if (const auto harm = why_clocks_do_harm()) fail("{}", *harm);
    std::vector<pid_t> roots(arguments.operands.size());
    std::ranges::transform(arguments.operands, roots.begin(), parse_pid);
    const pid_t first_pid = roots.front();
    auto enclosing = owner == Owner::kLibrary ? control::find_enclosing_recording(first_pid) : std::nullopt;
    if (enclosing && enclosing->invitation) {
      control::send_invitation(*enclosing->invitation);
      return 0;
    }
    for (const std::string& warning : collector::unknown_variable_warnings())
      fmt::print(stderr, "gyre: {}\n", warning);
    collector::Settings settings = collector::read_settings();
    settings.mode = collector::mode_named(arguments.value("mode").value_or("auto"));
    settings.command_is_out_of_reach = arguments.has("out-of-reach");
    warn_if_named_as_report(settings.output);
    if (names_one_file(settings.output)) {
      if (owner != Owner::kLibrary) enclosing = control::find_enclosing_recording(getppid());
      if (enclosing) keep_off_file_of(*enclosing, settings, first_pid);
    }
    collector.emplace(roots, owner, std::move(settings));
  } catch (const std::exception& error) {
    fmt::print(stderr, "gyre: {}{}\n", error.what(),
               owner == Owner::kLibrary ? "; the program runs unprofiled" : "");
    send_message(kOwnerDescriptor, {&control::kFailed, 1});
    return 2;
  }
  collector->run();
  // A thread may still be reading symbols that nobody needs.
  std::quick_exit(0);
}

const Registration kCollect({
    .name = "collect",
    .summary = "",
    .operands = {"PID", "The first process, and any others that are attached to", 1, Operands::kMany},
    .options = {{"for", 0, "COMMAND", "The command that started it", {"record", "attach"}},
                {"mode", 0, "MODE", "As for `gyre record`", {"auto", "inside", "outside"}},
                {"out-of-reach", 0, "", "The command will not load the library"}},
    .run = run_collect,
});

}  // namespace
}  // namespace gyre::cli
