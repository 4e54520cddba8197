// The formats of `gyre diff`.
#pragma once

#include "profiler/report/diff/comparison.h"
#include "profiler/report/output/json_output.h"
#include "profiler/report/output/page.h"

namespace gyre::report {

struct FunctionChange {
  uint32_t function;
  Change self, total;
  bool follows_callee = false;  // its total changed only because that of one function it calls did

  // The more telling of the two.
  const Change& leading() const;
};

class Diff {
 public:
  // Throws an Error if a run has no samples to compare.
  Diff(const Selection& before, const Selection& after, ComparisonOptions options);

  // The largest significant growth of any function, in points, and that function's name.
  std::pair<double, std::string_view> largest_growth() const;

  void write_text(Page& page, std::optional<size_t> top) const;
  void write_json(JsonOutput& json, std::optional<size_t> top) const;
  void write_svg(std::optional<double> min_percent, const Sink& sink) const;

 private:
  void find_function_changes();
  void mark_followers();
  void find_stack_changes();
  std::string describe_totals() const;
  std::string format_points(double points, bool with_sign) const;
  Row figures_of(const Change& change) const;
  void write_no_change(Page& page) const;
  void write_functions(Page& page, bool followers, size_t top) const;

  const Selection& before_;
  const Selection& after_;
  Comparison comparison_;
  Scale before_scale_, after_scale_;
  std::vector<FunctionChange> functions_;            // significant ones first, the largest first
  std::vector<std::pair<uint32_t, Change>> stacks_;  // for memory: the nodes that changed, likewise
};

}  // namespace gyre::report
