#include "profiler/report/output/json_output.h"

#include <algorithm>
#include <cmath>

namespace gyre::report {

void JsonOutput::number(std::string_view key, double value) {
  if (!std::isfinite(value)) {
    null(key);
  } else if (std::abs(value) >= 1e9 || value == std::round(value)) {
    integer(key, std::llround(std::clamp(value, -9e18, 9e18)));
  } else {
    real(key, std::round(value * 1e6) / 1e6);
  }
}

void JsonOutput::totals(const Selection& selection, const Metric& metric, double total, double count) {
  text("metric", metric.name);
  text("unit", unit_name(metric.unit));
  number("total", total);
  // What the files do not say is 0 here, and null in JSON.
  const auto stated = [&](std::string_view key, double value, bool may_be_zero) {
    value > 0 || may_be_zero ? number(key, value) : null(key);
  };
  stated(metric.is_memory() ? "blocks" : "samples", count, total == 0);
  stated("interval_ms", selection.scale(kSamples).interval, false);
  stated("duration_ms", selection.duration(), selection.has_timeline());
}

void JsonOutput::function(const model::Function& function) {
  text("name", function.name);
  text("library", function.library);
  text("file", function.file);
}

}  // namespace gyre::report
