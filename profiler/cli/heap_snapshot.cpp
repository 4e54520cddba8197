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

std::string output_path(const Arguments& arguments, const std::string& source) {
  const std::string path = arguments.value("output").value_or(fmt::format("gyre-{}.heapsnapshot", source));
  if (access(path.c_str(), F_OK) != 0) const OutputFile trial(path);  // a bad path should cost no pause
  return path;
}

int write_capture(const heap::Capture& capture, const std::string& path) {
  heap::write_heap_file(capture.graph, path);
  for (const std::string& warning : capture.warnings) fmt::print(stderr, "gyre: {}\n", warning);
  std::string pause;
  if (capture.pauses > 0)
    pause = fmt::format("; the process was paused for {:.0f} ms", capture.longest_pause_seconds * 1000);
  if (capture.pauses > 1) pause += fmt::format(" at most, {} times", capture.pauses);
  fmt::print(stderr, "gyre: wrote {}: {}, {}; {} leaked, {}{}\n", printable(output_name(path)),
             count_text(capture.blocks, "block"), format_bytes(capture.bytes), capture.leaked_blocks,
             format_bytes(capture.leaked_bytes), pause);
  return 0;
}

int run_heap_snapshot(const Arguments& arguments) {
  const auto core = arguments.value("core");
  if (core.has_value() == !arguments.operands.empty())
    fail("name one process by its PID, or a core file with --core");
  if (core) {
    const std::string path = output_path(arguments, "core");
    return write_capture(heap::capture_core(*core, arguments.value("root").value_or("")), path);
  }
  if (arguments.has("root")) fail("--root is for --core");
  // A tracer that is killed between stopping a thread and restarting its call would leave that call failed.
  return run_in_shielded_child([&] {
    const int pid = parse_pid(arguments.operands[0]);
    const std::string path = output_path(arguments, std::to_string(pid));
    return write_capture(
        heap::capture_heap(pid, {control::recorded_blocks_of(pid), arguments.has("restart-waits")}), path);
  });
}

const Registration kSnapshot({
    .name = "heap snapshot",
    .summary = "Take a snapshot of the heap of a running process, or of a core file",
    .operands = {"PID", "The process, which need not have loaded gyre", 0, 1},
    .options = {{"output", 'o', "FILE", "The file to write (default: gyre-PID.heapsnapshot); .gz compresses"},
                {"restart-waits", 0, "",
                 "Also read the registers of threads in a long timed wait, which begins again"},
                {"core", 0, "FILE", "Read this core file, and no running process"},
                {"root", 0, "DIR", "The directory below which a core file's program and libraries are"}},
    .examples = {"gyre heap snapshot 4711 -o app.heapsnapshot", "gyre heap snapshot --core core.4711"},
    .run = run_heap_snapshot,
});

}  // namespace
}  // namespace gyre::cli
