#include "profiler/report/views/report.h"

#include <unistd.h>

#include "platform/error.h"
#include "profiler/cli/report_options.h"
#include "profiler/formats/formats.h"
#include "profiler/formats/read_profiles.h"
#include "profiler/report/html/html_report.h"
#include "profiler/report/views/pprof.h"

namespace gyre::cli {
namespace {

std::vector<std::string> report_formats() {
  std::vector<std::string> names;
  for (const Format& format : all_formats()) {
    if (format.is_report) names.emplace_back(format.name);
  }
  return names;
}

int run_report(const Arguments& arguments) {
  require_format(arguments, "json", {"text", "tree"});
  require_format(arguments, "sort", {"text"});
  require_format(arguments, "top", {"text"});
  require_format(arguments, "inverted", {"tree", "folded", "svg", "html"});
  require_format(arguments, "source-dir", {"html"});
  require_format(arguments, "no-source", {"html"});
  require_format(arguments, "by-thread", {"tree", "folded", "svg"});
  require_format(arguments, "min-percent", {"tree", "svg"});
  const std::string format = format_from(arguments);
  const std::string output = arguments.value("output").value_or("-");
  if (format == "pprof" && output == "-" && isatty(STDOUT_FILENO) != 0)
    fail("pprof is a binary format: name a file with -o FILE.pb.gz");
  const bool is_for_reading = format == "html" || (format == "text" && !wants_json(arguments));
  report::ReportOptions options{.json = wants_json(arguments),
                                .inverted = arguments.has("inverted"),
                                .by_thread = arguments.has("by-thread"),
                                .by_total = arguments.value("sort") == "total",
                                .top = top_from(arguments),
                                .min_percent = arguments.number("min-percent", 0, 100),
                                .terminal = terminal_from(arguments)};
  const report::Filter filter = filter_from(arguments);

  model::Profile profile = read_profiles(arguments.input_files());
  options.rules = own_rules_from(arguments, profile);
  std::optional<report::Folding> own;
  if (is_for_reading && !folds_libraries(arguments)) own.emplace(profile, options.rules);
  const std::optional<report::Folding> folding = folding_from(arguments, profile);
  options.folding = folding ? &*folding : nullptr;
  options.own = own ? &*own : options.folding;
  const report::Selection whole(profile, filter);
  const report::Selection selection = folding ? whole.folded(*folding) : whole;
  selection.require_matches();
  options.metric = choose_metric(arguments, selection, is_for_reading ? report::kCpu : report::kSamples);
  if (format == "folded" || format == "pprof" || options.inverted)
    selection.require_listable_stacks(options.metric);
  require_listable_allocations(arguments, selection);
  write_output(arguments, [&](const Sink& sink) {
    if (format == "text") report::write_summary(whole, options, sink);
    if (format == "tree") report::write_tree(selection, options, sink);
    if (format == "folded") report::write_folded(selection, options, sink);
    if (format == "svg") report::write_svg(selection, options, sink);
    if (format == "html") {
      report::write_html(
          whole, *options.own,
          {options.metric, options.inverted, !arguments.has("no-source"), arguments.values("source-dir")},
          sink);
    }
    if (format == "pprof") {
      const auto write = [&](const Sink& plain) { report::write_pprof(selection, options.metric, plain); };
      output.ends_with(".gz") ? write(sink) : write_gzip(sink, write);  // such a file compresses by itself
    }
  });
  return 0;
}

const Registration kReport({
    .name = "report",
    .summary = "Show where the time or the memory went",
    .operands = {"FILE", "Profiles, pprof files or folded stacks; several are merged", 1, Operands::kMany},
    .options = with_report_options(
        {
            {"format", 'f', "FORMAT", "The default is text, or follows the output's name", report_formats()},
            {"inverted", 0, "", "Go from the leaves to their callers"},
            {"by-thread", 0, "", "Begin each stack with its thread's name"},
            {"sort", 0, "ORDER", "The order of the functions (default: self)", {"self", "total"}},
            {"source-dir", 0, "DIR", "For html: a copy of the source directory; may be repeated"},
            {"no-source", 0, "", "For html: leave the source text out of the page"},
        },
        "cpu for text, which lists waits apart; otherwise samples, which counts every sample once"),
    .examples = {"gyre report gyre-4100.json.gz",
                 "gyre report app.json.gz --metric cpu --format tree --inverted",
                 "gyre report app.json.gz --thread 'worker*' --span request -o flame.svg",
                 "gyre report app.json.gz --metric live", "gyre report app.json.gz -o report.html",
                 "gyre report app.json.gz --own --hide 'vendor/*' -o flame.svg"},
    .run = run_report,
});

}  // namespace
}  // namespace gyre::cli
