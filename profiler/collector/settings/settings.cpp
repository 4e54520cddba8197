#include "profiler/collector/settings/settings.h"

#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <filesystem>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/buffer/invitation.h"

namespace gyre::collector {
namespace {

using clock::kMicrosecond;
using clock::kMillisecond;
using clock::kSecond;
using Text = std::string_view;

constexpr uint64_t kMebibyte = 1 << 20;

std::vector<std::string> split_list(Text text) { return absl::StrSplit(std::string(text), ','); }

bool parse_switch(Text text, bool& on) {
  on = text == "on";
  return on || text == "off";
}

bool parse_duration_within(Text text, int64_t least, int64_t most, int64_t& duration) {
  duration = parse_duration(text).value_or(-1);
  return duration >= least && duration <= most;
}

// Only signals that nothing but a user sends will do.
int parse_signal(Text name) {
  if (name.starts_with("SIG")) name.remove_prefix(3);
  for (const int signal : {SIGUSR1, SIGUSR2, SIGHUP, SIGQUIT, SIGPROF, SIGWINCH, SIGPWR}) {
    if (name == sigabbrev_np(signal) || name == std::to_string(signal)) return signal;
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
    if (name == fmt::format("RTMIN+{}", signal - SIGRTMIN) || name == std::to_string(signal)) return signal;
  }
  return 0;
}

bool parse_trigger(Text text, Text never, Trigger& trigger) {
  constexpr Text kPrefix = "signal:";
  trigger = {};
  if (text == never) return true;
  if (text.starts_with(kPrefix)) {
    trigger = {.kind = Trigger::kSignal, .signal = parse_signal(text.substr(kPrefix.size()))};
    return trigger.signal != 0;
  }
  trigger.kind = Trigger::kAfter;
  return parse_duration_within(text, 0, INT64_MAX, trigger.delay);
}

bool parse_output(Text text, Settings& settings) {
  for (size_t field = text.find('%'); field != Text::npos; field = text.find('%', field + 2)) {
    if (field + 1 == text.size() || Text("ptn%").find(text[field + 1]) == Text::npos) return false;
  }
  std::string directory;
  for (const char byte :
       text.starts_with('/') || text == "-" ? "" : std::filesystem::current_path().string() + "/") {
    directory.append(byte == '%' ? 2 : 1, byte);
  }
  settings.output = directory.append(text);
  settings.output_hash = std::hash<std::string>()(std::filesystem::path(settings.output).lexically_normal());
  return true;
}

bool parse_clock(Text text, Settings& settings) {
  settings.clock = text == "perf"    ? ClockChoice::kPerf
                   : text == "timer" ? ClockChoice::kTimer
                                     : ClockChoice::kAuto;
  return settings.clock != ClockChoice::kAuto || text == "auto";
}

bool parse_buffer(Text text, Settings& settings) {
  const uint64_t size = parse_size(text).value_or(0);
  settings.ring_bytes = std::bit_ceil(size);
  return size >= 64 << 10 && size <= 1024 * kMebibyte;
}

bool parse_history(Text text, Settings& settings) {
  const auto size = parse_size(text);
  settings.history_bytes = size.value_or(256 * kMebibyte);
  return size ? *size >= 64 << 10
              : parse_duration_within(text, 10 * kMillisecond, INT64_MAX, settings.history_duration);
}

bool parse_counters(Text text, Settings& settings) {
  const auto names = split_list(text);
  const auto count = [&](Text name, bool& wanted) {
    const auto found = std::ranges::count(names, name);
    wanted = found > 0;
    return found;
  };
  return count("rss", settings.rss) + count("uss", settings.uss) + count("power", settings.power) ==
             std::ssize(names) ||
         text == "off";
}

bool parse_allocations(Text text, Settings& settings) {
  settings.allocation_distance = text == "on" ? 512 << 10 : text == "all" ? 1 : parse_size(text).value_or(0);
  return text == "off" ||
         (settings.allocation_distance > 0 && settings.allocation_distance <= 1024 * kMebibyte);
}

constexpr Setting kSettings[] = {
    {"GYRE_OUTPUT", "output", 'o', "FILE", "gyre-%p.json.gz", "The file to write",
     "a name that ends in .json.gz, .json (plain) or .pb.gz (pprof), with %p for the pid, %t for the time, "
     "%n for the file's number and %% for %; or - for the standard output",
     parse_output},
    {"GYRE_START", "start", 0, "WHEN", "now", "When to start",
     "now, manual, a delay such as 30s, or a signal such as signal:USR2",
     [](Text text, Settings& settings) {
       return parse_trigger(text == "now" ? "0s" : text, "manual", settings.start);
     }},
    {"GYRE_STOP", "stop", 'd', "WHEN", "exit", "When to stop and write the file",
     "exit, a duration such as 30s, or a signal such as signal:USR2",
     [](Text text, Settings& settings) {
       return parse_trigger(text, "exit", settings.stop) &&
              (settings.stop.kind != Trigger::kAfter || settings.stop.delay > 0);
     }},
    {"GYRE_INTERVAL", "interval", 'i', "TIME", "1ms", "The CPU time between samples",
     "a duration from 100us to 1s",
     [](Text text, Settings& settings) {
       return parse_duration_within(text, 100 * kMicrosecond, kSecond, settings.interval);
     }},
    {"GYRE_CLOCK", "clock", 0, "CLOCK", "auto", "The clock that takes samples", "auto, perf or timer",
     parse_clock},
    {"GYRE_BUFFER", "buffer", 0, "SIZE", "8M", "The ring of each process", "a size from 64K to 1G",
     parse_buffer},
    {"GYRE_HISTORY", "history", 0, "LIMIT", "256M", "How much of the newest data to keep",
     "a size of 64K or more, or a duration such as 5m", parse_history},
    {"GYRE_ROTATE", "rotate", 0, "TIME", "off", "How often to write a file and go on",
     "off, or a duration of 100ms or more",
     [](Text text, Settings& settings) {
       return text == "off" || parse_duration_within(text, 100 * kMillisecond, INT64_MAX, settings.rotation);
     }},
    {"GYRE_WAITS", "waits", 0, "on|off", "on", "Whether to sample blocked threads too", "on or off",
     [](Text text, Settings& settings) { return parse_switch(text, settings.waits); }},
    {"GYRE_RUNTIMES", "runtimes", 0, "on|off", "on",
     "Whether to show the functions of Python, Java, JavaScript, Ruby and PHP", "on or off",
     [](Text text, Settings& settings) { return parse_switch(text, settings.runtimes); }},
    {"GYRE_COUNTERS", "counters", 0, "LIST", "rss", "The counters to record",
     "off, or rss, uss and power in a list with commas", parse_counters},
    {"GYRE_POWERCAP", "powercap", 0, "DIRECTORY", "/sys/class/powercap", "Where the power counter is read",
     "a directory",
     [](Text text, Settings& settings) {
       settings.powercap_directory = std::filesystem::absolute(text);
       return true;
     }},
    {"GYRE_ALLOC", "alloc", 0, "MODE", "off", "Whether to sample allocations",
     "off, on (every 512K), the mean bytes between samples up to 1G, or all", parse_allocations},
    {"GYRE_THREADS", "threads", 0, "LIST", "*", "The threads to record",
     "name patterns such as worker-*, in a list with commas",
     [](Text text, Settings& settings) {
       settings.thread_patterns = split_list(text);
       return std::ranges::count(settings.thread_patterns, "") == 0;
     }},
    {"GYRE_CHILDREN", "children", 0, "on|off", "on", "Whether to record child processes", "on or off",
     [](Text text, Settings& settings) { return parse_switch(text, settings.children); }},
    {"GYRE_COMMAND_LINES", "command-lines", 0, "on|off", "on",
     "Whether to record command lines and process titles, which can hold secrets", "on or off",
     [](Text text, Settings& settings) { return parse_switch(text, settings.command_lines); }},
    {"GYRE_LISTEN", "listen", 0, "ADDRESS", "off", "Where to serve /debug/pprof/",
     "off, PORT (on loopback) or HOST:PORT",
     [](Text text, Settings& settings) {
       settings.listen_address = text == "off" ? "" : text;
       const Text port = text.substr(text.rfind(':') + 1);
       return text == "off" || (port.find_first_not_of("0123456789") == Text::npos &&
                                parse_size(port).value_or(1 << 16) < 1 << 16);
     }},
};

}  // namespace

bool Settings::wants_thread(const std::string& name) const {
  return std::ranges::any_of(thread_patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool Settings::wants_every_thread() const { return std::ranges::count(thread_patterns, "*") > 0; }

std::span<const Setting> all_settings() { return kSettings; }

Settings read_settings() {
  Settings settings;
  for (const Setting& setting : kSettings) {
    const char* given = std::getenv(std::string(setting.variable).c_str());
    const Text text = given != nullptr && *given != '\0' ? given : setting.default_value;
    if (!setting.parse(text, settings)) {
      fail("{} (--{}) takes {}, not '{}'", setting.variable, setting.flag, setting.accepts, printable(text));
    }
  }
  if (settings.output == "-" && settings.rotation != 0)
    fail("GYRE_ROTATE (--rotate) needs a name for its files, and the standard output takes only one");
  return settings;
}

std::vector<std::string> unknown_variable_warnings() {
  std::vector<Text> variables;
  for (const Setting& setting : kSettings) variables.push_back(setting.variable);
  std::vector<std::string> warnings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const Text name = Text(*entry).substr(0, std::min<size_t>(std::strcspn(*entry, "="), 256));
    if (!name.starts_with("GYRE_") || name == buffer::Invitation::kVariable) continue;
    const Text nearest = nearest_word(name, variables);
    if (nearest == name) continue;
    warnings.push_back(fmt::format(
        "{} is not a setting; {}", printable(name),
        nearest.empty() ? "`gyre record --help` lists them" : fmt::format("did you mean {}?", nearest)));
  }
  return warnings;
}

}  // namespace gyre::collector
