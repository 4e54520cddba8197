// `gyre report` on five million samples, beside RapidJSON's parser reading the same file and keeping nothing.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <chrono>
#include <random>

#include "json/json_input.h"
#include "platform/io/output_file.h"
#include "tests/support/files.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre {
namespace {

constexpr int kThreads = 8;
constexpr int kSamples = 5'000'000 / kThreads;
constexpr int kFunctions = 5000;

template <class Row>
std::string rows(int count, Row row) {
  std::string text;
  for (int i = 0; i < count; ++i) text.append(i > 0 ? "," : "").append(row(i));
  return text;
}

// Random stacks merge less than real ones do.
std::string thread_json(int tid, int stacks, std::mt19937& random) {
  return fmt::format(
      R"({{"name":"worker","pid":1,"tid":{},"stringTable":[{}],"frameTable":{{"schema":{{"location":0,"line":1}},"data":[{}]}},)"
      R"("stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":[{}]}},)"
      R"("samples":{{"schema":{{"stack":0,"time":1,"eventDelay":2,"threadCPUDelta":3}},"data":[{}]}}}})",
      tid,
      rows(kFunctions,
           [](int i) { return fmt::format(R"j("app::Class{}::method(int) (app:{})")j", i, i + 1); }),
      rows(kFunctions, [](int i) { return fmt::format("[{},{}]", i, i + 2); }),
      rows(stacks,
           [&](int i) {
             return i == 0 ? "[null,0]"
                           : fmt::format("[{},{}]", i - 1 - random() % (i / 2 + 1), random() % kFunctions);
           }),
      rows(kSamples, [&](int i) {
        return fmt::format("[{},{}.{:03},0,1000000]", random() % stacks, i, random() % 1000);
      }));
}

// Returns the size of its JSON.
double write_profile(const std::string& path, int stacks) {
  std::mt19937 random(1);
  const std::string json =
      R"({"meta":{"version":36,"interval":1,"sampleUnits":{"threadCPUDelta":"ns"}},"threads":[)" +
      rows(kThreads, [&](int tid) { return thread_json(tid + 1, stacks / kThreads, random); }) + "]}";
  OutputFile file(path);
  file.write(json);
  file.commit();
  return json.size();
}

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void report(benchmark::State& state, const std::string& name, const std::string& format) {
  const test::TempDir dir;
  const double json_bytes = write_profile(dir / name, state.range(0));
  for ([[maybe_unused]] auto iteration : state) {
    const double bare = seconds_for([&] {
      rapidjson::BaseReaderHandler<> ignore;
      json::JsonInput(dir / name, false).parse(ignore);
    });
    const double ours = seconds_for([&] {
      test::output_of({"time", "-f%M", "-o", dir / "kib", test::gyre_path(), "report", dir / name, "--format",
                       format, "-o", "/dev/null"});
    });
    const double peak_bytes = std::stod(test::read_file(dir / "kib")) * 1024;
    state.SetIterationTime(ours);
    state.counters["time/bare_parse"] = ours / bare;
    state.counters["memory/json"] = peak_bytes / json_bytes;
    state.counters["json_MB"] = json_bytes / 1e6;
  }
}

void once(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("stacks")->Arg(100'000)->Iterations(1)->UseManualTime()->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(report, text, "big.json", "text")->Apply(once)->Arg(1'000'000);
BENCHMARK_CAPTURE(report, text_gzip, "big.json.gz", "text")->Apply(once);
BENCHMARK_CAPTURE(report, tree, "big.json", "tree")->Apply(once);
BENCHMARK_CAPTURE(report, folded, "big.json", "folded")->Apply(once);
BENCHMARK_CAPTURE(report, svg, "big.json", "svg")->Apply(once);
BENCHMARK_CAPTURE(report, pprof, "big.json", "pprof")->Apply(once);

}  // namespace
}  // namespace gyre
