// A million samples on 20,000 stacks of 32 frames, from the history to a file.
#include <benchmark/benchmark.h>

#include <filesystem>
#include <random>

#include "profiler/collector/output.h"

namespace gyre::collector {
namespace {

constexpr int64_t kSamples = 1'000'000;
constexpr int64_t kInterval = 1'000'000;

Snapshot make_snapshot() {
  History history(size_t{1} << 30, 0, 0);
  Segment& segment = history.current();
  const uint32_t module =
      segment.modules.intern(std::make_shared<Module>(Module::Identity{"app", "", 1 << 20, true}, nullptr));
  std::mt19937 random(1);
  std::vector<uint32_t> stacks(20'000);
  for (uint32_t& stack : stacks) {
    stack = kNone;
    // The outer frames are shared, as they are in a real program.
    for (uint32_t depth = 0; depth < 32; ++depth)
      stack = segment.push(stack, {Frame::kNative, module, depth * 256 + (depth < 26 ? 0 : random() % 8)});
  }
  const auto process = std::make_shared<ProcessInfo>();
  for (uint64_t serial = 0; serial < 4; ++serial) {
    Track& track = segment.track(std::make_shared<ThreadInfo>(
        ThreadInfo{serial, static_cast<pid_t>(serial), "worker", 0, 0, serial == 0, process}));
    for (int64_t i = 1; i <= kSamples / 4; ++i) {
      track.spans.push_back({i * kInterval + static_cast<int64_t>(random() % 20'000), kInterval,
                             stacks[random() % stacks.size()], 0, Span::kUser});
    }
  }
  history.seal(kSamples * kInterval);
  return history.snapshot({0, kSamples * kInterval});
}

void stream(benchmark::State& state, const char* name) {
  const Snapshot snapshot = make_snapshot();
  const std::string path = std::filesystem::temp_directory_path() / (std::to_string(getpid()) + name);
  uint64_t rows = 0;
  for ([[maybe_unused]] auto iteration : state)
    rows += write_profile(snapshot, {"app", "perf", kInterval, kInterval, {}}, path).running_rows;
  state.SetItemsProcessed(static_cast<int64_t>(rows));
  std::filesystem::remove(path);
}
BENCHMARK_CAPTURE(stream, plain, "-bench.json")->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(stream, gzip, "-bench.json.gz")->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace gyre::collector
