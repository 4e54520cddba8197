// The ring beside the simplest alternative, a copy under a mutex.
#include <benchmark/benchmark.h>

#include <mutex>
#include <vector>

#include "profiler/buffer/record_reader.h"

namespace gyre::buffer {
namespace {

constexpr size_t kWords = 1 << 20;
constexpr size_t kBody = 32;

RingHead head;
std::atomic<uint64_t> words[kWords];

void ring_write(benchmark::State& state) {
  const RecordRing ring(head, words);
  const std::vector<ProfileEntry> body(kBody, {Tag::kLocation, 1});
  for ([[maybe_unused]] auto iteration : state) ring.write(1, RecordKind::kSample, body);
}
BENCHMARK(ring_write)->Threads(1)->Threads(2);

void mutex_write(benchmark::State& state) {
  static std::mutex mutex;
  static ProfileEntry copies[kWords];
  static size_t next = 0;
  const std::vector<ProfileEntry> body(kBody, {Tag::kLocation, 1});
  for ([[maybe_unused]] auto iteration : state) {
    const std::lock_guard lock(mutex);
    benchmark::DoNotOptimize(std::ranges::copy(body, copies + next).out);
    next = (next + kBody) % kWords;
  }
}
BENCHMARK(mutex_write)->Threads(1)->Threads(2);

void ring_write_and_drain(benchmark::State& state) {
  constexpr int kBatch = 1000;
  const RecordRing ring(head, words);
  RecordReader reader(ring);
  const std::vector<ProfileEntry> body(kBody, {Tag::kLocation, 1});
  while (state.KeepRunningBatch(kBatch)) {
    for (int i = 0; i < kBatch; ++i) ring.write(1, RecordKind::kSample, body);
    reader.drain([](const Record& record) {
      auto last = record.body.back();
      benchmark::DoNotOptimize(last);
    });
  }
}
BENCHMARK(ring_write_and_drain);

}  // namespace
}  // namespace gyre::buffer
