// Other tools, on real programs.
#include <sstream>

#include "tests/alloc/fixture.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

Strings top_three(const Counts& counts) {
  Strings names;
  for (const auto& [name, count] : counts) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return counts.at(name); });
  names.resize(3);
  return names;
}

// The tools call a stripped function by different addresses, so this goes by the innermost that has a name.
Counts by_named_function(const std::string& folded) {
  Counts counts;
  for (const auto& [stack, count] : parse_folded(folded)) {
    std::istringstream frames(stack);
    std::string named;
    for (std::string frame; std::getline(frames, frame, ';');) {
      if (frame.find("0x") == std::string::npos) named = frame.substr(0, frame.find(' '));
    }
    counts[named] += count;
  }
  return counts;
}

class Peers : public Allocations {
 protected:
  void compare_on(const Strings& job) const {
    const auto run_under = [&](Strings tool) {
      tool.insert(tool.end(), job.begin(), job.end());
      output_of(tool, {.env = {"PYTHONMALLOC=malloc", "PYTHONHASHSEED=0"}, .cwd = dir_.path()});
    };
    run_under({"heaptrack", "-o", "calls"});
    output_of({"heaptrack_print", "-f", dir_ / dir_.list().at(0), "-F", dir_ / "folded",
               "--flamegraph-cost-type", "allocations"});
    run_under({gyre_path(), "record", "--alloc", "all", "--runtimes", "off", "-o", path_, "--"});
    Counts ours =
        by_named_function(output_of({gyre_path(), "report", path_, "-m", "alloc-count", "-f", "folded"}));
    const Counts theirs = by_named_function(read_file(dir_ / "folded"));
    EXPECT_EQ(top_three(ours), top_three(theirs));
    for (const std::string& name : top_three(theirs))
      EXPECT_NEAR(ours[name] / theirs.at(name), 1, 0.02) << name;
    compare_readers();
  }

 private:
  void compare_readers() const {
    const Counts bytes = reported("alloc", {path_});
    output_of({gyre_path(), "report", path_, "-m", "alloc", "-o", dir_ / "heap.pb.gz"});
    Counts in_go = go_pprof_top({"-unit=B", dir_ / "heap.pb.gz"}, dir_);
    const FirefoxProfiler viewer(path_);
    viewer.select_thread("GeckoMain");
    viewer.query({"strategy", "native-allocations"});
    const auto json = parse_json(viewer.query({"thread", "functions", "--json", "--limit", "0"}));
    Counts in_firefox;
    for (const Json& function : json["functions"].GetArray())
      in_firefox[text_of(function["name"])] += function["selfSamples"].GetDouble();
    for (const Counts& other : {in_go, in_firefox}) {
      ASSERT_EQ(top_three(other), top_three(bytes));
      for (const std::string& name : top_three(bytes)) EXPECT_EQ(other.at(name), bytes.at(name)) << name;
    }
  }
};

TEST_F(Peers, AgreeOnPython) {
  compare_on({"/usr/bin/python3", "-S", "-c", "d = {str(i): [i] * 3 for i in range(3000)}"});
}

TEST_F(Peers, AgreeOnSqlite) {
  compare_on(
      {"sqlite3", ":memory:",
       "create table t(a, b); with recursive c(x) as (select 1 union all select x + 1 from c where x < 2000) "
       "insert into t select x, hex(zeroblob(x % 900)) from c; select count(distinct b) from t"});
}

}  // namespace
}  // namespace gyre::test
