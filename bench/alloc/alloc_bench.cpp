// What allocation sampling costs churn, beside heaptrack. The variants take turns, and each counts by its
// best round of the program's own CPU time, so that other load on the machine matters little.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <map>

#include "tests/support/files.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

double nanoseconds_per_pair(const std::string& variant) {
  const TempDir dir;
  const bool records_every_block = variant == "all" || variant == "heaptrack";
  Strings command = {workload_path("churn"), records_every_block ? "1" : "5"};
  RunOptions options{.cwd = dir.path()};
  if (variant == "heaptrack") {
    command.insert(command.begin(), "heaptrack");
  } else if (variant != "plain") {
    options.env = {"LD_PRELOAD=" + libgyre_path(), "GYRE_ALLOC=" + variant};
  }
  const std::string out = output_of(command, options);
  constexpr std::string_view kKey = "\"ns_per_pair\":";
  return std::stod(out.substr(out.find(kKey) + kKey.size()));
}

void churn(benchmark::State& state) {
  std::map<std::string, double> best;
  while (state.KeepRunning()) {
    for (const char* variant : {"plain", "off", "on", "all", "heaptrack"}) {
      const double time = nanoseconds_per_pair(variant);
      double& least = best.try_emplace(variant, time).first->second;
      least = std::min(least, time);
    }
  }
  for (const auto& [variant, time] : best) {
    if (variant != "plain") state.counters[variant + "/plain"] = time / best["plain"];
  }
  state.counters["plain_ns"] = best["plain"];
}
BENCHMARK(churn)->Iterations(7)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace gyre::test
