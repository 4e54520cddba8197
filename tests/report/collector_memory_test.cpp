// The collector's peak memory, whatever it writes, against twice GYRE_HISTORY.
#include <gmock/gmock.h>

#include "platform/process/proc.h"
#include "tests/report/pprof_file.h"
#include "tests/report/service.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

constexpr int64_t kHistory = 16 << 20;
// For the ring, the symbols, and the writers' smallest tables.
constexpr int64_t kAllowance = 24 << 20;

class CollectorMemory : public testing::Test {
 protected:
  int64_t status(const char* key) const {
    return parse_json(service_->gyre("status", {"--json"}))[key].GetInt64();
  }

  int64_t peak() const {
    const std::string text = proc::read(static_cast<pid_t>(status("collector_pid")), "status").value();
    return std::stoll(std::string(proc::field(text, "VmHWM").value())) * 1024;
  }

  // Writing a first file loads the symbols, which come on top of the history.
  void start(const std::string& setting) {
    service_.emplace(Strings{"GYRE_HISTORY=16M", "GYRE_BUFFER=4M", setting});
    service_->ask("request");
    dump("first.json");
    baseline_ = peak();
  }

  std::string dump(const std::string& name) {
    service_->gyre("dump", {"-o", service_->dir / name});
    return service_->dir / name;
  }

  std::optional<Service> service_;
  int64_t baseline_ = 0;
};

TEST_F(CollectorMemory, StaysBoundedWithAHistoryFullOfStacks) {
  start("GYRE_INTERVAL=100us");
  ASSERT_TRUE(eventually(
      [&] {
        service_->ask("wander");
        return status("history_bytes") > kHistory * 7 / 8;
      },
      120));
  const auto report = parse_json(output_of({gyre_path(), "report", dump("a.json"), "--json", "--top", "1"}));
  EXPECT_GT(report["total"].GetDouble(), 1000);
  dump("a.pb.gz");
  service_->gyre("stop");
  EXPECT_LT(peak() - baseline_, 2 * kHistory + kAllowance);
}

TEST_F(CollectorMemory, StaysBoundedWithAStackForEachBlock) {
  start("GYRE_ALLOC=all");
  service_->ask("scatter");
  constexpr double kBytes = 150'000 * 64;
  // Such stacks are sampled by their bytes, which keeps the total.
  const auto report =
      parse_json(output_of({gyre_path(), "report", dump("a.json"), "-m", "live", "--json", "--top", "1"}));
  EXPECT_NEAR(report["total"].GetDouble(), kBytes, 0.03 * kBytes);
  const PprofFile heap = read_pprof(service_->scrape("heap"));
  EXPECT_NEAR(heap.total("inuse_space"), kBytes, 0.03 * kBytes);
  EXPECT_NEAR(heap.total("alloc_space"), kBytes, 0.03 * kBytes);
  EXPECT_LT(peak() - baseline_, 2 * kHistory + kAllowance);
}

}  // namespace
}  // namespace gyre::test
