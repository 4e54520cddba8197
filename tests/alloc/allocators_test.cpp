// The ways in which a program's calls reach its allocator, and gyre.
#include <csignal>

#include "tests/alloc/fixture.h"

namespace gyre::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Allocators : public Allocations {
 protected:
  void expect_each_block_once(const std::string& program, const std::string& preload) const {
    SCOPED_TRACE(program + " under " + preload);
    const RunResult result = run(scene("interface", program), options("all", preload));
    ASSERT_EQ(result.status, 0) << result;
    ASSERT_THAT(result.err, testing::Not(HasSubstr("cannot be preloaded")));
    ASSERT_THAT(result.err, testing::Not(HasSubstr("not recorded")));
    auto figures = first_process();
    EXPECT_EQ(figures["use_c"].allocated, 10 * 1024);
    EXPECT_EQ(figures["use_c"].live, 8 * 1024);
    EXPECT_EQ(figures["use_cxx"].blocks, 5);
    EXPECT_EQ(figures["use_cxx"].live, 2 * 1024);
    if (!preload.starts_with(libgyre_path())) return;
    EXPECT_EQ(figures["allocate_early"].allocated, 7500);
    EXPECT_EQ(figures["allocate_early"].live, 7000);
  }

  void attach(const Process& program, const std::string& mode, const std::string& next_line) const {
    Process recorder(
        {gyre_path(), "record", "-p", std::to_string(program.pid()), "--alloc", mode, "-o", path_});
    recorder.await_err("attached");
    program.write("\n");
    program.await_out(next_line);
    recorder.signal(SIGINT);
    ASSERT_EQ(recorder.finish().status, 0);
  }
};

TEST_F(Allocators, PreloadedInEitherOrder) {
  expect_each_block_once("ledger_of_blocks", libgyre_path());
  for (const std::string& allocator :
       Strings{"libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so", "libc_malloc_debug.so.0",
               built("libmalloc_shim.so")}) {
    expect_each_block_once("ledger_of_blocks", libgyre_path() + " " + allocator);
    expect_each_block_once("ledger_of_blocks", allocator + " " + libgyre_path());
  }
}

TEST_F(Allocators, Linked) {
  for (const std::string allocator : {"jemalloc", "tcmalloc", "mimalloc", "mimalloc_new"})
    expect_each_block_once("ledger_with_" + allocator, libgyre_path());
}

TEST_F(Allocators, OneInsideTheExecutableIsNoted) {
  for (const std::string program : {"ledger_with_own_jemalloc", "ledger_with_hidden_jemalloc"}) {
    output_of(scene("usable_size", program), options("1G"));
    EXPECT_THAT(read_profile(path_).notes, Contains(HasSubstr("where gyre cannot reach it"))) << program;
  }
  output_of(scene("interface", "ledger_with_own_jemalloc"), options("all"));
  EXPECT_THAT(run({gyre_path(), "report", path_, "-m", "live"}).err, HasSubstr("inside the executable"));
}

TEST_F(Allocators, TheDebuggingAllocatorStaysInForce) {
  for (const std::string mode : {"off", "all"}) {
    // It alone says that a block is no larger than was asked for.
    EXPECT_EQ(output_of(scene("usable_size"),
                        options(mode, libgyre_path() + " libc_malloc_debug.so.0", {"MALLOC_CHECK_=3"})),
              "100\n");
  }
}

TEST_F(Allocators, APluginThatBindsToLibcLeavesNoFalseLeak) {
  const std::string shim = built("libmalloc_shim.so");
  for (const std::string& preload :
       {shim + " " + libgyre_path(), libgyre_path() + " " + shim, libgyre_path()}) {
    output_of(scene("plugin"), options("all", preload, {"PLUGIN=" + built("libdeep_plugin.so")}));
    EXPECT_EQ(reported("alloc", {path_, "--function", "run_plugin"})["strdup"], 10) << preload;
    EXPECT_EQ(reported("live", {path_, "--function", "run_plugin"})["strdup"], 0) << preload;
  }
  EXPECT_EQ(reported("live", {path_})["run_plugin"], 3000);
}

TEST_F(Allocators, CallsBeforeTheConstructorAreSampledAtOnce) {
  for (const auto& [mode, distance] : {std::pair("on", 512 << 10), std::pair("16K", 16 << 10)}) {
    const std::string kibibytes =
        output_of(scene("most_memory"), options(mode, libgyre_path(), {"BUSY_START=1"}));
    EXPECT_LT(std::stod(kibibytes), 50'000) << "a note of each call would take three times that";
    const Figures early = first_process()["allocate_early"];
    EXPECT_NEAR(early.allocated, 64'000'000, 4 * distance);
    EXPECT_LE(early.live, distance);
  }
}

TEST_F(Allocators, SamplesHaveNamesWhenThereIsNoRoomForARecord) {
  output_of({"sh", "-c", R"(ulimit -f 1000000; exec "$0" record --alloc all -o "$1" -- "$2" work)",
             gyre_path(), path_, built("ledger_of_blocks")});
  const Profile profile = read_profile(path_);
  EXPECT_THAT(profile.notes, Contains(HasSubstr("left no room")));
  EXPECT_GT(profile.samples().under("main").count(), 0);
  EXPECT_EQ(profile.samples().under("unnamed code").count(), 0);
}

TEST_F(Allocators, AnAttachTakesBackTheCallsThatPassedTheWrappers) {
  Process program(scene("steps"), options("off", libgyre_path(), {"GYRE_COLLECTOR=off"}));
  program.await_out("ready");
  attach(program, "all", "done");
  EXPECT_EQ(reported("alloc", {path_})["churn"], 100'000);
  EXPECT_EQ(reported("live", {path_})["churn"], 0);
}

TEST_F(Allocators, ASecondAttachSamplesAtItsOwnDistance) {
  Process program(scene("steps"));
  program.await_out("ready");
  attach(program, "1G", "done");
  attach(program, "1K", "over");
  EXPECT_NEAR(reported("alloc", {path_})["churn"], 100'000, 2048);
}

}  // namespace
}  // namespace gyre::test
