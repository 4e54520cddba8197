#include "profiler/report/views/process_summary.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "profiler/model/process_label.h"

namespace gyre::report {
namespace {

constexpr size_t kLongestLabel = 100;
// A shell gives this plus the signal's number as the status of a process that a signal has ended.
constexpr int kSignalStatus = 128;

template <class Item>
std::span<const Item> leading(const std::vector<Item>& items, size_t count) {
  return std::span(items).first(std::min(count, items.size()));
}

// Other profilers and the first gyre do not state a process's times, so these come from its samples.
void measure(const Profile& profile, const model::Thread& thread, ProcessSummary& entry,
             model::TimeRange& life) {
  const double interval = profile.files[thread.file].interval;
  thread.spans.for_each([&](const model::Span& span) {
    const bool is_wait = profile.category(span.stack).kind == model::FrameKind::kWait;
    const double cpu_ms = thread.spans.has_cpu_times() ? span.cpu_ns / 1e6
                          : is_wait                    ? 0
                                                       : span.samples * interval;
    if (cpu_ms > 0) entry.cpu_ms += cpu_ms;
    life = {std::min(life.start, span.time - span.intervals * interval), std::max(life.end, span.time)};
  });
  entry.wall_ms = std::max(life.end - life.start, 0.0);
}

// A process that lives through several files of one recording is one entry.
std::vector<ProcessSummary> list_processes(const Selection& selection, const std::vector<Weight>& weights) {
  const Profile& profile = selection.profile();
  std::vector<ProcessSummary> all(profile.processes.size(), {nullptr});
  std::vector<uint32_t> files(all.size());
  std::vector<model::TimeRange> lives(all.size(), {HUGE_VAL, -HUGE_VAL});
  for (uint32_t index = 0; index < profile.threads.size(); ++index) {
    if (!selection.has_thread(index)) continue;
    const model::Thread& thread = profile.threads[index];
    const model::Process& process = profile.process(thread);
    if (!process.cpu_ms && profile.files[thread.file].default_type != kNone) continue;  // it has no times
    ProcessSummary& entry = all[thread.process];
    files[thread.process] = thread.file;
    entry.process = &process;
    if (process.cpu_ms) {
      entry = {&process, *process.cpu_ms, process.wall_ms.value_or(0)};
    } else {
      measure(profile, thread, entry, lives[thread.process]);
    }
  }
  for (const Weight& weight : weights) all[profile.threads[weight.thread].process].value += weight.value;

  std::vector<ProcessSummary> listed;
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, std::vector<std::string>>;
  absl::flat_hash_map<Key, std::pair<size_t, uint32_t>> earlier;  // a place in `listed`, and a file
  for (size_t index = 0; index < all.size(); ++index) {
    const ProcessSummary& entry = all[index];
    if (entry.process == nullptr) continue;
    const std::string_view recording = profile.files[files[index]].recording;
    const std::string_view pid = entry.process->pid;
    if (profile.files.size() > 1 && !recording.empty()) {
      auto& [place, file] = earlier
                                .try_emplace({recording, pid.substr(0, pid.find('.')), entry.process->name,
                                              entry.process->command},
                                             listed.size(), files[index])
                                .first->second;
      if (std::exchange(file, files[index]) != files[index]) {
        ProcessSummary& sum = listed[place];
        const bool has_ended = sum.process->exit_code || sum.process->exit_signal;
        sum = {has_ended ? sum.process : entry.process, sum.cpu_ms + entry.cpu_ms,
               sum.wall_ms + entry.wall_ms, sum.value + entry.value};
        continue;
      }
    }
    listed.push_back(entry);
  }
  std::ranges::stable_sort(listed, std::greater(), &ProcessSummary::cpu_ms);
  return listed;
}

std::vector<ProgramSummary> list_programs(const std::vector<ProcessSummary>& processes) {
  std::map<std::string_view, ProgramSummary> by_name;
  for (const ProcessSummary& entry : processes) {
    ProgramSummary& sum = by_name[entry.process->name];
    sum = {entry.process->name, sum.processes + 1, sum.cpu_ms + entry.cpu_ms, sum.wall_ms + entry.wall_ms,
           sum.value + entry.value};
  }
  std::vector<ProgramSummary> programs;
  programs.reserve(by_name.size());
  for (const auto& [name, sum] : by_name) programs.push_back(sum);
  std::ranges::stable_sort(programs, std::greater(), &ProgramSummary::cpu_ms);
  return programs;
}

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string describe_exit(const model::Process& process) {
  if (process.exit_signal) return signal_name(*process.exit_signal);
  return process.exit_code ? std::to_string(*process.exit_code) : "-";
}

std::string heading(std::string_view title, size_t shown, size_t all) {
  return shown < all ? fmt::format("{} ({} of {})", title, shown, all) : std::string(title);
}

}  // namespace

ProcessTables summarize_processes(const Selection& selection, const std::vector<Weight>& weights) {
  ProcessTables tables;
  tables.processes = list_processes(selection, weights);
  tables.programs = list_programs(tables.processes);
  const Profile& profile = selection.profile();
  if (std::ranges::none_of(profile.categories,
                           [](const auto& category) { return gap_of(category).has_value(); }))
    return tables;
  constexpr double kLargest = 0x1p59;  // a damaged file may have any time
  std::array<double, model::kGapCount> gaps{};
  double cpu_time = 0;
  for (const Weight& weight : selection.weigh(kCpu)) {
    cpu_time += weight.value;
    if (const auto gap = gap_of(profile.category(weight.stack)))
      gaps[static_cast<size_t>(*gap)] += weight.value;
  }
  tables.selected_cpu_time = std::llround(std::min(cpu_time, kLargest));
  std::ranges::transform(gaps, tables.gaps.begin(),
                         [&](double time) { return std::llround(std::min(time, kLargest)); });
  return tables;
}

void write_process_tables(Page& page, const ProcessTables& tables, size_t most_rows) {
  const std::vector<ProcessSummary>& processes = tables.processes;
  if (processes.empty() || most_rows == 0) return;
  const model::Process& busiest = *processes.front().process;
  if (processes.size() == 1 && busiest.exit_code.value_or(0) == 0 && !busiest.exit_signal) return;
  double total = 0;
  for (const ProgramSummary& program : tables.programs) total += program.cpu_ms;

  std::vector<Row> rows;
  for (const auto& [process, cpu_ms, wall_ms, value] : leading(processes, most_rows)) {
    rows.push_back(
        {{format_time(cpu_ms), format_percent(cpu_ms, total), format_time(wall_ms), describe_exit(*process),
          process->pid, process->parent, label_of(*process, kLongestLabel)}});
  }
  page.heading(heading("Processes", rows.size(), processes.size()));
  page.table({{"CPU"}, {"%"}, {"Wall"}, {"Exit"}, {"Pid"}, {"Parent"}, {"Command", Column::kText}},
             std::exchange(rows, {}));
  if (tables.programs.size() == processes.size()) return;

  for (const ProgramSummary& program : leading(tables.programs, most_rows)) {
    rows.push_back(
        {{format_time(program.cpu_ms), format_percent(program.cpu_ms, total), format_time(program.wall_ms),
          std::to_string(program.processes), std::string(program.name)}});
  }
  page.heading(heading("Programs", rows.size(), tables.programs.size()));
  page.table({{"CPU"}, {"%"}, {"Wall"}, {"Processes"}, {"Program", Column::kText}}, std::move(rows));
}

void write_process_tables(JsonOutput& json, const ProcessTables& tables, size_t most_rows) {
  json.objects("processes", leading(tables.processes, most_rows), [&](const ProcessSummary& entry) {
    const model::Process& process = *entry.process;
    json.text("pid", process.pid);
    process.parent.empty() ? json.null("parent") : json.text("parent", process.parent);
    json.text("name", process.name);
    json.texts("command", {process.command.begin(), process.command.end()});
    process.title.empty() ? json.null("title") : json.text("title", process.title);
    json.number("cpu_ms", entry.cpu_ms);
    json.number("wall_ms", entry.wall_ms);
    const std::optional<int> status =
        process.exit_signal ? kSignalStatus + *process.exit_signal : process.exit_code;
    status ? json.integer("exit", *status) : json.null("exit");
    process.exit_signal ? json.text("signal", signal_name(*process.exit_signal)) : json.null("signal");
    json.number("total", entry.value);
  });
  json.objects("programs", leading(tables.programs, most_rows), [&](const ProgramSummary& program) {
    json.text("name", program.name);
    json.integer("processes", program.processes);
    json.number("cpu_ms", program.cpu_ms);
    json.number("wall_ms", program.wall_ms);
    json.number("total", program.value);
  });
  json.list("not_sampled", [&] {
    for (size_t cause = 0; cause < model::kGapCount; ++cause) {
      if (tables.gaps[cause] == 0) continue;
      json.object("", [&] {
        json.text("cause", name_of(static_cast<model::Gap>(cause)));
        json.number("ms", tables.gaps[cause] / 1e6);
      });
    }
  });
}

std::vector<std::string> describe_gaps(const ProcessTables& tables) {
  std::vector<std::string> lines = model::describe_gaps(tables.gaps, tables.selected_cpu_time);
  if (lines.empty()) return lines;
  const auto missing = static_cast<double>(model::total_of(tables.gaps));
  lines.insert(lines.begin(),
               fmt::format("{} of CPU time ({}) with no stack:", format_time(missing / 1e6),
                           format_percent(missing, static_cast<double>(tables.selected_cpu_time))));
  return lines;
}

}  // namespace gyre::report
