#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/signalfd.h>

#include <csignal>

#include "platform/error.h"
#include "platform/process/process_end.h"
#include "platform/process/shielded_child.h"
#include "platform/system/kernel.h"
#include "platform/text.h"
#include "profiler/attach/attach.h"
#include "profiler/cli/command.h"
#include "profiler/cli/wrapped_command.h"
#include "profiler/collector/settings/settings.h"
#include "profiler/control/client.h"
#include "profiler/formats/formats.h"
#include "profiler/view/view.h"

namespace gyre::cli {
namespace {

constexpr int kRefused = 2;

std::vector<Option> record_options() {
  std::vector<Option> options;
  for (const collector::Setting& setting : collector::all_settings()) {
    options.push_back({std::string(setting.flag), setting.letter, std::string(setting.value_name),
                       fmt::format("{}: {} (default {}; {})", setting.purpose, setting.accepts,
                                   setting.default_value, setting.variable)});
  }
  options.push_back({"frequency", 'F', "HZ", "The interval as a rate, from 1 to 10000"});
  options.push_back({"pid", 'p', "PID", "Attach to a running process, until --stop or Ctrl-C"});
  options.push_back({"view", 0, "", "Open the profile afterwards, as `gyre view` does"});
  return options;
}

// The collector reads its settings from the environment, whoever starts it.
void export_settings(const Arguments& arguments) {
  if (const auto rate = arguments.number("frequency", 1, 10'000)) {
    if (arguments.has("interval")) fail("give --frequency or --interval, not both");
    setenv("GYRE_INTERVAL", fmt::format("{:.0f}ns", 1e9 / *rate).c_str(), 1);
  }
  for (const collector::Setting& setting : collector::all_settings()) {
    const auto value = arguments.value(std::string(setting.flag));
    if (value && value->empty()) fail("--{} takes {}", setting.flag, setting.accepts);
    if (value) setenv(std::string(setting.variable).c_str(), value->c_str(), 1);
  }
}

// Whatever has become of the collector, the command's status stands.
bool end_with_summary(const control::OwnedCollector& collector, const Arguments& arguments) {
  try {
    const std::string reply =
        control::await_reply(collector.link.get(), collector.invitation.collector_pid).bytes;
    const size_t split = reply.find('\0');  // the summary, and then the file's path
    std::fputs(reply.c_str(), stderr);
    if (arguments.has("view") && split + 1 < reply.size()) view::view_profile(reply.substr(split + 1));
    return true;
  } catch (const Error& error) {
    std::fprintf(stderr, "gyre: %s\n", error.what());
    return false;
  }
}

int record_command(const Arguments& arguments, bool profile_takes_output) {
  const std::string path = find_program(arguments.operands[0]);
  if (path.empty()) {
    const int error = errno;
    fmt::print(stderr, "gyre: cannot run {}: {}\n", printable(arguments.operands[0]), std::strerror(error));
    return error == ENOENT ? 127 : 126;
  }
  if (const auto harm = why_clocks_do_harm()) {
    fmt::print(stderr, "gyre: {}; the program runs unprofiled\n", *harm);
    return exec_program(path, arguments.operands);
  }
  const std::string obstacle = why_not_preloadable(path);
  WrappedCommand command(path, arguments.operands, control::library_path(), profile_takes_output);
  const auto collector = control::start_collector(command.pid(), control::Owner::kRecord);
  if (!collector) return kRefused;
  if (!obstacle.empty()) {
    fmt::print(stderr, "gyre: {} cannot be preloaded, as {}; it runs unprofiled (perf can profile it)\n",
               printable(path), obstacle);
  }
  const int status = command.run(buffer::to_environment(collector->invitation).data(), arguments.has("view"));
  end_with_summary(*collector, arguments);
  WrappedCommand::exit_like(status);
}

void refuse_second_collector(pid_t pid) {
  if (!control::collector_of(pid)) return;
  try {
    control::ask_collector(pid, "status");
  } catch (const Error&) {
    return;
  }
  fail("process {0} has a collector already: use `gyre start {0}`, `gyre stop {0}` or `gyre dump {0}`", pid);
}

// A second gyre would take the process away from the first. Only the process's user can open this directory.
UniqueFd claim(pid_t pid) {
  UniqueFd lock(open(fmt::format("/proc/{}/fd", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("process {} is being recorded by another `gyre record -p`: wait for that, or use `gyre dump`", pid);
  return lock;
}

std::string describe(const attach::Pause& pause) {
  const double length_ms = static_cast<double>(pause.length) / 1e6;
  const double queue_ms = static_cast<double>(pause.in_queue) / 1e6;
  const std::string text = fmt::format("a pause of {:.1f} ms", length_ms);
  return queue_ms < 2 ? text
                      : fmt::format("{} (up to {:.1f} of them in the queue for a CPU)", text, queue_ms);
}

// In a child, which lets go of the thread that it has borrowed even if this process is killed.
bool attach_and_tell(pid_t pid, const buffer::Invitation& invitation, const sigset_t& blocked) {
  return run_in_shielded_child([&]() -> int {
           sigprocmask(SIG_UNBLOCK, &blocked, nullptr);
           try {
             const attach::Pause pause = unless_it_ends(
                 pid, [&] { return attach::attach(pid, invitation, control::library_path()); });
             fmt::print(stderr, "gyre: attached to process {} with {}; Ctrl-C ends the recording\n", pid,
                        describe(pause));
             _exit(0);
           } catch (const std::exception& error) {
             fmt::print(stderr, "gyre: {}\n", error.what());
             _exit(kRefused);
           }
         }) == 0;
}

int record_process(pid_t pid, const Arguments& arguments) {
  UniqueFd claimed = claim(pid);
  refuse_second_collector(pid);
  const auto collector = control::start_collector(pid, control::Owner::kAttach);
  if (!collector) return kRefused;
  sigset_t ending;
  sigemptyset(&ending);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&ending, signal);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  if (!attach_and_tell(pid, collector->invitation, ending)) return kRefused;

  // The collector speaks when the time is up or the process has ended.
  const UniqueFd signals(signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));
  pollfd awaited[] = {{signals.get(), POLLIN, 0}, {collector->link.get(), POLLIN, 0}};
  while (poll(awaited, std::size(awaited), -1) < 0 && errno == EINTR) continue;
  for (signalfd_siginfo taken{}; read(signals.get(), &taken, sizeof taken) > 0;) continue;
  shutdown(collector->link.get(), SHUT_WR);
  // A first Ctrl-C that comes too late to end the recording is no failure.
  if (awaited[0].revents != 0 || arguments.has("view")) sigprocmask(SIG_UNBLOCK, &ending, nullptr);
  claimed.reset();
  return end_with_summary(*collector, arguments) ? 0 : kRefused;
}

int run(const Arguments& arguments) {
  const auto pid = arguments.value("pid");
  for (const std::string& other : arguments.values("pid")) {
    if (other != pid)
      fail("--pid takes one process, not {0} and {1}: run a `gyre record` for each", printable(other),
           printable(pid.value_or("")));
  }
  if (pid && !arguments.operands.empty()) fail("give a command or --pid, not both");
  if (!pid && arguments.operands.empty())
    fail("record needs a command or a process, as in `gyre record -- ./app` or `gyre record -p 4100`");
  export_settings(arguments);
  const std::string output = collector::read_settings().output;
  if (arguments.has("view") && output == "-") fail("--view needs a file, and not the standard output");
  if (arguments.has("view") && is_pprof(output))
    fmt::print(stderr, "gyre: --view cannot show {}, which will be pprof\n", printable(output));
  return pid ? record_process(parse_pid(*pid), arguments) : record_command(arguments, output == "-");
}

const Registration kRecord({
    .name = "record",
    .summary = "Profile a command, or a process that is already running",
    .operands = {"COMMAND", "The program to run, and its arguments", 0, Operands::kMany},
    .options = record_options(),
    .examples = {"gyre record -- ./app --its-flag", "gyre record -o build.json.gz -- make -j8",
                 "gyre record --start 10s -d 30s -F 250 -- ./server", "gyre record -p 4100 -d 10s"},
    .run = run,
    .wraps_program = true,
});

}  // namespace
}  // namespace gyre::cli
