#include "platform/error.h"
#include "profiler/cli/heap_files.h"
#include "profiler/heap/views/chain_view.h"

namespace gyre::cli {
namespace {

int run_heap_paths(const Arguments& arguments) {
  const auto view = view_options(arguments);
  const auto id = object_id(arguments);
  if (!id && !arguments.has("class")) fail("say whose paths to show, with --class NAME or --object ID");
  const heap::Snapshot snapshot = read_snapshot(arguments, 0);
  const std::vector<uint32_t> objects = id ? std::vector{heap::node_with_id(snapshot.graph, *id)}
                                           : snapshot.objects_named(arguments.value("class").value_or(""));
  return print_view(heap::paths_view(snapshot, objects, view));
}

const Registration kPaths({
    .name = "heap paths",
    .summary = "Show the shortest chains of references that keep objects alive",
    .operands = {"FILE", "A heap snapshot", 1, 1},
    .options = with_view_options({
        {"class", 0, "NAME", "The chains to the instances of a class"},
        {"object", 0, "ID", "The chain to one object"},
    }),
    .examples = {"gyre heap paths app.heapsnapshot --class shop::Session"},
    .run = run_heap_paths,
});

}  // namespace
}  // namespace gyre::cli
