#pragma once

#include "profiler/report/output/json_output.h"
#include "profiler/symbols/source/source_finder.h"

namespace gyre::report {

// Writes the list "sources": of each file that the weights' stacks pass through, the text around their lines,
// or else why it is missing. A page has room for only so much text, and the files with the most weight get
// it.
void write_source_excerpts(JsonOutput& json, const Profile& profile, const std::vector<Weight>& weights,
                           const symbols::SourceFinder& finder);

}  // namespace gyre::report
