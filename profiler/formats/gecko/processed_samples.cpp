#include "profiler/formats/gecko/processed_samples.h"

#include <algorithm>

namespace gyre::gecko {
namespace {

using model::SampleType;

// The columns that samples and allocations have in common.
class WeightedRows {
 public:
  WeightedRows(const RawTable& table, std::string_view name)
      : row_(table, name),
        has_deltas_(row_.has("timeDeltas")),
        stack_(row_.column("stack")),
        time_column_(row_.column(has_deltas_ ? "timeDeltas" : "time")),
        weight_(row_.optional_column(row_.has("weight") ? "weight" : "duration")) {}  // before version 29

  bool next() {
    if (!row_.next()) return false;
    time_ = row_.number((has_deltas_ ? time_ : 0) + row_[time_column_], "time");
    return true;
  }

  const CheckedRows& row() const { return row_; }
  double time() const { return time_; }
  double weight() const { return std::isnan(row_[weight_]) ? 1 : row_.number(row_[weight_], "weight"); }
  uint32_t stack(const ThreadTables& tables) const { return tables.stack_at(row_, row_[stack_]); }

 private:
  CheckedRows row_;
  bool has_deltas_;
  int stack_, time_column_, weight_;
  double time_ = 0;
};

SampleType type_of_weights(const RawTable& samples) {
  if (samples.weight_type == "tracing-ms") return {"wall", SampleType::kNanoseconds, SampleType::kWallTime};
  if (samples.weight_type == "bytes") return {"bytes", SampleType::kBytes};
  return {"samples", SampleType::kCount, SampleType::kSamples};
}

// A table that is damaged is refused later, with the name of its thread.
bool has_counts(const RawTable& samples) {
  if (samples.rows.size() > 0 && type_of_weights(samples).role != SampleType::kSamples) return false;
  const auto column = samples.schema.find(samples.schema.contains("weight") ? "weight" : "duration");
  if (column == samples.schema.end() ||
      !(column->second >= 0 && column->second < model::PackedTable::kMaxColumns))
    return true;
  for (model::PackedTable::Cursor row(samples.rows); row.next();) {
    const double weight = row[static_cast<int>(column->second)];
    if (weight < 0 || weight > UINT32_MAX || weight > std::floor(weight)) return false;
  }
  return true;
}

}  // namespace

ProcessedSamples::ProcessedSamples(const RawProcess& process, model::File& file) : file_(file) {
  const auto first = std::ranges::find_if(
      process.threads, [](const RawThread& thread) { return thread.samples.rows.size() > 0; });
  if (!std::ranges::all_of(process.threads, has_counts, &RawThread::samples))
    file.default_type = index_of(type_of_weights(first->samples));
}

uint32_t ProcessedSamples::index_of(const SampleType& type) {
  std::vector<SampleType>& types = file_.sample_types;
  const uint32_t index = std::ranges::find(types, type.name, &SampleType::name) - types.begin();
  if (index == types.size()) types.push_back(type);
  return index;
}

void ProcessedSamples::add_samples(const RawThread& raw, const ThreadTables& tables, model::Thread& thread) {
  if (file_.default_type != kNone)
    return add_amounts(raw.samples, "samples", type_of_weights(raw.samples), tables, thread);
  model::Spans::Packed& spans = thread.spans.packed;
  spans.stack_column = 0;
  spans.time_column = 1;
  spans.cpu_column = 2;
  spans.weight_column = 3;
  spans.weight_is_count = true;
  spans.ns_per_cpu_unit = kNull;
  WeightedRows rows(raw.samples, "samples");
  const int cpu_column = rows.row().optional_column("threadCPUDelta");
  while (rows.next()) {
    const double cpu_time = rows.row()[cpu_column];
    if (cpu_time < 0 || std::isinf(cpu_time)) rows.row().reject("its CPU time is out of range");
    if (!std::isnan(cpu_time)) spans.ns_per_cpu_unit = 1;
    for (const double cell : {static_cast<double>(rows.stack(tables)), rows.time(), cpu_time, rows.weight()})
      spans.rows.add(cell);
    spans.rows.end_row();
  }
}

void ProcessedSamples::add_amounts(const RawTable& table, std::string_view table_name, const SampleType& type,
                                   const ThreadTables& tables, model::Thread& thread) {
  for (WeightedRows rows(table, table_name); rows.next();) {
    const double weight = rows.weight();
    if (weight == 0) continue;
    const uint32_t index = index_of(type);
    thread.amounts.resize(file_.sample_types.size());
    file_.sample_types[index].is_difference |= weight < 0;
    const bool is_count = type.role == SampleType::kSamples;
    thread.amounts[index].push_back({.stack = rows.stack(tables),
                                     .value = type.unit == SampleType::kNanoseconds ? weight * 1e6 : weight,
                                     .count = is_count ? weight : 0,
                                     .picks = is_count ? weight : 1,
                                     .time = rows.time()});
  }
}

void ProcessedSamples::add_allocations(const RawThread& raw, const ThreadTables& tables,
                                       const ThreadsByTid& threads, uint32_t own_index,
                                       model::Thread& thread) {
  if (const RawTable* table = raw.table("jsAllocations"))
    add_amounts(*table, "jsAllocations", {"js_allocations", SampleType::kBytes}, tables, thread);
  const RawTable* table = raw.table("nativeAllocations");
  if (table == nullptr) return;
  WeightedRows rows(*table, "nativeAllocations");
  const int address_column = rows.row().optional_column("memoryAddress");
  const int thread_column = rows.row().optional_column("threadId");
  while (rows.next()) {
    const auto allocator = threads.find(rows.row()[thread_column]);
    thread.allocations.push_back({.time = rows.time(),
                                  .bytes = rows.weight(),
                                  .blocks = 0,
                                  .address = whole_or_zero(rows.row()[address_column], 0x1p63),
                                  .stack = rows.stack(tables),
                                  .thread = allocator == threads.end() ? own_index : allocator->second});
  }
  std::ranges::stable_sort(thread.allocations, {}, &model::Allocation::time);
}

}  // namespace gyre::gecko
