#include "profiler/report/views/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "platform/text.h"
#include "profiler/report/output/flame_graph.h"
#include "profiler/report/output/json_output.h"
#include "profiler/report/tree/outline.h"

namespace gyre::report {
namespace {

constexpr double kSmallestBranchPercent = 0.5;

struct WeighedTree {
  WeighedTree(const Selection& selection, const ReportOptions& options, bool by_name)
      : weights(selection.weigh(options.metric)),
        tree(selection.profile(), {.by_name = by_name, .by_thread = options.by_thread}, {&weights}),
        self(tree.self_values(weights)),
        total(total_value(weights)),
        count(total_count(weights)) {}

  std::vector<Weight> weights;
  CallTree tree;
  Values self;
  double total, count;
};

// Past a depth that would leave the name no room, a number takes the place of the indentation.
std::string indented_name(const CallTree& tree, const OutlineRow& row, size_t deepest) {
  std::string text(std::min<size_t>(row.depth, deepest), ' ');
  if (row.depth > deepest) text += fmt::format("[{}] ", row.depth);
  return text + label_of(tree, row);
}

void write_text_tree(const Selection& selection, const WeighedTree& weighed, const ReportOptions& options,
                     const Sink& sink) {
  const double min_percent = options.min_percent.value_or(kSmallestBranchPercent);
  const Scale scale = selection.scale(options.metric);
  const size_t deepest = options.terminal.width == 0 ? 60 : options.terminal.width / 5;
  std::vector<Row> rows;
  for (const OutlineRow& row :
       outline(weighed.tree, weighed.self,
               {.inverted = options.inverted, .min_total = weighed.total * min_percent / 100})) {
    rows.push_back({{scale.format(row.total), format_percent(row.total, weighed.total),
                     row.self > 0 ? scale.format(row.self) : "-", indented_name(weighed.tree, row, deepest),
                     std::string(weighed.tree.function(row.function).origin())}});
  }
  Page page(options.terminal, sink);
  page.heading(title_of(selection));
  page.paragraph(describe_total(selection, options.metric, weighed.total, weighed.count));
  const std::string_view title = options.inverted ? "Callers of each function" : "Call tree";
  page.heading(min_percent > 0 ? fmt::format("{} (branches from {}%)", title, min_percent) : title);
  page.table({{"Total"}, {"%"}, {"Self"}, {"Function", Column::kName}, {"In", Column::kPath}},
             std::move(rows));
}

void write_json_tree(const Selection& selection, const WeighedTree& weighed, const ReportOptions& options,
                     const Sink& sink) {
  const double min_total = weighed.total * options.min_percent.value_or(0) / 100;
  JsonOutput json(sink);
  json.totals(selection, options.metric, weighed.total, weighed.count);
  json.boolean("inverted", options.inverted);
  json.objects("nodes",
               outline(weighed.tree, weighed.self,
                       {.inverted = options.inverted, .fold_recursion = false, .min_total = min_total}),
               [&](const OutlineRow& row) {
                 json.number("depth", row.depth);
                 json.function(weighed.tree.function(row.function));
                 json.number("self", row.self);
                 json.number("total", row.total);
               });
  json.finish();
}

// The tools that read folded stacks split them at line ends and semicolons, and know no escapes.
std::string folded_name(std::string_view name) {
  std::string harmless = name.empty() ? "[unnamed]" : printable(name);
  std::ranges::replace(harmless, ';', ':');
  return harmless;
}

}  // namespace

void write_tree(const Selection& selection, const ReportOptions& options, const Sink& sink) {
  const WeighedTree weighed(selection, options, /*by_name=*/false);
  (options.json ? write_json_tree : write_text_tree)(selection, weighed, options, sink);
}

void write_folded(const Selection& selection, const ReportOptions& options, const Sink& sink) {
  const WeighedTree weighed(selection, options, /*by_name=*/true);
  std::vector<std::string> names(weighed.tree.function_count());
  std::vector<uint32_t> path;
  std::string line;
  for (const OutlineRow& row :
       outline(weighed.tree, weighed.self, {.fold_recursion = false, .by_name = true})) {
    if (names[row.function].empty())
      names[row.function] = folded_name(weighed.tree.function(row.function).name);
    path.resize(row.depth);
    path.push_back(row.function);
    if (row.self < 0.5) continue;
    line.clear();
    for (size_t i = 0; i < path.size(); ++i)
      line.append(names[path[options.inverted ? row.depth - i : i]]).push_back(';');
    line.pop_back();
    sink(line.append(fmt::format(" {:.0f}\n", row.self)));
  }
}

void write_svg(const Selection& selection, const ReportOptions& options, const Sink& sink) {
  const WeighedTree weighed(selection, options, /*by_name=*/false);
  write_flame_graph({.tree = weighed.tree,
                     .self = weighed.self,
                     .scale = selection.scale(options.metric),
                     .title = title_of(selection),
                     .subtitle = describe_total(selection, options.metric, weighed.total, weighed.count),
                     .inverted = options.inverted,
                     .min_percent = options.min_percent},
                    sink);
}

std::string describe_total(const Selection& selection, const Metric& metric, double total, double count) {
  const Scale scale = selection.scale(metric);
  const bool has_count = count > 0 || total == 0;
  std::string text = scale.format(total);
  if (metric.source == Source::kSampleType) {
    text += fmt::format(" of {}", metric.title);
  } else if (metric.unit == Unit::kBlocks) {
    text += fmt::format(" {}", metric.title);
  } else if (metric.unit == Unit::kBytes) {
    if (has_count) text += " in " + count_text(std::llround(count), "block");
    text += metric.title.substr(metric.title.find(' '));
  } else if (!scale.is_time()) {
    text = count_text(std::llround(total), "sample");
  } else {
    text += fmt::format(" of {}", metric.title);
    if (has_count) text += " in " + count_text(std::llround(count), "sample");
    if (has_count && scale.interval > 0) text += " at " + format_time(scale.interval);
  }
  const double duration = selection.duration();
  return duration > 0 || selection.has_timeline() ? text + ", over " + format_time(duration) : text;
}

std::string title_of(const Selection& selection) {
  const auto files = selection.files();
  const std::string& name = files.front()->product.empty() ? files.front()->path : files.front()->product;
  return files.size() == 1 ? name : fmt::format("{} ({} files)", name, files.size());
}

void add_stack_rows(std::vector<Row>& rows, Row figures, const std::vector<std::string_view>& functions) {
  constexpr size_t kFramesShown = 5;
  const size_t columns = figures.cells.size();
  figures.cells.emplace_back(functions.front());
  rows.push_back(std::move(figures));
  for (size_t i = 1; i < std::min(functions.size(), kFramesShown); ++i) {
    rows.push_back({std::vector<std::string>(columns), Style::kDim});
    rows.back().cells.push_back(fmt::format("  {}", functions[i]));
  }
}

}  // namespace gyre::report
