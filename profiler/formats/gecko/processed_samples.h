// The samples and allocations of Firefox Profiler's processed format.
#pragma once

#include "profiler/formats/gecko/markers.h"

namespace gyre::gecko {

// A sample's weight is usually a count of samples, and the rows become spans. But the viewer's importers also
// weigh by milliseconds or by bytes, and its comparisons have negative weights. All the samples of such a
// file become amounts.
class ProcessedSamples {
 public:
  ProcessedSamples(const RawProcess& process, model::File& file);

  // Spans are left with no unit of CPU time, unless they have such times. Then it is 1.
  void add_samples(const RawThread& raw, const ThreadTables& tables, model::Thread& thread);
  void add_allocations(const RawThread& raw, const ThreadTables& tables, const ThreadsByTid& threads,
                       uint32_t own_index, model::Thread& thread);

 private:
  void add_amounts(const RawTable& table, std::string_view table_name, const model::SampleType& type,
                   const ThreadTables& tables, model::Thread& thread);
  uint32_t index_of(const model::SampleType& type);

  model::File& file_;
};

}  // namespace gyre::gecko
