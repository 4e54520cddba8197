// The report's figures for markers: how long spans took, where that time went, and which were the slowest.
// Times are in milliseconds.
#pragma once

#include <span>

#include "profiler/report/output/json_output.h"
#include "profiler/report/output/page.h"

namespace gyre::report {

// Wall time by what the thread was doing: "running", "kernel", "waiting for a CPU", or a kind of wait. The
// largest comes first.
using SpanParts = std::vector<std::pair<std::string, double>>;

struct SlowSpan {
  const model::Thread* thread;
  double start, length;
  SpanParts parts = {};
};

struct MarkerSummary {
  std::string_view name;
  size_t count = 0, spans = 0, unfinished = 0;
  double total = 0, median = 0, p99 = 0, max = 0;  // of the spans among the markers
  SpanParts parts;
  std::vector<SlowSpan> slowest;  // the longest first
};

struct Markers {
  std::vector<MarkerSummary> first;  // an entry for each name that is shown, the longest in total first
  size_t name_count = 0;
};

Markers summarize_markers(const Selection& selection, size_t most_names);

void write_span_parts(Page& page, std::span<const MarkerSummary> markers);
// `wanted` is the number that the user asked for, if any.
void write_slowest_spans(Page& page, std::span<const MarkerSummary> markers, std::optional<size_t> wanted);
// The fields of one entry of "markers".
void write_marker(JsonOutput& json, const MarkerSummary& marker);

}  // namespace gyre::report
