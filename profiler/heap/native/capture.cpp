#include "profiler/heap/native/capture.h"

#include "platform/process/process_end.h"
#include "platform/text.h"
#include "profiler/heap/native/glibc_heap.h"
#include "profiler/heap/native/native_graph.h"
#include "profiler/heap/native/process_image.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

constexpr int kMostPauses = 12;
// After this many, the copy is made even with a thread in malloc, and the walk's own checks decide.
constexpr int kMostPausesForMalloc = 6;
// After this many, a copy will do during which a thread that must not be stopped has run.
constexpr int kMostPausesForSleepers = 3;

// The module whose malloc comes before glibc's. It may pass the calls on.
const Module* other_malloc(const ProcessImage& image) {
  for (const auto& module : image.modules.all()) {
    const bool is_glibc = image.allocator && module->range().start == image.allocator->module.start;
    const bool is_c_library = is_glibc || module->name().starts_with("libc.so");
    if (!is_c_library && !module->is_gyre() && module->exports_function("malloc")) return module.get();
  }
  return nullptr;
}

void require_glibc(pid_t pid, const ProcessImage& image) {
  const Module* other = other_malloc(image);
  if (image.allocator && (image.allocator->in_use || other == nullptr)) return;
  fail("process {} {}; start it under gyre with GYRE_ALLOC=all, which records the blocks of any allocator",
       pid,
       other == nullptr ? "has no heap that gyre understands, which is that of glibc 2.28 or later"
                        : fmt::format("uses the malloc of {}, not glibc's", printable(other->name())));
}

// Between the blocks of an unknown allocator lie freed ones. So no mapping that holds a block is a root,
// and nor are the variables of the allocator's library.
Heap heap_of_record(const ProcessImage& image, const BlockRecord& record) {
  std::vector<Block> blocks;
  blocks.reserve(record.blocks.size());
  for (const BlockRecord::Entry& entry : record.blocks) blocks.push_back({entry.address, entry.size});
  Heap heap{Blocks(std::move(blocks)), {}, {}};
  for (const Block& block : heap.blocks.all()) {
    if (!heap.territory.empty() && heap.territory.back().contains(block.address)) continue;
    const proc::Mapping* mapping = proc::find_mapping(image.mappings, block.address);
    if (mapping == nullptr || image.modules.find(block.address) != nullptr) continue;
    AddressRange range{mapping->start, mapping->end};
    if (const Module* before = image.modules.find(range.start))
      range.start = before->range().end;  // its .bss
    heap.territory.push_back(range);
  }
  if (const Module* other = other_malloc(image); other != nullptr && !other->is_program()) {
    heap.territory.push_back(other->range());
  }
  return heap;
}

Heap find_heap(pid_t pid, const ProcessImage& image, const std::vector<ThreadMemory>& threads,
               std::vector<std::string>& warnings) {
  const Module* other = other_malloc(image);
  if (image.record && image.record->complete && (other != nullptr || !image.allocator)) {
    return heap_of_record(image, *image.record);
  }
  require_glibc(pid, image);
  if (!image.allocator) return {};
  Heap heap = glibc::walk_heap(image.memory, image.mappings, *image.allocator, threads);
  if (other != nullptr) {
    warnings.push_back(
        fmt::format("{} has a malloc of its own, and only blocks that come from glibc's are listed",
                    printable(other->name())));
  }
  return heap;
}

void describe(const ProcessImage& image, const std::vector<ThreadMemory>& threads, const Heap& heap,
              Capture& capture) {
  Vtables vtables(image.memory, image.modules);
  const auto roots = find_roots(image.memory, image.mappings, image.modules, threads, heap);
  const Graph& graph = capture.graph =
      build_native_graph(image.memory, heap, roots, vtables, image.record ? &*image.record : nullptr);
  const ShortestPaths paths(graph, strong_edges(graph));
  capture.blocks = heap.blocks.size();
  for (const uint32_t node : graph.nodes()) {
    capture.bytes += graph.node_size[node];
    if (!paths.leaked[node]) continue;
    ++capture.leaked_blocks;
    capture.leaked_bytes += graph.node_size[node];
  }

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
  ProcessImage image = unless_it_ends(pid, [&] { return ProcessImage(pid); });
  if (!options.record) unless_it_ends(pid, [&] { require_glibc(pid, image); });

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
    const auto threads = locate_threads(image.memory, image.mappings, image.modules, image.threads);
    try {
      describe(image, threads, find_heap(pid, image, threads, capture.warnings), capture);
      return capture;
    } catch (const InconsistentHeap& problem) {
      // Damage stays, while a change that was caught halfway does not.
      if (std::exchange(last_problem, problem.what()) != problem.what() && capture.pauses < kMostPauses)
        continue;
      fail("the heap of process {} is corrupt, or laid out in a way that gyre does not understand: {}", pid,
           problem.what());
    }
  }
}

}  // namespace gyre::heap
