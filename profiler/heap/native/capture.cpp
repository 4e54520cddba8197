#include "profiler/heap/native/capture.h"

#include "platform/process/process_end.h"
#include "profiler/heap/native/core_image.h"
#include "profiler/heap/native/find_heap.h"
#include "profiler/heap/native/live_image.h"
#include "profiler/heap/native/native_graph.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

constexpr int kMostPauses = 12;
// After this many, the copy is made even with a thread in malloc, and the walk's own checks decide.
constexpr int kMostPausesForMalloc = 6;
// After this many, a copy will do during which a thread that must not be stopped has run.
constexpr int kMostPausesForSleepers = 3;

void describe(const ProcessImage& image, bool settles, Capture& capture) {
  const auto threads = locate_threads(image.memory, image.mappings, image.modules, image.threads);
  Vtables vtables(image.memory, image.modules);
  ProgramTypes types(image.memory, image.modules, vtables);
  capture.warnings = image.warnings;
  const Heap heap = find_heap(image, threads, types, settles, capture.warnings);
  const auto roots = find_roots(image.memory, image.mappings, image.modules, threads, heap, types);
  const Graph& graph = capture.graph =
      build_native_graph(image.memory, heap, roots, types, image.record ? &*image.record : nullptr);
  const ShortestPaths paths(graph, strong_edges(graph));
  capture.blocks = heap.blocks.size();
  for (const uint32_t node : graph.nodes()) {
    capture.bytes += graph.node_size[node];
    if (!paths.leaked[node]) continue;
    ++capture.leaked_blocks;
    capture.leaked_bytes += graph.node_size[node];
  }
}

// For an image that will not be taken again.
void describe_or_fail(const ProcessImage& image, Capture& capture) try {
  describe(image, true, capture);
} catch (const InconsistentHeap& problem) {
  fail("the heap of {} is corrupt, or laid out in a way that gyre does not understand: {}", image.name,
       problem.what());
}

void warn_of_sleepers(const LiveImage& image, Capture& capture) {
  if (!image.undisturbed) {
    capture.warnings.emplace_back(
        "a thread in a write, which a stop would cut short, ran during the copy; what it changed may be "
        "wrong");
  }
  const auto unstopped = std::ranges::find(image.threads, uint64_t{0}, &ThreadState::thread_pointer);
  if (capture.leaked_blocks > 0 && unstopped != image.threads.end()) {
    capture.warnings.push_back(fmt::format(
        "thread {} was left asleep, so a block that only its registers hold counts as leaked; if it "
        "waits with a timeout, --restart-waits reads them",
        unstopped->tid));
  }
}

}  // namespace

Capture capture_heap(pid_t pid, const CaptureOptions& options) {
  LiveImage image = unless_it_ends(pid, [&] { return LiveImage(pid); });
  Capture capture;
  StopEffect tolerated = options.restart_waits ? StopEffect::kLateTimeout : StopEffect::kNone;
  int disturbed = 0;
  for (std::string last_problem;;) {
    const bool insist = capture.pauses + 1 >= kMostPausesForMalloc;
    const bool taken = unless_it_ends(pid, [&] { return image.take(tolerated, options.record, insist); });
    ++capture.pauses;
    capture.longest_pause_seconds = std::max(capture.longest_pause_seconds, image.pause_seconds);
    if (!taken) continue;
    if (!image.undisturbed) {
      tolerated = StopEffect::kLateTimeout;  // a thread that wakes this often has not been waiting for long
      if (++disturbed < kMostPausesForSleepers) continue;
    }
    try {
      describe(image, false, capture);
    } catch (const InconsistentHeap& problem) {
      // Damage stays, while a change that was caught halfway does not.
      if (std::exchange(last_problem, problem.what()) != problem.what() && capture.pauses < kMostPauses)
        continue;
      describe_or_fail(image, capture);
    }
    warn_of_sleepers(image, capture);
    return capture;
  }
}

Capture capture_core(const std::string& path, const std::string& root) {
  ProcessImage image;
  read_core(path, root, image);
  Capture capture;
  describe_or_fail(image, capture);
  return capture;
}

}  // namespace gyre::heap
