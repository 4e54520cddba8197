#include "profiler/collector/status.h"

#include <fmt/format.h>

#include <variant>

#include "json/object_writer.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"

namespace gyre::collector {
namespace {

using Value = std::variant<std::string, int64_t, double>;
using Fields = std::vector<std::pair<const char*, Value>>;

Fields status_fields(const Settings& settings, ProcessSet& processes, const FileSchedule& schedule) {
  const RecordingFacts facts = schedule.facts();
  int64_t threads = 0;
  for (const auto& [pid, member] : processes.all()) threads += std::ssize(member.process->threads);
  const int64_t milliseconds =
      schedule.is_recording() ? (clock::now() - schedule.start_time()) / clock::kMillisecond : 0;
  return {{"state", schedule.is_recording() ? "recording" : "stopped"},
          {"seconds", milliseconds / 1e3},
          {"clock", facts.clock},
          {"interval_ms", facts.interval / 1e6},
          {"processes", std::ssize(processes.all())},
          {"threads", threads},
          {"history_bytes", static_cast<int64_t>(processes.history().bytes())},
          {"files_written", int64_t{schedule.files().written()}},
          {"files_failed", int64_t{schedule.files().failed()}},
          {"last_error", schedule.files().last_error()},
          {"output", settings.output},
          {"collector_pid", int64_t{getpid()}}};
}

std::string to_json(const Fields& fields) {
  json::ObjectWriter json(json::ObjectWriter::kUtf8);
  for (const auto& [key, value] : fields) {
    if (const auto* words = std::get_if<std::string>(&value)) json.text(key, *words);
    if (const auto* count = std::get_if<int64_t>(&value)) json.integer(key, *count);
    if (const auto* number = std::get_if<double>(&value)) json.real(key, *number);
  }
  return json.finish() + "\n";
}

}  // namespace

std::string describe_status(const Settings& settings, ProcessSet& processes, const FileSchedule& schedule,
                            bool as_json) {
  const Fields fields = status_fields(settings, processes, schedule);
  if (as_json) return to_json(fields);
  std::string text;
  for (const auto& [key, value] : fields) {
    text += fmt::format(
        "{:<15}{}\n", key,
        printable(std::visit([](const auto& content) { return fmt::format("{}", content); }, value)));
  }
  return text;
}

}  // namespace gyre::collector
