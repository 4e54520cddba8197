#include "profiler/top/top.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/cli/record.h"
#include "profiler/cli/report_options.h"

namespace gyre::cli {
namespace {

constexpr size_t kRowsInPipe = 20;

// In the order of top::Measure.
std::vector<std::string> measure_names() { return {"cpu", "waits", "live", "allocated"}; }

// Those of `gyre record` that choose what is sampled.
std::vector<Option> sampling_options() {
  const std::set<std::string> kept = {"interval", "frequency", "clock",    "alloc", "waits",
                                      "runtimes", "threads",   "children", "mode"};
  std::vector<Option> options = record_options();
  std::erase_if(options, [&](const Option& option) { return !kept.contains(option.name); });
  return options;
}

std::vector<Option> top_options() {
  std::vector<Option> options = {
      {"metric", 'm', "METRIC", "What the table shows at first (default: cpu)", measure_names()},
      {"all", 0, "", "Begin with all functions, and not with your own code"},
      {"hide", 0, "PATTERN", "Fold the functions, libraries or files of this name into their callers"},
      {"keep", 0, "PATTERN", "Count those of this name as your own code, wherever they are installed"},
      {"window", 'w', "TIME", "How much of the latest time the table adds up (default: 3s)"},
      {"top", 'n', "N", "In a pipe, the number of rows (default: 20); 0 for all"}};
  std::ranges::copy(sampling_options(), std::back_inserter(options));
  return options;
}

// Empty if the operands are a command.
std::vector<pid_t> pids_in(const std::vector<std::string>& operands) {
  std::vector<pid_t> pids;
  if (operands.front().find_first_not_of("0123456789,") != std::string::npos) return pids;
  for (const std::string& list : operands) {
    if (list.starts_with('-')) fail("'{}' must come before the process ids", printable(list));
    for (const auto word : absl::StrSplit(list, ',')) pids.push_back(parse_pid(std::string(word)));
  }
  return pids;
}

int64_t window_from(const Arguments& arguments) {
  const std::string text = arguments.value("window").value_or("3s");
  const int64_t window = parse_duration(text).value_or(0);
  if (window < clock::kSecond / 10 || window > 3600 * clock::kSecond)
    fail("--window takes a time from 100ms to 1h, not '{}'", printable(text));
  return window;
}

top::View first_view(const Arguments& arguments) {
  const std::vector<std::string> names = measure_names();
  const auto measure = std::ranges::find(names, arguments.value("metric").value_or("cpu")) - names.begin();
  return {.measure = static_cast<top::Measure>(measure), .is_own = !arguments.has("all")};
}

int run_top(const Arguments& arguments) {
  if (arguments.operands.empty())
    fail("top needs a process or a command, as in `gyre top 4100` or `gyre top -- ./app`");
  const int64_t window = window_from(arguments);
  const top::View view = first_view(arguments);
  const model::OwnRules rules{.hide = arguments.values("hide"), .keep = arguments.values("keep")};
  const size_t rows = top_from(arguments).value_or(kRowsInPipe);
  const bool is_live = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  const std::vector<pid_t> pids = pids_in(arguments.operands);

  top::Feed feed(window);
  const std::vector<pid_t> unrecorded = feed.join(pids);
  if (pids.empty() || !unrecorded.empty()) {
    Arguments recording{{{"output", {"-"}},
                         {"history", {fmt::format("{}ns", window)}},
                         {"start", {"now"}},
                         {"stop", {"exit"}},
                         {"rotate", {"off"}}},
                        pids.empty() ? arguments.operands : std::vector<std::string>()};
    if (view.measure >= top::Measure::kLive) recording.options["alloc"] = {"on"};
    for (const Option& option : sampling_options()) {
      if (arguments.has(option.name)) recording.options[option.name] = arguments.values(option.name);
    }
    for (const pid_t pid : unrecorded) recording.options["pid"].push_back(std::to_string(pid));
    feed.start([&] { return record(recording, true); }, unrecorded, is_live);
  }
  try {
    is_live ? top::watch(feed, view, rules) : top::print_once(feed, view, rules, window, rows);
  } catch (const Error&) {
    // A recording that has failed has said why.
    if (const int status = feed.stop()) return status;
    throw;
  }
  return feed.stop();
}

const Registration kTop({
    .name = "top",
    .summary = "Show a live table of the functions of running processes, or of a command",
    .operands = {"PID_OR_COMMAND", "Process ids, or a command, which is ended when you quit", 0,
                 Operands::kMany},
    .options = top_options(),
    .examples = {"gyre top 4100", "gyre top --alloc on -- ./server",
                 "gyre top --window 10s 4100 4200 | head"},
    .run = run_top,
    .wraps_program = true,
});

}  // namespace
}  // namespace gyre::cli
