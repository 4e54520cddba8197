#include "platform/error.h"
#include "profiler/cli/heap_files.h"
#include "profiler/heap/formats/heap_file.h"

namespace gyre::cli {
namespace {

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
