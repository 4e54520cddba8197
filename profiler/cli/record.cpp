#include "profiler/cli/record.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/system/kernel.h"
#include "platform/text.h"
#include "profiler/cli/code_map_directory.h"
#include "profiler/cli/offline_page.h"
#include "profiler/cli/record_running.h"
#include "profiler/cli/record_summary.h"
#include "profiler/cli/wrapped_command.h"
#include "profiler/collector/settings/settings.h"
#include "profiler/control/client.h"
#include "profiler/formats/formats.h"

namespace gyre::cli {
namespace {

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

// These need code in the process.
void refuse_what_needs_library(const collector::Settings& settings) {
  if (settings.allocation_distance != 0)
    fail("--mode outside cannot see allocations: leave out --alloc or --mode");
  if (settings.start.kind == collector::Trigger::kSignal || settings.stop.kind == collector::Trigger::kSignal)
    fail("--mode outside cannot catch a signal: use --start manual, `gyre start` and `gyre stop`");
}

int record_command(const Arguments& arguments, const std::string& mode, const collector::Settings& settings,
                   const Afterwards& afterwards) {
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
  const std::string obstacle = why_not_profiled(path, mode == "inside");
  std::optional<CodeMapDirectory> maps;
  if (settings.runtimes) maps.emplace(path);
  WrappedCommand command(path, arguments.operands, mode == "outside" ? "" : control::library_path(),
                         settings.output == "-");
  std::vector<std::string> flags = {"--mode", mode};
  if (obstacle.empty() && is_out_of_reach(path)) flags.emplace_back("--out-of-reach");
  const auto collector = control::start_collector({command.pid()}, control::Owner::kRecord, flags);
  if (!collector) return kRefused;
  if (!obstacle.empty()) fmt::print(stderr, "gyre: {} runs unprofiled, as {}\n", printable(path), obstacle);
  command.run(buffer::to_environment(collector->invitation).data(), arguments.has("view"));
  const int status = command.reap(collector->link.get());
  // Whatever has become of the collector, the command's status stands.
  end_with_summary(*collector, afterwards);
  maps.reset();  // what follows runs no destructor
  WrappedCommand::exit_like(status);
}

}  // namespace

std::vector<Option> record_options() {
  std::vector<Option> options;
  for (const collector::Setting& setting : collector::all_settings()) {
    options.push_back({std::string(setting.flag), setting.letter, std::string(setting.value_name),
                       fmt::format("{}: {} (default {}; {})", setting.purpose, setting.accepts,
                                   setting.default_value, setting.variable)});
  }
  options.push_back({"frequency", 'F', "HZ", "The interval as a rate, from 1 to 10000"});
  options.push_back(
      {"pid", 'p', "PID",
       "Attach to running processes and their descendants, until --stop or Ctrl-C. Repeat it, or "
       "use commas"});
  options.push_back(
      {"mode",
       0,
       "MODE",
       "Where samples are taken: inside (by the library only), outside (nothing is loaded into "
       "the program), or auto, the default, which is outside only where the library cannot reach",
       {"auto", "inside", "outside"}});
  options.push_back({"view", 0, "", "Open the profile afterwards, as `gyre view` does"});
  return options;
}

int record(const Arguments& arguments, bool is_quiet) {
  std::vector<pid_t> pids;
  for (const std::string& list : arguments.values("pid")) {
    for (const auto word : absl::StrSplit(list, ',')) {
      if (const pid_t pid = parse_pid(std::string(word)); std::ranges::count(pids, pid) == 0)
        pids.push_back(pid);
    }
  }
  if (!pids.empty() && !arguments.operands.empty()) fail("give a command or --pid, not both");
  if (pids.empty() && arguments.operands.empty())
    fail("record needs a command or a process, as in `gyre record -- ./app` or `gyre record -p 4100`");
  export_settings(arguments);
  const collector::Settings settings = collector::read_settings();
  const std::string& output = settings.output;
  const std::string mode = arguments.value("mode").value_or("auto");
  if (mode == "outside") refuse_what_needs_library(settings);
  if (arguments.has("view") && output == "-") fail("--view needs a file, and not the standard output");
  const Afterwards afterwards{
      .opens_viewer = arguments.has("view"), .writes_page = names_page(output), .is_quiet = is_quiet};
  if (afterwards.writes_page) {
    if (settings.rotation != 0)
      fail("--rotate writes profiles, so it does not go with the page {}", printable(output));
    setenv("GYRE_OUTPUT", recording_for_page(output).c_str(), 1);
  }
  return pids.empty() ? record_command(arguments, mode, settings, afterwards)
                      : record_running(pids, mode, settings.children, afterwards);
}

namespace {

const Registration kRecord({
    .name = "record",
    .summary = "Profile a command, or processes that are already running",
    .operands = {"COMMAND", "The program to run, and its arguments", 0, Operands::kMany},
    .options = record_options(),
    .examples = {"gyre record -- ./app --its-flag", "gyre record -o build.json.gz -- make -j8",
                 "gyre record -o report.html -- ./app", "gyre record --start 10s -d 30s -F 250 -- ./server",
                 "gyre record -p 4100 -d 10s", "gyre record --mode outside -p 4100,4200"},
    .run = [](const Arguments& arguments) { return record(arguments, false); },
    .wraps_program = true,
});

}  // namespace
}  // namespace gyre::cli
