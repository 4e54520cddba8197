#include "profiler/cli/heap_files.h"

#include <charconv>
#include <cstdio>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/heap/formats/heap_file.h"

namespace gyre::cli {

Option word_size_option() {
  return {"word-size", 0, "BYTES", "The word size of an Avian dump (default: 8)", {"4", "8"}};
}

std::vector<Option> with_view_options(std::vector<Option> own) {
  own.push_back({"top", 'n', "N", "Show this many rows, or all with 0"});
  own.push_back({"json", 0, "", "Print JSON"});
  own.push_back({"by-name", 0, "", "Take every node's own name for its class, as suits Julia's types"});
  own.push_back(word_size_option());
  return own;
}

heap::Graph read_heap(const Arguments& arguments, const std::string& path) {
  const auto word_size = static_cast<uint64_t>(arguments.integer("word-size", 4, 8).value_or(8));
  return heap::read_heap_file(path, {word_size});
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

std::optional<uint64_t> object_id(const Arguments& arguments) {
  const auto text = arguments.value("object");
  if (!text) return std::nullopt;
  if (arguments.has("class")) fail("give --class or --object, not both");
  uint64_t id = 0;
  const char* end = text->data() + text->size();
  const auto [rest, error] = std::from_chars(text->data() + (text->starts_with('@') ? 1 : 0), end, id);
  if (error != std::errc() || rest != end)
    fail("--object takes an id such as 4711, not '{}'", printable(*text));
  return id;
}

int print_view(const std::string& view) {
  if (std::fwrite(view.data(), 1, view.size(), stdout) != view.size() || std::fflush(stdout) != 0) {
    fail_errno("cannot write to the standard output");
  }
  return 0;
}

}  // namespace gyre::cli
