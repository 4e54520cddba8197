#include "profiler/report/diff/diff.h"

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/report_options.h"
#include "profiler/formats/read_profiles.h"

namespace gyre::cli {
namespace {

constexpr int kRegression = 1;

report::Selection select_file(const model::Profile& profile, report::Filter filter, uint32_t file,
                              const std::optional<report::Folding>& folding) {
  filter.file = file;
  const report::Selection whole(profile, std::move(filter));
  return folding ? whole.folded(*folding) : whole;
}

void write_diff(const Arguments& arguments, const report::Diff& diff,
                const std::optional<report::Diff>& memory, const Sink& sink) {
  const auto top = top_from(arguments);
  if (format_from(arguments) == "svg") {
    diff.write_svg(arguments.number("min-percent", 0, 100), sink);
  } else if (wants_json(arguments)) {
    report::JsonOutput json(sink);
    diff.write_json(json, top);
    if (memory) json.object("memory", [&] { memory->write_json(json, top); });
    json.finish();
  } else {
    report::Page page(terminal_from(arguments), sink);
    diff.write_text(page, top);
    if (memory) memory->write_text(page, top);
  }
}

int run_diff(const Arguments& arguments) {
  if (const std::string format = format_from(arguments); format != "text" && format != "svg")
    fail("gyre diff writes text or svg, not {}, which '{}' names", format,
         printable(*arguments.value("output")));
  require_format(arguments, "json", {"text"});
  require_format(arguments, "top", {"text"});
  require_format(arguments, "min-percent", {"svg"});
  const auto limit = arguments.number("fail-above", 0, 1e9);
  report::ComparisonOptions options{.absolute = arguments.has("absolute")};
  options.drift_percent = arguments.number("drift", 0, 100).value_or(options.drift_percent);
  const report::Filter filter = filter_from(arguments);

  model::Profile profile = read_profiles(arguments.input_files());
  const std::optional<report::Folding> folding = folding_from(arguments, profile);
  const report::Selection both(profile, filter);
  both.require_matches();
  options.metric = choose_metric(arguments, both, report::kCpu);
  const report::Selection before = select_file(profile, filter, 0, folding);
  const report::Selection after = select_file(profile, filter, 1, folding);
  require_listable_allocations(arguments, before);
  require_listable_allocations(arguments, after);
  std::optional<report::Diff> memory;
  if (!arguments.has("metric") && !arguments.has("sample-type") &&
      options.metric.source == report::Source::kCpuTime && before.has(report::kLive) &&
      after.has(report::kLive)) {
    if (before.weigh(report::kCpu).empty() || after.weigh(report::kCpu).empty()) {
      options.metric = report::kLive;
    } else {
      memory.emplace(before, after, report::ComparisonOptions{.metric = report::kLive});
    }
  }
  require_data(before, options.metric);
  require_data(after, options.metric);
  const report::Diff diff(before, after, options);
  write_output(arguments, [&](const Sink& sink) { write_diff(arguments, diff, memory, sink); });

  const auto [growth, function] = diff.largest_growth();
  if (!limit || growth <= *limit) return 0;
  fmt::print(stderr, "gyre: {} grew by {:.1f}% of the total {}, which is above {}%\n", printable(function),
             growth, options.metric.title, *limit);
  return kRegression;
}

const Registration kDiff({
    .name = "diff",
    .summary = "Show what changed between two profiles, beyond the noise",
    .operands = {"BEFORE_AND_AFTER", "Two profiles", 2, 2},
    .options = with_report_options(
        {
            {"format", 'f', "FORMAT", "The default is text, or follows the output's name", {"text", "svg"}},
            {"fail-above", 0, "PERCENT",
             "Exit with status 1 if a function grew by more than this part of the total"},
            {"absolute", 0, "", "Compare times, not shares of the total: for runs that did the same work"},
            {"drift", 0, "PERCENT", "How much the machine alone may change a function's speed (default: 12)"},
        },
        "cpu, and live too if both files have allocations"),
    .examples = {"gyre diff before.json.gz after.json.gz",
                 "gyre diff main.json.gz branch.json.gz --absolute --fail-above 3",
                 "gyre diff monday.json.gz friday.json.gz --metric live -o growth.svg"},
    .run = run_diff,
});

}  // namespace
}  // namespace gyre::cli
