#include "profiler/cli/report_options.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/text.h"
#include "profiler/formats/formats.h"
#include "profiler/report/selection/contents.h"

namespace gyre::cli {
namespace {

std::optional<double> milliseconds_from(const Arguments& arguments, const std::string& name) {
  const auto text = arguments.value(name);
  if (!text) return std::nullopt;
  const auto nanoseconds = *text == "0" ? 0 : parse_duration(*text);
  if (!nanoseconds) fail("--{} takes a time such as 250ms or 1.5s, not '{}'", name, printable(*text));
  return *nanoseconds / 1e6;
}

std::optional<std::string> output_from(const Arguments& arguments) {
  return arguments.value("output") == "-" ? std::nullopt : arguments.value("output");
}

// A pattern that matches no whole name is tried as a part of one.
std::vector<std::string> patterns_from(const Arguments& arguments, const std::string& option,
                                       const model::Profile& profile) {
  const auto matches_any = [&](const std::string& pattern) {
    return std::ranges::any_of(
        profile.functions, [&](const model::Function& function) { return is_named_by(function, pattern); });
  };
  std::vector<std::string> patterns;
  for (const std::string& given : arguments.values(option)) {
    patterns.push_back(given.empty() || matches_any(given) ? given : "*" + given + "*");
    if (!matches_any(patterns.back()))
      fail("--{} '{}' matches no function, library or source file", option, printable(given));
  }
  return patterns;
}

bool has_extension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions,
                             [&](std::string_view extension) { return path.ends_with(extension); });
}

}  // namespace

std::vector<Option> with_report_options(std::vector<Option> own, const std::string& default_metric) {
  std::vector<std::string> metrics;
  for (const report::Metric& metric : report::all_metrics()) metrics.emplace_back(metric.name);
  own.insert(
      own.end(),
      {
          {"output", 'o', "FILE", "Write to this file; - is the standard output"},
          {"json", 0, "", "Write JSON, for scripts"},
          {"metric", 'm', "METRIC", fmt::format("What to add up (default: {})", default_metric), metrics},
          {"own", 0, "", "Charge everything to the innermost function and line of your own code"},
          {"hide", 0, "PATTERN", "Fold the functions, libraries or files of this name into their callers"},
          {"keep", 0, "PATTERN", "Count those of this name as your own code, wherever they are installed"},
          {"sample-type", 0, "NAME", "In place of a metric, one of a pprof file's own, such as delay"},
          {"thread", 't', "PATTERN", "Only threads with this name or id"},
          {"process", 'p', "PATTERN", "Only processes with this name or id"},
          {"from", 0, "TIME", "Only from this time after the start, such as 1.5s"},
          {"to", 0, "TIME", "Only before this time after the start"},
          {"function", 0, "TEXT", "Only stacks with a function whose name has this text"},
          {"span", 0, "PATTERN", "Only while the thread is inside a span with this name"},
          {"slowest", 0, "N", "Only inside the N longest of those spans, or of all spans"},
          {"top", 'n', "N", "Rows in each table; 0 for all"},
          {"min-percent", 0, "PERCENT", "Leave out smaller branches of a tree or a flame graph"},
          {"width", 0, "COLUMNS", "Fit this width, not the terminal's; 0 for no limit"},
      });
  return own;
}

report::Filter filter_from(const Arguments& arguments) {
  report::Filter filter{.threads = arguments.values("thread"),
                        .processes = arguments.values("process"),
                        .functions = arguments.values("function"),
                        .spans = arguments.values("span")};
  filter.from = milliseconds_from(arguments, "from").value_or(filter.from);
  filter.to = milliseconds_from(arguments, "to").value_or(filter.to);
  filter.slowest = arguments.integer("slowest", 1, INT32_MAX);
  if (filter.slowest && filter.spans.empty()) filter.spans = {"*"};
  if (filter.from >= filter.to)
    fail("--from {} must be before --to {}", printable(*arguments.value("from")),
         printable(*arguments.value("to")));
  return filter;
}

report::Metric metric_from(const Arguments& arguments, const report::Metric& otherwise) {
  const std::string name = arguments.value("metric").value_or(std::string(otherwise.name));
  return *std::ranges::find(report::all_metrics(), name, &report::Metric::name);
}

report::Metric choose_metric(const Arguments& arguments, const report::Selection& selection,
                             const report::Metric& otherwise) {
  const auto type = arguments.value("sample-type");
  if (type && arguments.has("metric")) fail("--metric and --sample-type cannot both be given");
  const report::Metric metric =
      type
          ? report::metric_of_type(*selection.files().front(), *type)
          : metric_from(arguments, report::default_metric(selection.profile(), selection.files(), otherwise));
  require_data(selection, metric);
  return metric;
}

std::optional<size_t> top_from(const Arguments& arguments) {
  const auto top = arguments.integer("top", 0, INT32_MAX);
  if (!top) return std::nullopt;
  return *top == 0 ? SIZE_MAX : *top;
}

report::Terminal terminal_from(const Arguments& arguments) {
  report::Terminal terminal =
      output_from(arguments) ? report::Terminal() : report::standard_output_terminal();
  terminal.width = arguments.integer("width", 0, 10'000).value_or(terminal.width);
  return terminal;
}

std::string format_from(const Arguments& arguments) {
  const std::string path = arguments.value("output").value_or("");
  const Format* named = format_named_by(path);
  const bool names_report = named != nullptr && named->is_report;
  std::string format = arguments.value("format").value_or(std::string(names_report ? named->name : "text"));
  // Only text and trees have a form in JSON.
  if (named != nullptr && (names_report ? format != named->name : format != "text" && format != "tree"))
    fail("--format {} does not go with the name '{}'", format, printable(path));
  if (path.ends_with(".json.gz") && !arguments.has("json"))
    fail("'{}' is the name of a profile, and this writes a report: for that in JSON, add --json",
         printable(path));
  if (!arguments.has("format") && has_extension(path, {".png", ".jpg", ".jpeg", ".gif", ".pdf", ".csv"}))
    fail("gyre cannot write a file like '{}': see --format for the kinds that it can", printable(path));
  return format;
}

bool wants_json(const Arguments& arguments) {
  return arguments.has("json") || arguments.value("output").value_or("").ends_with(".json");
}

model::OwnRules own_rules_from(const Arguments& arguments, const model::Profile& profile) {
  return {.hide = patterns_from(arguments, "hide", profile),
          .keep = patterns_from(arguments, "keep", profile)};
}

bool folds_libraries(const Arguments& arguments) { return arguments.has("own") || arguments.has("keep"); }

std::optional<report::Folding> folding_from(const Arguments& arguments, model::Profile& profile) {
  if (!folds_libraries(arguments) && !arguments.has("hide")) return std::nullopt;
  model::OwnRules rules = own_rules_from(arguments, profile);
  rules.folds_libraries = folds_libraries(arguments);
  return report::Folding(profile, rules);
}

void warn_if_named_as_report(const std::string& path) {
  const Format* named = format_named_by(path);
  if (named == nullptr || named == &recording_format(path)) return;
  fmt::print(stderr,
             "gyre: despite its name, {} gets a profile in JSON; `gyre report --format {}` converts that\n",
             printable(path), named->name);
}

void require_format(const Arguments& arguments, const std::string& option,
                    const std::vector<std::string>& formats) {
  const std::string format = format_from(arguments);
  if (!arguments.has(option) || std::ranges::count(formats, format) > 0) return;
  std::string list;
  for (const std::string& allowed : formats) list += (list.empty() ? "" : " or ") + allowed;
  fail("--{} goes with --format {}, not {}", option, list, format);
}

void require_data(const report::Selection& selection, const report::Metric& metric) {
  const model::File* lacking = report::file_lacking(selection.profile(), selection.files(), metric);
  if (lacking == nullptr) return;
  const model::File& file = *lacking;
  if (!metric.is_memory() || !file.sample_types.empty() || selection.has_allocations())
    throw Error(report::describe_lack(selection.profile(), file, metric));
  for (const std::string& note : file.notes) {
    if (note.find("allocations") != std::string::npos)
      fail("{} has no allocations: {}", file.path, printable(note));
  }
  const bool were_recorded =
      std::ranges::any_of(selection.profile().threads, [&](const model::Thread& thread) {
        return &selection.profile().files[thread.file] == &file &&
               selection.profile().records_allocations(thread);
      });
  fail("{} has no allocations: {}", file.path,
       were_recorded ? "none was sampled; try --alloc all" : "record it with --alloc on");
}

void require_listable_allocations(const Arguments& arguments, const report::Selection& selection) {
  const std::string format = format_from(arguments);
  const bool lists_many = format == "text" && (wants_json(arguments) || arguments.has("top"));
  const bool is_heap_pprof = format == "pprof" && metric_from(arguments, report::kCpu).is_memory();
  if (!lists_many && !is_heap_pprof) return;
  selection.require_listable_stacks(report::kAllocated);
  selection.require_listable_stacks(report::kLive);
}

void write_output(const Arguments& arguments, const std::function<void(const Sink&)>& write) {
  const std::string path = arguments.value("output").value_or("-");
  for (const std::string& input : arguments.operands) {
    std::error_code missing;
    if (path != "-" && std::filesystem::equivalent(path, input == "-" ? "/dev/stdin" : input, missing))
      fail("--output would overwrite the profile {}", path);
  }
  OutputFile file(path);
  write([&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace gyre::cli
