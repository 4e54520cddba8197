#pragma once

#include <string>
#include <vector>

#include "profiler/cli/command.h"
#include "profiler/heap/views/snapshot.h"

// What the commands that read heap files have in common.
namespace gyre::cli {

Option word_size_option();
// `own`, followed by the options of every view.
std::vector<Option> with_view_options(std::vector<Option> own);

heap::Graph read_heap(const Arguments& arguments, const std::string& path);
heap::Snapshot read_snapshot(const Arguments& arguments, size_t operand);
heap::ViewOptions view_options(const Arguments& arguments);

// The id given with --object, if any. Throws an Error if --class is given too.
std::optional<uint64_t> object_id(const Arguments& arguments);

// Writes a view to the standard output, and returns the exit status.
int print_view(const std::string& view);

}  // namespace gyre::cli
