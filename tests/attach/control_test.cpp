// gyre start, stop, status and dump.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/support/files.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Control : public testing::Test {
 protected:
  Strings command(const std::string& word, const Strings& more = {}) const {
    Strings all = {gyre_path(), word, std::to_string(puppet_.pid())};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  std::string state() const {
    return parse_json(output_of(command("status", {"--json"})))["state"].GetString();
  }

  void advance_to(const std::string& word) const {
    puppet_.write("\n");
    puppet_.await_out(word);
  }

  void SetUp() override { puppet_.await_out("ready"); }

  const TempDir dir_;
  Process puppet_{{workload_path("puppet"), "a=50", "say=ready", "wait", "b=150", "say=first", "wait",
                   "c=150", "say=second", "wait", "a=50", "say=third", "wait"},
                  {.env = {"LD_PRELOAD=" + libgyre_path(), "GYRE_START=manual", "GYRE_OUTPUT=%n.json"},
                   .cwd = dir_.path()}};
};

TEST(ControlOfANewProcess, WaitsForItToLoadTheLibrary) {
  const TempDir dir;
  Process shell({"sh", "-c", R"(sleep 0.1; LD_PRELOAD="$0" GYRE_START=manual exec cat)", libgyre_path()},
                {.cwd = dir.path()});
  EXPECT_THAT(output_of({gyre_path(), "status", std::to_string(shell.pid())}), HasSubstr("stopped"));
}

TEST(ControlOfANewProcess, TakesTheIdOfGyreRecordForItsCommands) {
  const TempDir dir;
  Process recorder({gyre_path(), "record", "--", workload_path("puppet"), "say=ready", "wait"},
                   {.cwd = dir.path()});
  recorder.await_out("ready");
  EXPECT_THAT(output_of({gyre_path(), "status", std::to_string(recorder.pid())}), HasSubstr("recording"));
  EXPECT_EQ(recorder.finish().status, 0);
}

TEST_F(Control, RecordsOnlyFromStartToStop) {
  EXPECT_EQ(state(), "stopped");
  output_of(command("start"));
  EXPECT_EQ(state(), "recording");
  EXPECT_THAT(run(command("start")).err, HasSubstr("already"));
  advance_to("first");
  EXPECT_THAT(run(command("stop")).err, HasSubstr("wrote " + dir_.path()));
  EXPECT_EQ(state(), "stopped");
  EXPECT_THAT(run(command("stop")).err, HasSubstr("already"));
  EXPECT_EQ(puppet_.finish().status, 0);

  ASSERT_EQ(dir_.list().size(), 1);
  const Samples samples = read_profile(dir_ / dir_.list()[0]).samples();
  EXPECT_GT(samples.under("burn_b").ms(), 110);
  EXPECT_EQ(samples.under("burn_a").count() + samples.under("burn_c").count(), 0);
}

TEST_F(Control, DumpsTheHistoryAndGoesOn) {
  output_of(command("start"));
  advance_to("first");
  output_of(command("dump", {"-o", "early.json.gz"}), {.cwd = dir_.path()});
  EXPECT_EQ(state(), "recording");
  advance_to("second");
  output_of(command("dump", {"-o", dir_ / "late.json"}));

  const Samples early = read_profile(dir_ / "early.json.gz").samples();
  EXPECT_GT(early.under("burn_b").ms(), 110);
  EXPECT_EQ(early.under("burn_c").count(), 0);
  const Samples late = read_profile(dir_ / "late.json").samples();
  EXPECT_GT(late.under("burn_b").ms(), 110);
  EXPECT_GT(late.under("burn_c").ms(), 110);
}

TEST_F(Control, DumpsToTheStandardOutputAndSaysWhenANameMisleads) {
  output_of(command("start"));
  const RunOptions here = {.cwd = dir_.path()};
  const Strings piped = {"sh", "-c", R"("$0" dump $1 -o - | cat)", gyre_path(),
                         std::to_string(puppet_.pid())};
  EXPECT_TRUE(parse_json(output_of(piped, here)).HasMember("threads"));
  EXPECT_THAT(dir_.list(), testing::IsEmpty());
  EXPECT_THAT(run(command("dump", {"-o", "a.folded"}), here).err, HasSubstr("gyre report --format folded"));
  EXPECT_EQ(read_profile(dir_ / "a.folded").processes.size(), 1);
  EXPECT_EQ(run(command("dump", {"-o", "a.pb.gz"}), here).err, "gyre: wrote a.pb.gz\n");
}

TEST_F(Control, StatusFailsIfItCannotBePrinted) {
  EXPECT_EQ(
      run({"sh", "-c", R"("$0" status $1 >/dev/full)", gyre_path(), std::to_string(puppet_.pid())}).status,
      2);
}

TEST_F(Control, StatusTellsTheSameAsTextAndAsJson) {
  const auto status = parse_json(output_of(command("status", {"--json"})));
  EXPECT_EQ(status["processes"].GetInt(), 1);
  const std::string text = output_of(command("status"));
  for (const auto& field : status.GetObject()) EXPECT_THAT(text, HasSubstr(field.name.GetString()));
}

TEST_F(Control, PointsToAttachingWhenThereIsNoCollector) {
  kill(parse_json(output_of(command("status", {"--json"})))["collector_pid"].GetInt(), SIGKILL);
  ASSERT_TRUE(eventually([&] { return run(command("status")).status == 2; }));
  EXPECT_THAT(run(command("start")).err, AllOf(HasSubstr("has ended"), HasSubstr("gyre record -p")));

  const Process plain({workload_path("puppet"), "wait"});
  EXPECT_THAT(run({gyre_path(), "dump", std::to_string(plain.pid())}).err,
              AllOf(HasSubstr("does not have libgyre.so"), HasSubstr("gyre record -p")));
}

}  // namespace
}  // namespace gyre::test
