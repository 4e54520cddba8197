// What Parca, Pyroscope and Alloy need of a pprof file. read_pprof checks the rules that hold for every file.
#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "tests/report/pprof_file.h"
#include "tests/report/profile_builder.h"
#include "tests/report/service.h"

namespace gyre::test {
namespace {

constexpr int64_t kRequestBytes = 100'000;

int64_t wall_time_ns() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

PprofFile converted(const std::string& json, const std::string& metric = "samples") {
  const TempDir dir;
  output_of({gyre_path(), "report", dir.write("in.json", json), "-m", metric, "-o", dir / "out.pb.gz"});
  return read_pprof(dir / "out.pb.gz");
}

TEST(Stores, EveryKindOfFrameKeepsAnAddressOfItsOwnFromFileToFile) {
  const FrameSpec main{"main (app:1)[0]", 2, kApplication, 0x1010};
  std::vector<StackSpec> stacks = {
      {main},
      {{"main (app:1)[0]", 3, kApplication, 0x1018}, {"inlined (app:5)[1]", 6, kApplication, 0x1018, 1}},
      {main, {"work (app:9)[1]", 10, kApplication, 0x1020}},
      {main, {"first (in JIT)", 0, kOther}},
      {main, {"second (JIT:3)[0]", 4, kOther}},
      {main, {"second (JIT:3)[0]", 5, kOther}},
      {main, {"a label", 0, kOther}},
      {main, {"another label", 0, kOther}},
      {main, {"sys_read (in kernel)", 0, kKernel}},
      {main, {"sys_futex (in kernel)", 0, kBlocked}},
      {{"[unwinding failed]", 0, kOther}},
  };
  const auto file = [&] {
    ProfileBuilder profile;
    ThreadBuilder& thread = profile.thread();
    for (const StackSpec& stack : stacks) thread.samples(stack, 1);
    return converted(profile.json());
  };
  const PprofFile forwards = file();
  EXPECT_EQ(forwards.addresses.size(), stacks.size());
  std::reverse(stacks.begin(), stacks.end());
  EXPECT_EQ(file().addresses, forwards.addresses);
}

TEST(Stores, IdsAreInOrderWhenSomeFunctionsAreNotUsed) {
  ProfileBuilder profile;
  profile.thread().samples({"main", "only_sampled"}, 3).allocation({"main", "allocates"}, 1, 64, 16);
  EXPECT_EQ(converted(profile.json(), "live").total("inuse_space", "allocates"), 64);
}

TEST(Stores, AVeryDeepStackIsWrittenWhole) {
  constexpr size_t kDepth = 200'000;
  for (const int inline_depth : {0, 1}) {
    std::string stacks = "[null,0]";
    for (size_t prefix = 0; prefix + 1 < kDepth; ++prefix) stacks += fmt::format(",[{},0]", prefix);
    const PprofFile file = converted(fmt::format(
        R"({{"meta":{{"version":36,"interval":1}},"threads":[{{"stringTable":["f"],
        "frameTable":{{"schema":{{"location":0,"gyreInlineDepth":1}},"data":[[0,{}]]}},
        "stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":[{}]}},
        "samples":{{"schema":{{"stack":0,"time":1}},"data":[[{},0]]}}}}]}})",
        inline_depth, stacks, kDepth - 1));
    size_t frames = 0;
    for (const auto& location : file.samples.at(0).stack) frames += std::ranges::count(location.text, ';');
    EXPECT_EQ(frames, kDepth);
  }
}

TEST(Stores, ACpuScrapeHasItsTimeAndDuration) {
  Service service({});
  const int64_t before = wall_time_ns();
  const PprofFile file = read_pprof(service.scrape("profile?seconds=1"));
  EXPECT_GT(file.time_ns, before - 1'000'000);
  EXPECT_LT(file.time_ns, wall_time_ns());
  EXPECT_NEAR(file.duration_ns, 1e9, 1e3);

  service.ask("wander");
  service.gyre("dump", {"-o", service.dir / "dump.pb"});
  EXPECT_GT(read_pprof(service.dir / "dump.pb").total("cpu", "main"), 1e8);
}

// Does a step between each two scrapes, and checks what Alloy would make of them.
class HeapScrapes {
 public:
  explicit HeapScrapes(const std::string& setting) : service({"GYRE_ALLOC=all", setting}) {}

  void expect(int new_requests, int live_blocks) {
    const int64_t before = wall_time_ns();
    const PprofFile scrape = read_pprof(service.scrape("heap"));
    EXPECT_GT(scrape.time_ns, before - 1'000'000);
    EXPECT_LT(scrape.time_ns, wall_time_ns());
    EXPECT_EQ(scrape.duration_ns, 0);
    requests_ += new_requests;
    EXPECT_EQ(scrape.total("alloc_space", "handle_request"), requests_ * kRequestBytes);

    const PprofFile delta = alloy_.next(scrape);
    for (const PprofFile::Sample& sample : delta.samples)
      EXPECT_THAT(sample.values, testing::Each(testing::Ge(0)));
    EXPECT_EQ(delta.total("alloc_space", "handle_request"), new_requests * kRequestBytes);
    EXPECT_EQ(delta.total("alloc_objects", "handle_request"), new_requests * 1000);
    EXPECT_EQ(delta.total("inuse_space", "handle_request"), live_blocks * 100);
  }

  Service service;

 private:
  AlloyDelta alloy_;
  int64_t requests_ = 0;
};

TEST(Stores, AllocationsStayCumulativeWhenTheHistoryIsTrimmed) {
  HeapScrapes scrapes("GYRE_HISTORY=100ms");
  scrapes.service.ask("request");
  scrapes.expect(1, 1);
  scrapes.service.ask("request");
  std::this_thread::sleep_for(std::chrono::milliseconds(1300));  // the collector trims once a second
  scrapes.expect(1, 2);
  scrapes.expect(0, 2);
}

TEST(Stores, AllocationsStayCumulativeAcrossRotationsAndStops) {
  HeapScrapes scrapes("GYRE_ROTATE=100ms");
  scrapes.service.ask("request");
  scrapes.expect(1, 1);
  scrapes.service.ask("request");
  const size_t files = scrapes.service.dir.list().size();
  ASSERT_TRUE(eventually([&] { return scrapes.service.dir.list().size() > files + 2; }));
  scrapes.expect(1, 2);
  scrapes.service.ask("request");
  scrapes.service.gyre("stop");
  scrapes.service.gyre("start");
  scrapes.expect(1, 3);
}

TEST(Stores, AllocationsStayCumulativeWhenThreadsAndChildrenEnd) {
  HeapScrapes scrapes("GYRE_HISTORY=16M");
  scrapes.service.ask("request");
  scrapes.service.ask("thread");
  scrapes.expect(2, 2);
  for (int round = 0; round < 2; ++round) {
    scrapes.service.ask("child");
    ASSERT_TRUE(eventually([&] {
      return scrapes.service.gyre("status", {"--json"}).find("\"processes\":1,") != std::string::npos;
    }));
    scrapes.expect(1, 2);
  }
  scrapes.service.ask("thread");
  scrapes.expect(1, 3);
}

}  // namespace
}  // namespace gyre::test
