#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <map>

#include "profiler/buffer/byte_sampling.h"
#include "tests/support/files.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;

TEST(ByteSampling, HasNoBiasAtAnySize) {
  constexpr uint64_t kDistance = 4096;
  for (const uint64_t size : {16, 400, 4000, 4096, 9000, 60'000, 1'000'000}) {
    const double chance = -std::expm1(-static_cast<double>(size) / kDistance);
    EXPECT_NEAR(buffer::sample_weight(size, kDistance), size / chance, 1) << size;
    buffer::ByteSampler sampler;
    sampler.seed(size, kDistance);
    const int rounds = static_cast<int>(40'000 / chance);
    double bytes = 0;
    for (int round = 0; round < rounds; ++round) {
      if (sampler.picks(size, kDistance)) bytes += buffer::sample_weight(size, kDistance);
      sampler.picks(24, kDistance);  // other blocks between must not matter
    }
    EXPECT_NEAR(bytes / rounds / size, 1, 0.02) << size;  // four standard deviations
  }
}

struct Figures {
  double allocated = 0;
  double blocks = 0;
  double live = 0;
  double at_peak = 0;
};

// By the function that called the allocator.
std::map<std::string, Figures> replay(const ProcessTrack& process) {
  std::map<std::string, Figures> figures;
  std::map<std::string, std::string> owners;  // by address
  double live = 0;
  double peak = 0;
  for (const Marker& marker : process.threads.front().markers) {
    if (marker.name != "Native allocation") continue;
    const double size = std::stod(marker.fields.at("size"));
    const std::string& address = marker.fields.at("memoryAddress");
    if (size > 0) {
      const std::string& function = owners[address] = marker.stack->leaf().name;
      figures[function].allocated += size;
      figures[function].blocks += std::stod(marker.fields.at("gyreCount"));
    }
    if (address == "0") continue;
    figures[owners.at(address)].live += size;
    if ((live += size) <= peak) continue;
    peak = live;
    for (auto& [function, its] : figures) its.at_peak = its.live;
  }
  return figures;
}

class Allocations : public testing::Test {
 protected:
  RunOptions options(const std::string& mode, const std::string& preload = libgyre_path()) const {
    return {.env = {"LD_PRELOAD=" + preload, "GYRE_ALLOC=" + mode, "GYRE_OUTPUT=" + path_}};
  }
  static Strings scene(const std::string& name) { return {build_path("tests/alloc/ledger_of_blocks"), name}; }

  TempDir dir_;
  std::string path_ = dir_ / "profile.json";
};

TEST_F(Allocations, EachBlockCountsOnceUnderEveryAllocator) {
  Strings preloads = {libgyre_path()};
  for (const std::string allocator : {"libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"}) {
    preloads.push_back(libgyre_path() + " " + allocator);
    preloads.push_back(allocator + " " + libgyre_path());
  }
  for (const std::string& preload : preloads) {
    SCOPED_TRACE(preload);
    const RunResult result = run(scene("interface"), options("all", preload));
    ASSERT_EQ(result.status, 0) << result;
    ASSERT_THAT(result.err, testing::Not(HasSubstr("cannot be preloaded")));
    auto figures = replay(read_profile(path_).processes.front());
    EXPECT_EQ(figures["use_c"].allocated, 10 * 1024);
    EXPECT_EQ(figures["use_c"].live, 8 * 1024);
    EXPECT_EQ(figures["use_cxx"].blocks, 5);
    EXPECT_EQ(figures["use_cxx"].live, 2 * 1024);
    if (!preload.starts_with(libgyre_path())) continue;
    EXPECT_EQ(figures["allocate_early"].allocated, 7500);
    EXPECT_EQ(figures["allocate_early"].live, 7000);
  }
}

TEST_F(Allocations, ChurnIsEstimatedAndOtherReadersAgree) {
  output_of({workload_path("churn"), "20"}, options("16K"));
  const Profile profile = read_profile(path_);
  auto figures = replay(profile.processes.front());
  EXPECT_NEAR(figures["allocate_small"].allocated / 1'370'000'000, 1, 0.1);
  EXPECT_NEAR(figures["allocate_large"].allocated / 781'260'000, 1, 0.1);
  EXPECT_NEAR(figures["allocate_and_keep"].live / 78'124'000, 1, 0.1);
  EXPECT_THAT(profile.processes.front().counters,
              testing::Contains(testing::Field(&Counter::name, "Live bytes")));

  const FirefoxProfiler viewer(path_);
  viewer.select_thread("GeckoMain");
  for (const auto& [view, first] : {std::pair("native-allocations", "allocate_small"),
                                    std::pair("native-retained-allocations", "allocate_and_keep"),
                                    std::pair("native-deallocations-memory", "allocate_small")}) {
    viewer.query({"strategy", view});
    const std::string functions = viewer.query({"thread", "functions"});
    EXPECT_EQ(functions.find("allocate_"), functions.find(first)) << functions;
    EXPECT_THAT(functions, HasSubstr(first));
  }
}

// The burst is several times what the log holds, and the small history makes the collector merge.
TEST_F(Allocations, ABurstAndAKillLoseNoByteAndInventNoLeak) {
  RunOptions small = options("all");
  small.env.emplace_back("GYRE_HISTORY=16M");
  Process program(scene("burst"), small);
  program.await_out("ready");
  program.write("\n");
  program.await_out("done");
  program.signal(SIGKILL);
  auto figures = replay(await_profile(path_).processes.front());
  EXPECT_EQ(figures["fill"].allocated, 40'000'000);
  EXPECT_NEAR(figures["fill"].blocks, 400'000, 1);
  EXPECT_EQ(figures["fill"].at_peak, 40'000'000);
  EXPECT_EQ(figures["fill"].live, 0);
  EXPECT_EQ(figures["leak"].live, 12'345);
}

TEST_F(Allocations, ALaterWindowHasOldLiveBlocksAndNoOldFreedOnes) {
  RunOptions manual = options("all");
  manual.env.emplace_back("GYRE_START=manual");
  Process program(scene("burst"), manual);
  program.await_out("ready");
  program.write("\n");
  program.await_out("done");
  output_of({gyre_path(), "start", std::to_string(program.pid())});
  program.finish();
  auto figures = replay(await_profile(path_).processes.front());
  EXPECT_EQ(figures["fill"].allocated, 0);
  EXPECT_EQ(figures["leak"].live, 12'345);
}

TEST_F(Allocations, AChildInheritsLiveBlocks) {
  output_of(scene("fork"), options("all"));
  const Profile profile = read_profile(path_);
  ASSERT_EQ(profile.processes.size(), 2);
  auto parent = replay(profile.processes[0]);
  auto child = replay(profile.processes[1]);
  EXPECT_EQ(parent["use_c"].live, 8 * 1024);
  EXPECT_EQ(parent["leak"].live, 0);
  EXPECT_EQ(child["use_c"].live, 7 * 1024);
  EXPECT_EQ(child["leak"].live, 12'345);
}

TEST_F(Allocations, AHeapSnapshotUsesTheRecord) {
  for (const std::string& preload : {libgyre_path(), libgyre_path() + " libjemalloc.so.2"}) {
    Process program(scene("burst"), options("all", preload));
    program.await_out("ready");
    const std::string snapshot = dir_ / "heap.heapsnapshot";
    output_of({gyre_path(), "heap", "snapshot", std::to_string(program.pid()), "-o", snapshot});
    EXPECT_THAT(read_file(snapshot), HasSubstr("\"leak\"")) << preload;
  }
}

}  // namespace
}  // namespace gyre::test
