// The data in a page: a line of JSON, and then columns of numbers. browser/profile.js reads it, and has its
// types.
#pragma once

#include "profiler/report/html/event_table.h"
#include "profiler/report/output/json_output.h"

namespace gyre::report {

// These write fields of the JSON.
void write_recording_facts(JsonOutput& json, const Selection& selection, const Ticks& ticks,
                           const std::vector<PageMetric>& metrics);
// What the numbers in the columns refer to: threads, frames, functions and categories.
void write_names(JsonOutput& json, const Profile& profile, const StackForest& forest,
                 const EventTable& events);
// The text report's tables that the script cannot add up for a range: locks, spans, processes and losses.
void write_recording_tables(JsonOutput& json, const Selection& selection, const Folding& folding);

// Each number is a zigzag varint. Where neighbours are alike it is the difference from the one before, which
// gzip packs far better.
void write_number_columns(const StackForest& forest, const EventTable& events,
                          const std::vector<PageMetric>& metrics, const Sink& sink);

}  // namespace gyre::report
