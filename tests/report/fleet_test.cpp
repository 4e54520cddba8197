// Live processes, read with the real `go tool pprof`.
#include <gmock/gmock.h>

#include <csignal>

#include "profiler/listen/listener.h"
#include "tests/report/profile_builder.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;

double sum_of(const Counts& counts) {
  double sum = 0;
  for (const auto& [name, count] : counts) sum += count;
  return sum;
}

double printed_cpu_ms(const std::string& output) {
  const auto truth = parse_json(output);
  double sum = 0;
  for (const auto& entry : truth["cpu_ms"].GetObject()) sum += entry.value.GetDouble();
  return sum;
}

TEST(Fleet, GoAgreesWithTheReportOnARecording) {
  const TempDir dir;
  output_of({gyre_path(), "record", "-o", dir / "split.json.gz", "--", workload_path("split"), "0.5"});
  output_of({gyre_path(), "report", dir / "split.json.gz", "-o", dir / "split.pb.gz"});
  const auto report = parse_json(output_of({gyre_path(), "report", dir / "split.json.gz", "--json"}));
  Counts self;
  for (const Json& function : report["functions"].GetArray()) {
    if (function["self"].GetInt() > 0) self[text_of(function["name"])] += function["self"].GetInt();
  }
  EXPECT_EQ(go_pprof_top({dir / "split.pb.gz"}, dir), self);
  const auto profile = parse_json(read_file(dir / "split.json.gz"));
  double rows = 0;
  for (const Json& thread : profile["threads"].GetArray()) rows += thread["samples"]["data"].Size();
  EXPECT_GT(rows, 100);
  EXPECT_EQ(sum_of(parse_folded(output_of({gyre_path(), "report", dir / "split.json.gz", "-f", "folded"}))),
            rows);
}

TEST(Fleet, RotatedFilesAddUpToTheRun) {
  const TempDir dir;
  const std::string truth = output_of({gyre_path(), "record", "--rotate", "1s", "-o", dir / "part-%n.pb.gz",
                                       "--", workload_path("split"), "2.2"});
  Strings arguments{"-unit=ms", "-tagfocus=thread=crunch"};
  for (const std::string& name : dir.list()) arguments.push_back(dir / name);
  EXPECT_GE(dir.list().size(), 2U);
  EXPECT_NEAR(sum_of(go_pprof_top(arguments, dir)) / printed_cpu_ms(truth), 1, 0.15);
}

TEST(Fleet, GoScrapesALiveProcess) {
  const TempDir dir;
  const std::string url = listen::Listener("0", nullptr).url();  // a free port
  Process recording({gyre_path(), "record", "--listen", url.substr(url.rfind(':')), "-o", dir / "all.json",
                     "--", workload_path("split"), "100"});
  const auto scrape = [&] {
    return run(
        {"go", "tool", "pprof", "-top", "-cum", "-nodecount=30", url + "/debug/pprof/profile?seconds=1"},
        {.env = {"HOME=" + dir.path()}});
  };
  // The first answers may come before the program has got that far.
  ASSERT_TRUE(eventually([&] { return scrape().out.find("burn_a") != std::string::npos; })) << scrape();
  const RunResult result = scrape();
  EXPECT_THAT(result.out, HasSubstr("File: split\nBuild ID: "));
  EXPECT_THAT(result.out, HasSubstr("Type: cpu"));
  EXPECT_THAT(result.out, HasSubstr("Duration: 1s"));
  const double milliseconds = sum_of(go_pprof_top({"-unit=ms", url + "/debug/pprof/profile?seconds=1"}, dir));
  EXPECT_GT(milliseconds, 0);
  EXPECT_LT(milliseconds, 1200) << "one busy thread, in one second";
  recording.signal_group(SIGINT);
  recording.finish();
  EXPECT_TRUE(exists(dir / "all.json"));
}

}  // namespace
}  // namespace gyre::test
