#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::collector {

// What starts or stops a recording, beside `gyre start`, `gyre stop` and the API.
struct Trigger {
  enum Kind : uint8_t { kNever, kAfter, kSignal };

  Kind kind = kNever;
  int64_t delay = 0;
  int signal = 0;
};

enum class ClockChoice : uint8_t { kAuto, kPerf, kTimer };

// Where samples are taken: by the library in the process, by the collector from outside, or from outside only
// where the library does not reach.
enum class Mode : uint8_t { kAuto, kInside, kOutside };
inline Mode mode_named(std::string_view name) {
  return name == "inside" ? Mode::kInside : name == "outside" ? Mode::kOutside : Mode::kAuto;
}

// Durations are in nanoseconds.
struct Settings {
  std::string output;                    // an absolute path, with its % fields; or "-"
  uint64_t output_hash = 0;              // of that as the user gave it
  Mode mode = Mode::kAuto;               // a flag of `gyre record`, with no variable
  bool command_is_out_of_reach = false;  // `gyre record` has seen that the library cannot sample it
  Trigger start;
  Trigger stop;
  int64_t interval = 0;
  ClockChoice clock = ClockChoice::kAuto;
  uint64_t ring_bytes = 0;
  uint64_t history_bytes = 0;
  int64_t history_duration = 0;  // 0 if only the size bounds it
  int64_t rotation = 0;          // 0 is off
  bool waits = false;
  bool runtimes = false;
  bool rss = false;
  bool uss = false;
  bool power = false;
  std::string powercap_directory;
  uint64_t allocation_distance = 0;  // 0 is off, and 1 is every block
  std::vector<std::string> thread_patterns;
  bool children = false;
  bool command_lines = false;
  std::string listen_address;  // empty is off

  bool wants_thread(const std::string& name) const;
  bool wants_every_thread() const;
};

// A variable, and the flag of `gyre record` that says the same.
struct Setting {
  std::string_view variable;
  std::string_view flag;
  char letter;
  std::string_view value_name;
  std::string_view default_value;
  std::string_view purpose;
  std::string_view accepts;
  bool (*parse)(std::string_view text, Settings& settings);
};

// The one table of settings.
std::span<const Setting> all_settings();

// Reads the environment, where an empty variable is an unset one. For a bad value, throws an Error
// that names the variable and what it accepts.
Settings read_settings();

// A line for each GYRE_ variable that is no setting, with the nearest name that is.
std::vector<std::string> unknown_variable_warnings();

}  // namespace gyre::collector
