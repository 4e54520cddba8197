// gyre heap summary, paths, diff and convert: the commands that read heap files.
#include "platform/error.h"
#include "platform/number.h"
#include "platform/text.h"
#include "profiler/cli/command.h"
#include "profiler/heap/formats/heap_file.h"
#include "profiler/heap/views/views.h"

namespace gyre::cli {
namespace {

Option word_size_option() {
  return {"word-size", 0, "BYTES", "The word size of an Avian dump (default: 8)", {"4", "8"}};
}

// `own`, followed by the options of every view.
std::vector<Option> with_view_options(std::vector<Option> own) {
  own.push_back({"top", 'n', "N", "Show this many rows, or all with 0"});
  own.push_back({"json", 0, "", "Print JSON"});
  own.push_back({"by-name", 0, "", "Take every node's own name for its class, as suits Julia's types"});
  own.push_back(word_size_option());
  return own;
}

heap::Graph read_heap(const Arguments& arguments, const std::string& path) {
  return heap::read_heap_file(path, arguments.integer("word-size", 4, 8).value_or(8));
}

heap::Snapshot read_snapshot(const Arguments& arguments, size_t operand) {
  return heap::Snapshot(read_heap(arguments, arguments.input_files()[operand]),
                        arguments.has("by-name") ? heap::Grouping::kByName : heap::Grouping::kByClass);
}

heap::ViewOptions view_options(const Arguments& arguments) {
  heap::ViewOptions view{.json = arguments.has("json"), .top = {}};
  if (const auto top = arguments.integer("top", 0, INT64_MAX)) view.top = *top == 0 ? SIZE_MAX : *top;
  return view;
}

// The id given with --object, if any.
std::optional<uint64_t> object_id(const Arguments& arguments) {
  const auto text = arguments.value("object");
  if (!text) return std::nullopt;
  if (arguments.has("class")) fail("give --class or --object, not both");
  const auto id = parse_number<uint64_t>(text->substr(text->starts_with('@') ? 1 : 0));
  if (!id) fail("--object takes an id such as 4711, not '{}'", printable(*text));
  return id;
}

heap::Selection chosen_class(const Arguments& arguments, const heap::Snapshot& snapshot) {
  heap::Selection selection = heap::select_objects(snapshot, arguments.value("class").value_or(""));
  if (!selection.classes.empty()) fmt::print(stderr, "gyre: --class matches {}\n", selection.classes);
  return selection;
}

// Returns the exit status.
int print_view(const std::string& view) {
  if (std::fwrite(view.data(), 1, view.size(), stdout) != view.size() || std::fflush(stdout) != 0) {
    fail_errno("cannot write to the standard output");
  }
  return 0;
}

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
  if (arguments.has("class"))
    return print_view(heap::instances_view(snapshot, chosen_class(arguments, snapshot), view));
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
         {"retained", "reachable", "depth2", "shallow", "unused", "count", "name"}},
        {"filter", 0, "TEXT", "Only classes whose name has this in it"},
        {"min-size", 0, "SIZE", "Only classes that retain this much"},
        {"leaked", 0, "", "Only classes with leaked instances"},
        {"class", 0, "NAME", "List the instances of a class, by its name, a part of that, or a pattern"},
        {"object", 0, "ID", "Show what an object holds and is held by"},
    }),
    .examples = {"gyre heap summary app.heapsnapshot",
                 "gyre heap summary app.heapsnapshot --class shop::Session"},
    .run = run_heap_summary,
});

int run_heap_paths(const Arguments& arguments) {
  const auto view = view_options(arguments);
  const auto id = object_id(arguments);
  if (!id && !arguments.has("class")) fail("say whose paths to show, with --class NAME or --object ID");
  const heap::Snapshot snapshot = read_snapshot(arguments, 0);
  const std::vector<uint32_t> objects =
      id ? std::vector{heap::node_with_id(snapshot.graph, *id)} : chosen_class(arguments, snapshot).objects;
  return print_view(heap::paths_view(snapshot, objects, view));
}

const Registration kPaths({
    .name = "heap paths",
    .summary = "Show the shortest chains of references that keep objects alive",
    .operands = {"FILE", "A heap snapshot", 1, 1},
    .options = with_view_options({
        {"class", 0, "NAME",
         "The chains to the instances of a class, by its name, a part of that, or a pattern"},
        {"object", 0, "ID", "The chain to one object"},
    }),
    .examples = {"gyre heap paths app.heapsnapshot --class shop::Session"},
    .run = run_heap_paths,
});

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

int run_heap_convert(const Arguments& arguments) {
  if (arguments.has("output") == (arguments.operands.size() == 2))
    fail("name one file to write, with -o FILE");
  heap::write_heap_file(read_heap(arguments, arguments.operands.front()),
                        arguments.value("output").value_or(arguments.operands.back()));
  return 0;
}

const Registration kConvert({
    .name = "heap convert",
    .summary = "Write a heap snapshot in V8's format, for Chrome DevTools",
    .operands = {"FILE", "A heap snapshot, and the file to write unless -o names it", 1, 2},
    .options = {{"output", 'o', "FILE", "The file to write; DevTools wants the ending .heapsnapshot"},
                word_size_option()},
    .examples = {"gyre heap convert avian.dump -o avian.heapsnapshot"},
    .run = run_heap_convert,
});

}  // namespace
}  // namespace gyre::cli
