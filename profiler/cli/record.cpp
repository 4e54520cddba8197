#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/command.h"
#include "profiler/cli/wrapped_command.h"
#include "profiler/collector/control.h"
#include "profiler/collector/settings.h"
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
void end_with_summary(const collector::OwnedCollector& collector, const Arguments& arguments) {
  try {
    const std::string reply = collector::await_reply(collector.link.get()).bytes;
    const size_t split = reply.find('\0');  // the summary, and then the file's path
    std::fputs(reply.c_str(), stderr);
    if (arguments.has("view") && split + 1 < reply.size()) view::view_profile(reply.substr(split + 1));
  } catch (const Error& error) {
    std::fprintf(stderr, "gyre: %s\n", error.what());
  }
}

int record_command(const Arguments& arguments) {
  const std::string path = find_program(arguments.operands[0]);
  if (path.empty()) {
    const int error = errno;
    fmt::print(stderr, "gyre: cannot run {}: {}\n", printable(arguments.operands[0]), std::strerror(error));
    return error == ENOENT ? 127 : 126;
  }
  const std::string obstacle = why_not_preloadable(path);
  WrappedCommand command(path, arguments.operands, collector::library_path());
  const auto collector = collector::start_collector(command.pid(), collector::Owner::kRecord);
  if (!collector) return kRefused;
  if (!obstacle.empty()) {
    fmt::print(stderr, "gyre: {} cannot be preloaded, as {}; it runs unprofiled (perf can profile it)\n",
               printable(path), obstacle);
  }
  const int status = command.run(buffer::to_environment(collector->invitation).data(), arguments.has("view"));
  end_with_summary(*collector, arguments);
  WrappedCommand::exit_like(status);
}

int run(const Arguments& arguments) {
  if (arguments.operands.empty()) fail("record needs a command, as in: gyre record -- ./app");
  export_settings(arguments);
  collector::read_settings();
  return record_command(arguments);
}

const Registration kRecord({
    .name = "record",
    .summary = "Run a command and profile it",
    .operands = {"COMMAND", "The program to run, and its arguments", 0, Operands::kMany},
    .options = record_options(),
    .examples = {"gyre record -- ./app --its-flag", "gyre record -o build.json.gz -- make -j8",
                 "gyre record --start 10s -d 30s -F 250 -- ./server"},
    .run = run,
    .wraps_program = true,
});

}  // namespace
}  // namespace gyre::cli
