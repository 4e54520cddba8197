// What `gyre report` and `gyre diff` have in common on the command line.
#pragma once

#include "profiler/cli/command.h"
#include "profiler/report/output/page.h"

namespace gyre::cli {

// `own`, followed by the options that the functions below read.
std::vector<Option> with_report_options(std::vector<Option> own, const std::string& default_metric);

report::Filter filter_from(const Arguments& arguments);
report::Metric metric_from(const Arguments& arguments, const report::Metric& otherwise);
// The one that --metric or --sample-type names, or else the files' own default, or else `otherwise`. Throws
// an Error if the files do not hold it.
report::Metric choose_metric(const Arguments& arguments, const report::Selection& selection,
                             const report::Metric& otherwise);
std::optional<size_t> top_from(const Arguments& arguments);
report::Terminal terminal_from(const Arguments& arguments);
// --format, or else what the output's name suggests. Throws an Error if that name is of another kind of file.
std::string format_from(const Arguments& arguments);
// --json, or an output that is named as JSON.
bool wants_json(const Arguments& arguments);

// --hide and --keep. Throws an Error if a pattern matches nothing.
model::OwnRules own_rules_from(const Arguments& arguments, const model::Profile& profile);
// What --own, --hide and --keep fold. Empty if none of them is given.
std::optional<report::Folding> folding_from(const Arguments& arguments, model::Profile& profile);
bool folds_libraries(const Arguments& arguments);

// For the commands that write a profile: says so if `path` suggests a format that only a report has.
void warn_if_named_as_report(const std::string& path);

// Throws an Error if the option was given with a format that has no use for it.
void require_format(const Arguments& arguments, const std::string& option,
                    const std::vector<std::string>& formats);
// Throws an Error unless the selected files hold the metric.
void require_data(const report::Selection& selection, const report::Metric& metric);
// Throws an Error if the output would spell out the stacks of many allocations, and they are too deep for
// that.
void require_listable_allocations(const Arguments& arguments, const report::Selection& selection);

// Gives `write` a sink that leads to --output, or else to the standard output.
void write_output(const Arguments& arguments, const std::function<void(const Sink&)>& write);

}  // namespace gyre::cli
