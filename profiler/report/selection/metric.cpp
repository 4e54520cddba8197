#include "profiler/report/selection/metric.h"

#include <fmt/format.h>

#include <cmath>

#include "platform/text.h"

namespace gyre::report {

std::span<const Metric> all_metrics() {
  static constexpr Metric kAll[] = {kSamples,        kCpu,       kWall,     kAllocated, kLive, kPeak,
                                    kAllocatedCount, kLiveCount, kPeakCount};
  return kAll;
}

std::string_view unit_name(Unit unit) {
  static constexpr std::string_view kNames[] = {"samples", "nanoseconds", "bytes", "blocks", "count"};
  return kNames[static_cast<size_t>(unit)];
}

std::string format_time(double milliseconds) {
  if (std::isnan(milliseconds)) return "-";
  const double size = std::abs(milliseconds);
  if (size >= 100'000) return fmt::format("{:.1f} s", milliseconds / 1e3);
  if (size >= 100 || size == 0) return fmt::format("{:.0f} ms", milliseconds);
  if (size >= 0.1) return fmt::format("{:.3g} ms", milliseconds);
  return fmt::format("{:.3g} us", milliseconds * 1e3);
}

std::string format_count(double count) {
  return count < 1e6 ? fmt::format("{:.0f}", count) : fmt::format("{:.1f}M", count / 1e6);
}

std::string format_percent(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string Scale::format(double value) const {
  if (is_time()) return format_time(milliseconds(value));
  return unit == Unit::kBytes ? format_bytes(value) : fmt::format("{:.0f}", value);
}

}  // namespace gyre::report
