#include <unistd.h>

#include <cstdio>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/process/shielded_child.h"
#include "platform/text.h"
#include "profiler/cli/command.h"
#include "profiler/control/block_list.h"
#include "profiler/heap/formats/heap_file.h"
#include "profiler/heap/native/capture.h"

namespace gyre::cli {
namespace {

int run_heap_snapshot(const Arguments& arguments) {
  const int pid = parse_pid(arguments.operands[0]);
  const std::string path = arguments.value("output").value_or(fmt::format("gyre-{}.heapsnapshot", pid));
  if (access(path.c_str(), F_OK) != 0) const OutputFile trial(path);  // a bad path should cost no pause
  heap::CaptureOptions options{.restart_waits = arguments.has("restart-waits")};
  options.record = control::recorded_blocks_of(pid);
  const heap::Capture capture = heap::capture_heap(pid, options);
  heap::write_heap_file(capture.graph, path);

  for (const std::string& warning : capture.warnings) fmt::print(stderr, "gyre: {}\n", warning);
  fmt::print(stderr, "gyre: wrote {}: {}, {}; {} leaked, {}; the process was paused for {:.0f} ms{}\n",
             printable(output_name(path)), count_text(capture.blocks, "block"), format_bytes(capture.bytes),
             capture.leaked_blocks, format_bytes(capture.leaked_bytes), capture.longest_pause_seconds * 1000,
             capture.pauses > 1 ? fmt::format(" at most, {} times", capture.pauses) : "");
  return 0;
}

const Registration kSnapshot({
    .name = "heap snapshot",
    .summary = "Take a snapshot of the heap of a running process",
    .operands = {"PID", "The process, which need not have loaded gyre", 1, 1},
    .options = {{"output", 'o', "FILE", "The file to write (default: gyre-PID.heapsnapshot); .gz compresses"},
                {"restart-waits", 0, "",
                 "Also read the registers of threads in a long timed wait, which begins again"}},
    .examples = {"gyre heap snapshot 4711 -o app.heapsnapshot"},
    // A tracer that is killed between stopping a thread and restarting its call would leave that call failed.
    .run =
        [](const Arguments& arguments) {
          return run_in_shielded_child([&] { return run_heap_snapshot(arguments); });
        },
});

}  // namespace
}  // namespace gyre::cli
