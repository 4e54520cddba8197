#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace gyre::report {

enum class Source : uint8_t {
  kEveryRow,
  kCpuTime,
  kWallTime,
  kSampleType,  // the files' own, of the metric's name
  kAllocated,
  kLiveAtEnd,
  kLiveAtPeak,
};

enum class Unit : uint8_t { kSamples, kNanoseconds, kBytes, kBlocks, kCount };

// What a report adds up.
struct Metric {
  std::string_view name;
  std::string_view title;
  Source source;
  Unit unit;

  bool is_memory() const { return source >= Source::kAllocated; }
};

constexpr Metric kSamples{"samples", "sampled time", Source::kEveryRow, Unit::kSamples};
constexpr Metric kCpu{"cpu", "CPU time", Source::kCpuTime, Unit::kNanoseconds};
constexpr Metric kWall{"wall", "wall time", Source::kWallTime, Unit::kNanoseconds};
constexpr Metric kAllocated{"alloc", "bytes allocated", Source::kAllocated, Unit::kBytes};
constexpr Metric kLive{"live", "bytes live at the end", Source::kLiveAtEnd, Unit::kBytes};
constexpr Metric kPeak{"peak", "bytes live at the peak", Source::kLiveAtPeak, Unit::kBytes};
constexpr Metric kAllocatedCount{"alloc-count", "blocks allocated", Source::kAllocated, Unit::kBlocks};
constexpr Metric kLiveCount{"live-count", "blocks live at the end", Source::kLiveAtEnd, Unit::kBlocks};
constexpr Metric kPeakCount{"peak-count", "blocks live at the peak", Source::kLiveAtPeak, Unit::kBlocks};

std::span<const Metric> all_metrics();
std::string_view unit_name(Unit unit);

// "1203 ms", "4.0 MiB", "31.4M", "12.5%". A time that is not known is NaN, and gives "-".
std::string format_time(double milliseconds);
std::string format_count(double count);
std::string format_percent(double part, double whole);

// Puts a metric's values into words.
struct Scale {
  Unit unit;
  double interval;  // milliseconds for each sample; 0 if samples stand for no known time

  bool is_time() const { return (unit == Unit::kSamples && interval > 0) || unit == Unit::kNanoseconds; }
  double milliseconds(double value) const { return unit == Unit::kSamples ? value * interval : value / 1e6; }
  std::string format(double value) const;
};

}  // namespace gyre::report
