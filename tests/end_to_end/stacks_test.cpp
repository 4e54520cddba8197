// Stacks through code that the library has no unwind table for, which the collector finishes.
#include <set>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

const Strings kOnlyDebugFrame = {"-g", "-fno-asynchronous-unwind-tables"};
const Strings kStart = {"_start", "__libc_start_main", "__libc_start_call_main", "main"};
const Strings kCallers = {"outer", "outer label", "caller", "inner label"};

class WithoutTables : public EndToEnd {
 protected:
  std::string compile(const Strings& flags) const {
    output_of(Strings{"cc", "-O1", "-I" + source_path("profiler/include"), "-o", programs_ / "subject",
                      source_path("tests/end_to_end/programs/without_tables.c"), "-lboost_context"} +
              flags);
    return programs_ / "subject";
  }

  Profile profile(const std::string& where, const Strings& flags = {}, const Strings& variables = {}) const {
    return profile_of({compile(flags), where}, variables);
  }

  static std::set<Strings> stacks_in(const Profile& profile, const std::string& leaf) {
    const Samples samples = profile.samples().running().where(
        [&](const Sample& sample) { return sample.stack->leaf().name == leaf; });
    EXPECT_GT(samples.ms(), 150);
    std::set<Strings> stacks;
    for (const Sample& sample : samples.rows) stacks.insert(sample.stack->names());
    return stacks;
  }

  // The first samples have to make do with what is handed over, and the rest with the rules that were taught.
  static void expect_cut_or(const std::set<Strings>& stacks, const testing::Matcher<Strings>& whole) {
    EXPECT_THAT(stacks, Contains(whole));
    EXPECT_THAT(stacks, testing::Each(testing::AnyOf(whole, Contains("[frames cut]"))));
  }
};

TEST_F(WithoutTables, ALeafInAssemblyHasAllItsCallersAndLabels) {
  for (const std::string flag : {"-fomit-frame-pointer", "-fno-omit-frame-pointer"}) {
    SCOPED_TRACE(flag);
    EXPECT_THAT(stacks_in(profile("leaf", {flag}), "kernel"),
                ElementsAre(kStart + kCallers + Strings{"kernel"}));
  }
}

TEST_F(WithoutTables, AssemblyMayKeepTheStackPointerInAnyRegister) {
  EXPECT_THAT(stacks_in(profile("aligned"), "kernel"),
              ElementsAre(kStart + kCallers + Strings{"aligned_kernel", "kernel"}));
}

TEST_F(WithoutTables, DebugFrameOrAnUnindexedTableOrNoneAtAllWillDo) {
  for (const Strings& flags :
       {kOnlyDebugFrame, Strings{"-Wl,--no-eh-frame-hdr"}, Strings{"-fno-asynchronous-unwind-tables"}}) {
    SCOPED_TRACE(flags.back());
    EXPECT_THAT(stacks_in(profile("compiled", flags), "compiled_leaf"),
                ElementsAre(kStart + kCallers + Strings{"compiled_leaf"}));
  }
}

TEST_F(WithoutTables, MarkersAndAllocationsHaveWholeStacksToo) {
  const Profile recorded = profile("allocating", kOnlyDebugFrame, {"GYRE_ALLOC=all"});
  const Strings expected = kStart + kCallers + Strings{"allocating_leaf"};
  std::set<Strings> stacks;
  for (const Marker& marker : recorded.markers()) {
    if (marker.name != "allocated") continue;
    const Strings names = marker.stack->names();
    stacks.emplace(names.begin(),
                   names.begin() + std::ssize(names.size() < expected.size() ? names : expected));
  }
  EXPECT_THAT(stacks, ElementsAre(expected));
  EXPECT_THAT(output_of({installation_.gyre(), "report", output(), "--metric", "alloc", "-f", "folded"}),
              HasSubstr(";main;outer;outer label;caller;inner label;allocating_leaf "));
}

TEST_F(WithoutTables, AStackThatIsTooDeepToHandOverIsWholeOnceTheRulesAreTaught) {
  expect_cut_or(stacks_in(profile("deep", kOnlyDebugFrame), "kernel"),
                kStart + Strings(2501, "recurse") + kCallers + Strings{"kernel"});
}

TEST_F(WithoutTables, ACopyFromOutsideGoesPastPagesThatWereNeverTouched) {
  output_of(record({"--mode", "outside"}) + Strings{compile({}), "aligned"}, as_user());
  expect_cut_or(stacks_in(read_profile(output()), "kernel"),
                kStart + Strings{"outer", "caller", "aligned_kernel", "kernel"});
}

TEST_F(WithoutTables, AFibersEntryIsARoot) {
  for (const auto& [kind, entry] : {std::pair{"ucontext", "fiber_entry"}, {"boost", "boost_entry"}}) {
    SCOPED_TRACE(kind);
    expect_cut_or(stacks_in(profile(kind), "kernel"),
                  ElementsAre(Not(testing::StartsWith("[")), entry, "outer", "outer label", "caller",
                              "inner label", "kernel"));
  }
}

}  // namespace
}  // namespace gyre::test
