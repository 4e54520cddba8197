#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/heap_files.h"
#include "profiler/heap/views/object_view.h"
#include "profiler/heap/views/summary_view.h"

namespace gyre::cli {
namespace {

// Newer Julia makes a node type of each of its own types, and has thousands.
constexpr size_t kMostTypesOfV8 = 50;

heap::SummaryOptions summary_options(const Arguments& arguments) {
  const std::string given_size = arguments.value("min-size").value_or("0");
  const auto min_size = parse_size(given_size);
  if (!min_size) fail("--min-size takes a size such as 512K, not '{}'", printable(given_size));
  return {.sort = arguments.value("sort").value_or("retained"),
          .filter = arguments.value("filter").value_or(""),
          .min_size = *min_size,
          .leaked_only = arguments.has("leaked")};
}

int run_heap_summary(const Arguments& arguments) {
  const auto view = view_options(arguments);
  const auto summary = summary_options(arguments);
  const auto id = object_id(arguments);
  const heap::Snapshot snapshot = read_snapshot(arguments, 0);
  if (snapshot.graph.type_names.size() > kMostTypesOfV8 && !arguments.has("by-name") && !view.json) {
    fmt::print(stderr,
               "gyre: Julia may give an object the wrong node type; --by-name goes by names instead\n");
  }
  if (id) return print_view(heap::object_view(snapshot, heap::node_with_id(snapshot.graph, *id), view));
  if (const auto name = arguments.value("class"))
    return print_view(heap::instances_view(snapshot, *name, view));
  return print_view(heap::summary_view(snapshot, summary, view));
}

const Registration kSummary({
    .name = "heap summary",
    .summary = "Show how much memory each class takes up and keeps alive",
    .operands = {"FILE", "A heap snapshot of gyre, Node, Chrome, Julia, Avian or Mono", 1, 1},
    .options = with_view_options({
        {"sort",
         0,
         "COLUMN",
         "Order the classes by this (default: retained)",
         {"retained", "reachable", "depth2", "shallow", "count", "name"}},
        {"filter", 0, "TEXT", "Only classes whose name has this in it"},
        {"min-size", 0, "SIZE", "Only classes that retain this much"},
        {"leaked", 0, "", "Only classes with leaked instances"},
        {"class", 0, "NAME", "List the instances of a class"},
        {"object", 0, "ID", "Show what an object holds and is held by"},
    }),
    .examples = {"gyre heap summary app.heapsnapshot",
                 "gyre heap summary app.heapsnapshot --class shop::Session"},
    .run = run_heap_summary,
});

}  // namespace
}  // namespace gyre::cli
