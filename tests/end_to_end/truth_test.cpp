// The profile is true: stacks are whole and names are right.
#include <fmt/format.h>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using Stacks = EndToEnd;

TEST_F(Stacks, CrossSignalFramesStubsAndTheVdso) {
  const Profile profile = profile_of(puppet({"handler=200", "clocks=400"}));
  const Samples rooted = profile.samples().under("_start").under("main");
  EXPECT_THAT(rooted.under("raise_and_burn").under("on_signal").under("burn_a").ms(), is_about(200));
  EXPECT_THAT(rooted.under("read_clocks").ms(), is_about(400));
  const auto in_vdso = [](const Sample& sample) {
    return sample.stack->leaf().library.find("vdso") != std::string::npos;
  };
  EXPECT_GT(rooted.under("read_clocks").where(in_vdso).count(), 20);
  EXPECT_EQ(profile.losses.at("unwindFailed"), 0);
}

TEST_F(Stacks, AreWholeAtTwoThousandFrames) {
  const Profile profile = profile_of(puppet({"deep=2000"}));
  const auto whole = [](const Sample& sample) { return frames_named(sample, "descend") == 2000; };
  EXPECT_THAT(profile.samples().under("_start").where(whole).ms(), is_about(200));
  EXPECT_EQ(profile.losses.at("stackCut"), 0);
}

TEST_F(Stacks, KeepBothEndsAndShowTheCutWhenTooDeep) {
  const RunResult result = run(record() + puppet({"deep=10000"}), as_user());
  const Profile profile = read_profile(output());
  const Samples burning = profile.samples().under("burn_a");
  EXPECT_GT(burning.count(), 20);
  EXPECT_EQ(burning.under("[frames cut]").under("main").count(), burning.count());
  EXPECT_GE(profile.losses.at("stackCut"), 20);
  EXPECT_THAT(result.err, HasSubstr("cut"));
  EXPECT_THAT(FirefoxProfiler(output()).query({"profile", "meta"}),
              HasSubstr(fmt::format("lost: {} stacks cut", profile.losses.at("stackCut"))));
}

TEST_F(Stacks, SayWhereUnwindingFailed) {
  const RunResult result = run(record() + puppet({"untraceable"}), as_user());
  const Profile profile = read_profile(output());
  const Samples lost = profile.samples().under("spin_untraceably");
  EXPECT_GT(lost.count(), 20);
  EXPECT_EQ(lost.under("[unwinding failed]").count(), lost.count());
  EXPECT_GE(profile.losses.at("unwindFailed"), 20);
  EXPECT_THAT(result.err, HasSubstr("unwind"));
}

class Names : public EndToEnd {
 protected:
  // Strips the puppet, and returns the file that holds what it lost.
  std::string split_off_symbols() const {
    const std::string binary = program("workloads/puppet");
    output_of({"objcopy", "--only-keep-debug", binary, binary + ".symbols"});
    output_of({"strip", binary});
    return binary + ".symbols";
  }

  std::string build_id() const {
    const std::string notes = output_of({"readelf", "-n", program("workloads/puppet")});
    return notes.substr(notes.find("Build ID: ") + std::strlen("Build ID: "), 40);
  }
};

TEST_F(Names, AreDemangledWithInlinedCallsFilesAndLines) {
  const Profile profile = profile_of(puppet({"template=200"}));
  const Samples samples = profile.samples().under("stage::act<int>(int)");
  ASSERT_THAT(samples.ms(), is_about(200));
  const Samples inlined =
      samples.where([](const Sample& sample) { return sample.stack->leaf().inline_depth == 1; });
  ASSERT_GT(inlined.count(), 0.8 * samples.count());

  const Stack& stack = *inlined.rows[0].stack;
  const Frame& caller = *stack.find("stage::act<int>(int)");
  EXPECT_THAT(stack.leaf().name, HasSubstr("spin"));
  EXPECT_THAT(caller.file, testing::EndsWith("workloads/puppet.cpp"));
  EXPECT_EQ(
      output_of({"sed", "-n", fmt::format("{}p", caller.line), source_path("tests/workloads/puppet.cpp")}),
      "  spin(milliseconds, 11);\n");
  EXPECT_EQ(caller.category, "Application");
  EXPECT_EQ(stack.frames[1].category, "Library");
  EXPECT_THAT(profile.processes[0].libraries,
              Contains(testing::FieldsAre("puppet", program("workloads/puppet"), build_id())));
}

TEST_F(Names, OfStrippedCodeAreTheOffsetsOfItsFunctions) {
  const std::string table = output_of({"nm", split_off_symbols()});
  const Profile profile = profile_of(puppet({"a=200", "b=100"}));
  const auto name_of = [&](const std::string& function) {
    return fmt::format("puppet+{:#x}",
                       std::stoul(table.substr(table.find(" T " + function + "\n") - 16, 16), nullptr, 16));
  };
  EXPECT_THAT(ms_in(profile, name_of("burn_a")), is_about(200));
  EXPECT_THAT(ms_in(profile, name_of("burn_b")), is_about(100));
}

TEST_F(Names, ComeFromADebugLink) {
  output_of({"objcopy", "--add-gnu-debuglink=" + split_off_symbols(), program("workloads/puppet")});
  EXPECT_THAT(ms_in(profile_of(puppet({"a=200"})), "burn_a"), is_about(200));
}

TEST_F(Names, ComeFromDebuginfodWhenItIsSet) {
  const TempDir served;
  served.write("buildid/" + build_id() + "/debuginfo", read_file(split_off_symbols()));
  const Process server({"/usr/bin/python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"},
                       {.cwd = served.path()});
  const std::string banner = server.await_out("...");
  const int port = std::stoi(banner.substr(banner.find("port ") + std::strlen("port ")));
  const Profile profile =
      profile_of(puppet({"a=200"}), {fmt::format("DEBUGINFOD_URLS=http://127.0.0.1:{}", port), "no_proxy=*",
                                     "DEBUGINFOD_CACHE_PATH=" + programs_ / "cache"});
  EXPECT_THAT(ms_in(profile, "burn_a"), is_about(200));
}

TEST_F(Names, OutliveABinaryThatIsDeletedOrReplacedWhileItRuns) {
  for (const bool is_replaced : {false, true}) {
    Process process(puppet({"say=ready", "wait", "a=200"}), preloaded());
    process.await_out("ready");
    const std::string binary = program("workloads/puppet");
    ASSERT_EQ(unlink(binary.c_str()), 0);
    if (is_replaced) output_of({"cp", workload_path("split"), binary});
    ASSERT_EQ(process.finish().status, 0);
    EXPECT_THAT(read_profile(output()).samples().under("main").under("burn_a").ms(), is_about(200))
        << is_replaced;
  }
}

TEST_F(Names, OfThreadsAreThoseLastSet) {
  const Profile profile = profile_of(puppet({"thread=first", "thread=\"é\\\n\xff", "a=50"}));
  EXPECT_THAT(profile.thread_names(), testing::UnorderedElementsAre("puppet", "first", "\"é\\\n\ufffd"));
  EXPECT_THAT(profile.thread("first").samples.under("burn_c").ms(), is_about(100));
}

TEST_F(Names, ShowInFirefoxProfilerWithTheBinaryGone) {
  profile_of(puppet({"template=100", "thread=helper"}));
  ASSERT_EQ(unlink(program("workloads/puppet").c_str()), 0);
  const FirefoxProfiler viewer(output());
  viewer.select_thread("GeckoMain");
  EXPECT_THAT(viewer.query({"thread", "functions"}), HasSubstr("stage::act<int>"));
  viewer.select_thread("helper");
  EXPECT_THAT(viewer.query({"thread", "functions"}),
              AllOf(HasSubstr("burn_c"), Not(HasSubstr("stage::act"))));
}

using Demo = EndToEnd;

TEST_F(Demo, ShowsItsSlowLockAndItsSpansInFirefoxProfiler) {
  const Profile profile = profile_of({program("examples/slow_lock_server"), "300"});
  const Samples blocked = profile.samples().with_leaf_category("Blocked");
  EXPECT_GT(blocked.under("shop::Catalog::price_of(int)").ms(), 200);
  EXPECT_GT(ms_in(profile, "shop::Catalog::rank_best_sellers()"), 100);
  const auto is_request = testing::Field(&Marker::name, testing::AnyOf("browse", "purchase"));
  EXPECT_THAT(profile.thread("worker-1").markers, Contains(is_request).Times(300));

  ASSERT_EQ(unlink(program("examples/slow_lock_server").c_str()), 0);
  const FirefoxProfiler viewer(output());
  viewer.select_thread("worker-1");
  EXPECT_THAT(viewer.query({"thread", "markers"}),
              AllOf(HasSubstr("browse"), HasSubstr("rank best sellers")));
  EXPECT_THAT(viewer.query({"thread", "functions"}), HasSubstr("shop::render_page"));
}

}  // namespace
}  // namespace gyre::test
