// The formats of `gyre report`.
#pragma once

#include "profiler/report/output/page.h"
#include "profiler/report/selection/selection.h"

namespace gyre::report {

struct ReportOptions {
  Metric metric = kSamples;
  bool json = false;
  bool inverted = false;
  bool by_thread = false;
  bool by_total = false;
  std::optional<size_t> top = {};          // rows of each table
  std::optional<double> min_percent = {};  // of the smallest branch of a tree or a flame graph
  Terminal terminal = {};
  // For the summary alone, which needs whole stacks too. The other formats take a folded Selection.
  model::OwnRules rules = {};
  const Folding* own = nullptr;  // by those rules, for the text's leading tables, its lines and its stacks
  const Folding* folding = nullptr;  // what the user has asked to fold in every table
};

void write_summary(const Selection& selection, const ReportOptions& options, const Sink& sink);
void write_tree(const Selection& selection, const ReportOptions& options, const Sink& sink);
void write_folded(const Selection& selection, const ReportOptions& options, const Sink& sink);
void write_svg(const Selection& selection, const ReportOptions& options, const Sink& sink);

// "3012 samples at 1 ms, 3012 ms of sampled time in 1.2 s"
std::string describe_total(const Selection& selection, const Metric& metric, double total, double count);
// What was profiled, or else the first file's name.
std::string title_of(const Selection& selection);

// Rows for a stack, innermost first, of which the first goes on after `figures`.
void add_stack_rows(std::vector<Row>& rows, Row figures, const std::vector<std::string_view>& functions);

}  // namespace gyre::report
