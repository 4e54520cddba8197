#pragma once

#include "json/object_writer.h"
#include "profiler/report/selection/selection.h"

namespace gyre::report {

// The JSON of a report, which goes to a sink as it is written.
class JsonOutput : public json::ObjectWriter {
 public:
  explicit JsonOutput(const Sink& sink) : ObjectWriter(kAscii, sink), sink_(sink) {}

  // To six decimals, and null unless it is finite.
  void number(std::string_view key, double value);
  // The fields with which a report begins: the metric, and how much of it there is.
  void totals(const Selection& selection, const Metric& metric, double total, double count);
  // The fields "name", "library" and "file".
  void function(const model::Function& function);
  void finish() { sink_(ObjectWriter::finish() + "\n"); }

 private:
  Sink sink_;
};

}  // namespace gyre::report
