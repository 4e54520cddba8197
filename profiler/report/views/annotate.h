// `gyre annotate`: the source of functions, with self and total for each line.
#pragma once

#include "profiler/report/output/page.h"

namespace gyre::report {

struct AnnotateOptions {
  Metric metric = kCpu;
  const Folding* folding = nullptr;
  std::vector<bool> functions = {};  // by index, those that were named; if empty, the hottest are shown
  std::optional<size_t> top = {};
  size_t context = 4;  // lines around those with weight
  bool with_instructions = false;
  std::vector<std::string> source_directories = {};
  Terminal terminal = {};
};

// Throws an Error if none of the named functions has any weight.
void write_annotated(const Selection& selection, const AnnotateOptions& options, const Sink& sink);

}  // namespace gyre::report
