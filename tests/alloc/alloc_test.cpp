#include <csignal>

#include "profiler/buffer/byte_sampling.h"
#include "profiler/listen/listener.h"
#include "tests/alloc/fixture.h"
#include "tests/support/firefox_profiler.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;

// Each block of a thread's first few, among others of its stream and of another.
TEST(ByteSampling, HasNoBiasAtAnySizeOrPlace) {
  constexpr uint64_t kDistance = 4096;
  for (const uint64_t size : {16, 400, 1500, 3000, 4000, 4096, 9000, 60'000, 1'000'000}) {
    const uint64_t threads = 10'000 * std::max<uint64_t>(kDistance / size, 1);
    std::vector<double> bytes(size < 100 ? 1 : 8);
    for (uint64_t seed = 0; seed < threads; ++seed) {
      buffer::ByteSampler sampler(seed);
      for (double& sum : bytes) {
        if (sampler.picks(size, kDistance)) sum += buffer::sample_weight(size, kDistance);
        sampler.picks(size + 7, kDistance);
      }
    }
    for (const double sum : bytes)
      EXPECT_NEAR(sum / threads / size, 1, 0.04) << size;  // four standard deviations
  }
}

TEST(ByteSampling, APeriodOfTheProgramDoesNotFallIntoStep) {
  buffer::ByteSampler sampler(1);
  int picked[4] = {};
  for (int block = 0; block < 160'000; ++block) picked[block % 4] += sampler.picks(1024, 4096) ? 1 : 0;
  for (const int count : picked) EXPECT_NEAR(count, 10'000, 400);
}

TEST_F(Allocations, ChurnIsEstimatedAndOtherReadersAgree) {
  output_of({workload_path("churn"), "20"}, options("on"));
  const Profile profile = read_profile(path_);
  auto figures = replay(profile.processes.front());
  // Each has sizes of its own, so chance can move it only by a sample or so for each of them.
  EXPECT_NEAR(figures["allocate_small"].allocated / 1'370'000'000, 1, 0.02);
  EXPECT_NEAR(figures["allocate_large"].allocated / 781'260'000, 1, 0.02);
  EXPECT_NEAR(figures["allocate_and_keep"].live / 78'124'000, 1, 0.02);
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
  Process program(scene("burst"), every_block_and("GYRE_HISTORY=16M"));
  advance(program);
  program.signal(SIGKILL);
  auto figures = first_process();
  EXPECT_EQ(figures["fill"].allocated, 40'000'000);
  EXPECT_NEAR(figures["fill"].blocks, 400'000, 1);
  EXPECT_EQ(figures["fill"].at_peak, 40'000'000);
  EXPECT_EQ(figures["fill"].live, 0);
  EXPECT_EQ(figures["leak"].live, 12'345);
}

TEST_F(Allocations, StacksThatComeLateInABurstKeepTheirBytesAndThePeak) {
  for (int round = 0; round < 5; ++round) {
    output_of(scene("late_peak"), options("all"));
    Counts allocated = reported("alloc", {path_});
    EXPECT_EQ(allocated["churn"], 15'000'000);
    EXPECT_EQ(allocated["spike"], 800'000);
    EXPECT_EQ(reported("peak", {path_})["spike"], 800'000);
  }
}

TEST_F(Allocations, ALaterWindowHasOldLiveBlocksAndNoOldFreedOnes) {
  Process program(scene("steps"), every_block_and("GYRE_START=manual"));
  advance(program);
  output_of({gyre_path(), "start", std::to_string(program.pid())});
  program.finish();
  auto figures = first_process();
  EXPECT_EQ(figures["churn"].allocated, 100'000);
  EXPECT_EQ(figures["leak"].live, 12'345);
  EXPECT_EQ(reported("alloc", {path_}), (Counts{{"churn", 100'000}}));
  EXPECT_THAT(output_of({gyre_path(), "report", path_, "-m", "live"}), HasSubstr("leak"));
}

TEST_F(Allocations, ATrimmedHistoryKeepsOldLiveBlocks) {
  Process program(scene("steps"), every_block_and("GYRE_HISTORY=100ms"));
  advance(program);
  usleep(1'200'000);  // the collector trims once a second
  program.signal(SIGKILL);
  auto figures = first_process();
  EXPECT_EQ(figures["churn"].allocated, 0);
  EXPECT_EQ(figures["use_c"].live, 8 * 1024);
  EXPECT_EQ(figures["leak"].live, 12'345);
}

TEST_F(Allocations, RotatedFilesCountEachBlockOnce) {
  path_ = dir_ / "%n.json";
  Process program(scene("steps"), every_block_and("GYRE_ROTATE=200ms"));
  for (const std::string line : {"ready", "done"}) {
    program.await_out(line);
    const size_t written = dir_.list().size();
    ASSERT_TRUE(eventually([&] { return dir_.list().size() > written + 1; }));
    program.write("\n");
  }
  program.finish();
  Strings files;
  for (const std::string& name : dir_.list()) files.insert(files.begin(), dir_ / name);
  Counts allocated = reported("alloc", files);
  EXPECT_EQ(allocated["use_c"], 10 * 1024);
  EXPECT_EQ(allocated["churn"], 200'000);
  EXPECT_EQ(reported("live", files)["use_c"], 7 * 1024);
  EXPECT_EQ(reported("live", files)["leak"], 12'345);
  EXPECT_EQ(reported("peak", files)["use_c"], 8 * 1024);
}

TEST_F(Allocations, ChildrenInheritLiveBlocksAndTheyCountOnce) {
  output_of(scene("forks"), options("all"));
  const Profile profile = read_profile(path_);
  ASSERT_EQ(profile.processes.size(), 4);
  EXPECT_EQ(replay(profile.processes[0])["leak"].live, 0);
  EXPECT_EQ(replay(profile.processes[1])["use_c"].live, 7 * 1024);
  EXPECT_EQ(reported("alloc", {path_})["use_c"], 10 * 1024);
  EXPECT_EQ(reported("live", {path_})["use_c"], 8 * 1024);
  EXPECT_EQ(reported("peak", {path_})["use_c"], 9 * 1024);
  EXPECT_EQ(reported("live", {path_})["leak"], 3 * 12'345);

  const Strings two_children = {path_, "-p", profile.processes[1].pid, "-p", profile.processes[2].pid};
  EXPECT_EQ(reported("alloc", two_children), (Counts{{"leak", 2 * 12'345}}));
  EXPECT_EQ(reported("live", two_children)["use_c"], 7 * 1024);

  output_of({gyre_path(), "report", path_, "-m", "live", "-o", dir_ / "heap.pb.gz"});
  EXPECT_EQ(go_pprof_top({"-unit=B", "-alloc_space", dir_ / "heap.pb.gz"}, dir_)["use_c"], 10 * 1024);
  EXPECT_EQ(go_pprof_top({"-unit=B", dir_ / "heap.pb.gz"}, dir_)["use_c"], 8 * 1024);
}

// The first frees more than the log holds. The second comes when most of the rows are vacant.
TEST_F(Allocations, ChildrenOfALargeHeapHaveOnlyTheirOwnBlocksAsAllocated) {
  output_of(scene("heir"), every_block_and("GYRE_HISTORY=16M"));
  Counts allocated = reported("alloc", {path_});
  EXPECT_EQ(allocated["fill"], 40'000'000);
  EXPECT_EQ(allocated["leak"], 12'345);
  const std::string child = read_profile(path_).processes.at(1).pid;
  EXPECT_EQ(reported("peak", {path_, "-p", child})["fill"], 40'000'000);
}

TEST_F(Allocations, GoScrapesTheHeap) {
  const std::string url = listen::Listener("0", nullptr).url();  // a free port
  Process program(scene("steps"), every_block_and("GYRE_LISTEN=" + url.substr(url.rfind(':'))));
  advance(program);
  EXPECT_EQ(go_pprof_top({"-unit=B", "-alloc_space", url + "/debug/pprof/heap"}, dir_)["churn"], 100'000);
  EXPECT_EQ(go_pprof_top({"-unit=B", url + "/debug/pprof/heap"}, dir_)["leak"], 12'345);
}

TEST_F(Allocations, StacksThatBeginAlikeAreKeptApart) {
  const Counts expected = {
      {"left", 1000},      {"right", 2000},    {"shallow", 3000},  {"deep", 4000},
      {"tagged", 5 * 500}, {"plugin_7", 7000}, {"plugin_8", 8000}, {"perhaps_labelled", 11 * 500}};
  for (const std::string program : {"twin_stacks_omit", "twin_stacks_no-omit"}) {
    output_of({built(program), built("libtwin_7.so"), built("libtwin_8.so")}, options("all"));
    for (const auto& [function, bytes] : expected)
      EXPECT_EQ(reported("alloc", {path_, "--function", function})["allocate"], bytes)
          << program << ' ' << function;
  }
}

// In full, the stacks would take 55 MB.
TEST_F(Allocations, EndlessStacksStayWithinTheirRoom) {
  const std::string kibibytes =
      output_of(scene("many_stacks"), options("64K", libgyre_path(), {"GYRE_BUFFER=1M"}));
  EXPECT_LT(std::stod(kibibytes), 20 << 10);
  EXPECT_EQ(reported("alloc", {path_})["wander"], 30'000.0 * (64 << 10));
  EXPECT_THAT(read_file(path_), HasSubstr("too many different stacks"));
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
