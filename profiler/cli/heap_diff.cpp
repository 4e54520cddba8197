#include "profiler/cli/heap_files.h"
#include "profiler/heap/views/diff_view.h"

namespace gyre::cli {
namespace {

int run_heap_diff(const Arguments& arguments) {
  const auto view = view_options(arguments);
  const heap::Snapshot before = read_snapshot(arguments, 0);
  return print_view(heap::diff_view(before, read_snapshot(arguments, 1), view));
}

const Registration kHeapDiff({
    .name = "heap diff",
    .summary = "Show the classes that grew between two heap snapshots, and what holds them",
    .operands = {"FILE", "The earlier snapshot, then the later one", 2, 2},
    .options = with_view_options({}),
    .examples = {"gyre heap diff morning.heapsnapshot evening.heapsnapshot"},
    .run = run_heap_diff,
});

}  // namespace
}  // namespace gyre::cli
