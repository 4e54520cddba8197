// The API's cost to the calling thread. Run it plain, and under `gyre record -o /dev/null --`.
#include <benchmark/benchmark.h>
#include <gyre/gyre.h>

#include <ctime>

namespace {

// The floor for anything with a time stamp.
void clock_read(benchmark::State& state) {
  timespec now{};
  for ([[maybe_unused]] auto iteration : state) clock_gettime(CLOCK_MONOTONIC, &now);
}
BENCHMARK(clock_read);

void marker(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) gyre_marker("cache miss", "users/1234");
}
BENCHMARK(marker);

void span_begin_and_end(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) const gyre::Span span("handle request");
}
BENCHMARK(span_begin_and_end);

void label_push_and_pop(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) const gyre::Label label("render_template");
}
BENCHMARK(label_push_and_pop);

}  // namespace
