#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/firefox_profiler.h"
#include "tests/support/paths.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class Api : public testing::Test {
 protected:
  static std::string user() { return build_path("tests/api/api_user"); }
  std::string file() const { return directory_ / "profile.json"; }

  std::string run_preloaded(const Strings& command, Strings variables = {}) {
    variables.insert(variables.end(), {"LD_PRELOAD=" + libgyre_path(), "GYRE_OUTPUT=" + file()});
    const RunResult result = run(command, {.env = variables, .cwd = directory_.path()});
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(result.err, "");
    return result.out;
  }

  Profile record(const std::string& part, const Strings& variables = {}) {
    EXPECT_EQ(run_preloaded({user(), part}, variables), "");
    return read_profile(file());
  }

  static Strings marker_names(const Profile& profile) {
    Strings names;
    for (const Marker& marker : profile.markers()) names.push_back(marker.name);
    return names;
  }

  static Marker marker(const Profile& profile, const std::string& name) {
    const Strings names = marker_names(profile);
    return profile.markers().at(std::ranges::find(names, name) - names.begin());
  }

  TempDir directory_;
};

TEST_F(Api, UnwindsThroughAGeneratedStubWithNoFramePointer) {
  const Samples samples = record("stub").samples().under("interpret");
  EXPECT_GT(samples.count(), 0);
  EXPECT_EQ(samples.under("py::f").under("stub").under("_start").count(), samples.count());
}

TEST_F(Api, KeepsWaitsOutOfTheSpansBetweenThem) {
  const Profile profile = record("requests");
  const Samples naps = profile.samples().under("nap");
  double inside = 0;
  for (const Marker& span : profile.markers())
    inside +=
        naps.where([&](const Sample& nap) { return nap.time > span.start && nap.time < span.end; }).ms();
  EXPECT_GT(naps.ms(), 300);
  EXPECT_LT(inside, naps.ms() / 3);
}

TEST_F(Api, DoesNothingWithoutTheLibrary) {
  EXPECT_EQ(output_of({user(), "markers", "misuse", "control"}, {.cwd = directory_.path()}), "dump: -1\n");
  EXPECT_THAT(directory_.list(), testing::IsEmpty());
}

TEST_F(Api, MarkersOfEveryKindReachFirefoxProfiler) {
  const Profile profile = record("markers");
  const Marker request = marker(profile, "request");
  const Marker parse = marker(profile, "parse");
  EXPECT_GE(*parse.end - *parse.start, 29);
  EXPECT_TRUE(request.start <= parse.start && parse.end <= request.end);
  EXPECT_FALSE(marker(profile, "never ends").end);
  const Marker query = marker(profile, "query");
  EXPECT_THAT(query.fields, AllOf(Contains(Pair("took", "2.5")), Contains(Pair("table", "users"))));
  ASSERT_NE(query.stack, nullptr);
  EXPECT_EQ(query.stack->names().front(), "_start");
  EXPECT_NE(query.stack->find("markers"), nullptr);
  EXPECT_EQ(std::ranges::count(marker_names(profile), "Frame"), 2);

  const FirefoxProfiler firefox(file());
  firefox.select_thread("GeckoMain");
  const std::string seen = firefox.query({"thread", "markers", "--list"});
  for (const char* text : {"request", "parse", "users/7", "size 4,096B", "took 2.500ms", "table users",
                           "queue depth", "Frame", "too big", "never ends"}) {
    EXPECT_THAT(seen, HasSubstr(text));
  }
  EXPECT_THAT(firefox.query({"counter", "list"}), HasSubstr("memory range"));
}

TEST_F(Api, LabelsSitBetweenNativeFramesWhileRunningAndWaiting) {
  const Samples samples = record("labels").samples();
  for (const char* function : {"burn", "nap"}) {
    ASSERT_GT(samples.under(function).ms(), 50);
    for (const Sample& sample : samples.under(function).rows) {
      const Strings names = sample.stack->names();
      const Strings expected = {"labels", "outer", "interpret", "inner.py:f", function};
      ASSERT_FALSE(std::ranges::search(names, expected).empty()) << testing::PrintToString(names);
      EXPECT_EQ(sample.stack->find("inner.py:f")->line, 12);
      EXPECT_EQ(sample.stack->find("inner.py:f")->category, "Python");
    }
  }
  const FirefoxProfiler firefox(file());
  firefox.select_thread("GeckoMain");
  EXPECT_THAT(firefox.query({"thread", "functions"}), AllOf(HasSubstr("outer"), HasSubstr("inner.py:f")));
}

TEST_F(Api, StallsShowAsJankAndIdlenessDoesNot) {
  const Samples samples = record("jank").samples();
  const auto longest_delay = [](const Samples& some) {
    return std::ranges::max(some.rows, {}, &Sample::event_delay).event_delay;
  };
  EXPECT_GT(longest_delay(samples.under("burn")), 350);
  EXPECT_GT(longest_delay(samples.under("nap")), 300);
  EXPECT_EQ(longest_delay(samples.where(
                [](const Sample& sample) { return sample.stack->leaf().subcategory == "I/O"; })),
            0);
  const FirefoxProfiler firefox(file());
  firefox.select_thread("GeckoMain");
  EXPECT_THAT(firefox.query({"thread", "markers"}), HasSubstr("Jank"));
}

TEST_F(Api, MisuseHarmsNeitherTheProgramNorTheFile) {
  const Profile profile = record("misuse");
  const Stack& stack = *profile.samples().under("burn").rows.at(0).stack;
  Strings labels;
  for (const Frame& frame : stack.frames) {
    if (frame.category == "Label") labels.push_back(frame.location);
  }
  ASSERT_EQ(labels.size(), 8);
  EXPECT_THAT(Strings(labels.begin(), labels.begin() + 5),
              ElementsAre("\u200b0x1234\u200b", "f (in libc.so.6)\u200b", "g (a.js:3)[0]\u200b",
                          "bad \ufffd\ufffd bytes", "\"\n</script>"));
  EXPECT_EQ(labels.back().size(), 510);
  const FirefoxProfiler firefox(file());
  firefox.select_thread("GeckoMain");
  EXPECT_THAT(firefox.query({"thread", "functions"}), HasSubstr("f (in libc.so.6)"));
  EXPECT_THAT(firefox.query({"thread", "markers"}), HasSubstr("none"));
}

TEST_F(Api, StartsResetsDumpsAndStopsExactly) {
  EXPECT_EQ(run_preloaded({user(), "control"}, {"GYRE_START=manual"}), "dump: 0\n");
  const Profile dump = read_profile(directory_ / "dump.json");
  EXPECT_THAT(marker_names(dump), ElementsAre("dumped"));
  EXPECT_GT(dump.samples().under("burn").ms(), 25);
  EXPECT_THAT(marker_names(read_profile(file())), ElementsAre("dumped", "first"));
  EXPECT_THAT(marker_names(read_profile(directory_ / "profile-2.json")), ElementsAre("second"));
}

TEST_F(Api, LappedMarkersAreGoneWholeAndCounted) {
  const Profile profile = record("flood", {"GYRE_BUFFER=64K"});
  const std::vector<Marker> markers = profile.markers();
  for (const Marker& marker : markers) ASSERT_EQ(marker.name, "m" + marker.fields.at("text"));
  EXPECT_GT(profile.losses.at("markersLost"), 0);
  EXPECT_EQ(markers.size() + profile.losses.at("markersLost"), 200'000);
  EXPECT_EQ(markers.back().name, "m199999");
}

TEST_F(Api, GeneratedCodeKeepsTheNameThatItHadThen) {
  const Samples samples = record("generated").samples().running();
  EXPECT_NEAR(samples.under("first").ms(), 100, 30);
  EXPECT_NEAR(samples.under("second").ms(), 300, 60);
  const Stack& stack = *samples.under("second").rows.at(10).stack;
  EXPECT_EQ(stack.find("second")->category, "JIT");
  EXPECT_EQ(stack.find("second")->subcategory, "Optimized");
  EXPECT_NE(stack.find("main"), nullptr);
}

TEST_F(Api, WorksInAProgramThatLinksTheLibrary) {
  const std::string library = build_path("lib");
  output_of({"cc", "-no-pie", "-fno-pic", "-O2", "-flto", "-I" + source_path("profiler/include"),
             source_path("tests/api/api_user.c"), "-Wl,--as-needed,--gc-sections", "-L" + library,
             "-Wl,-rpath," + library, "-lgyre", "-o", directory_ / "linked"});
  output_of({directory_ / "linked", "markers"}, {.env = {"GYRE_OUTPUT=" + file()}});
  EXPECT_THAT(marker_names(read_profile(file())), Contains("cache miss"));
}

TEST_F(Api, TheManualsExamplesCompile) {
  const std::string page = read_file(source_path("docs/api.md"));
  int examples = 0;
  for (size_t fence = page.find("```c"); fence != std::string::npos;
       fence = page.find("```c", fence + 1), ++examples) {
    const size_t start = page.find('\n', fence);
    const std::string source =
        directory_.write("example", page.substr(start, page.find("```", start) - start));
    for (const std::string standard : {"c99", "c++11", "c++20"}) {
      if (standard == "c99" && page.compare(fence, 6, "```cpp") == 0) continue;
      output_of({"cc", "-x", standard == "c99" ? "c" : "c++", "-std=" + standard, "-Wall", "-Wextra",
                 "-pedantic", "-Werror", "-I" + source_path("profiler/include"), "-c", source, "-o",
                 directory_ / "example.o"});
    }
  }
  EXPECT_GE(examples, 6);
}

}  // namespace
}  // namespace gyre::test
