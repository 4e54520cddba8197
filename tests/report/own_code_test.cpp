// Whose code a frame is, and the outputs that go by that: the report, the summary and `gyre annotate`.
#include <gmock/gmock.h>

#include <regex>

#include "profiler/model/table_builder.h"
#include "profiler/report/source/line_weights.h"
#include "tests/report/profile_builder.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kApp = "/home/u/app";
constexpr const char* kLibc = "/usr/lib/x86_64-linux-gnu/libc.so.6";

// With no module it is a script's.
struct Code {
  const char* name;
  const char* file = "";
  std::string_view module = kApp;
};

// The function that a stack, outermost first, is charged to. A stand-in has a '?' after it.
std::string charged(const std::vector<Code>& stack, const model::OwnRules& rules = {}) {
  using Kind = model::FrameKind;
  model::Profile profile;
  model::TableBuilder tables(profile);
  for (const auto& [name, file, module] : stack) {
    const std::string_view library = module.substr(module.rfind('/') + 1);
    const Kind kind = module.empty()                      ? Kind::kScript
                      : module.find(".so") == module.npos ? Kind::kApplication
                                                          : Kind::kLibrary;
    const uint32_t category = tables.category({kind});
    const uint32_t frame =
        tables.frame({.function = tables.function({name, library, file}),
                      .library = module.empty() ? model::kNone : tables.library({library, module}),
                      .category = category});
    profile.stacks.push_back({static_cast<uint32_t>(profile.stacks.size() - 1), frame, category});
  }
  const report::Folding folding(profile, rules);
  const uint32_t whole = stack.size() - 1;
  return std::string(profile.functions[profile.leaf(folding.of(whole)).function].name) +
         (folding.has_own_frame(whole) ? "" : "?");
}

TEST(OwnCode, FoldsEachLanguagesLibraries) {
  const Code libraries[] = {
      {"malloc", "", kLibc},
      {"deflate", "", "/usr/lib/x86_64-linux-gnu/libz.so.1"},
      {"std::vector<int>::push_back(int const&)", "/usr/include/c++/12/bits/stl_vector.h"},
      {"std::__1::__sort<int*>(int*, int*)"},
      {"void std::sort<int*>(int*, int*)"},
      {"_mm_add_ps(float __vector(4))", "/usr/lib/gcc/x86_64-linux-gnu/12/include/xmmintrin.h"},
      {"memcpy@plt"},
      {"alloc::vec::Vec<T>::push", "/rustc/4b91a6ea/library/alloc/src/vec/mod.rs"},
      {"<alloc::string::String as core::fmt::Write>::write_str"},
      {"serde_json::de::from_str", "/home/u/.cargo/registry/src/x/serde_json-1.0/src/de.rs"},
      {"runtime.mallocgc", "/opt/go/src/runtime/malloc.go"},
      {"net/http.(*conn).serve", "net/http/server.go"},
      {"github.com/a/b.Parse", "/home/u/go/pkg/mod/github.com/a/b@v1.2.0/parse.go"},
      {"loads", "/usr/lib/python3.11/json/__init__.py", ""},
      {"get", "/home/u/venv/lib/python3.11/site-packages/requests/api.py", ""},
      {"_find_and_load", "<frozen importlib._bootstrap>", ""},
      {"_PyEval_EvalFrameDefault", "", "/usr/bin/python3.11"},
  };
  for (const Code& library : libraries)
    EXPECT_EQ(charged({{"mine", "/home/u/a.c"}, library}), "mine") << library.name;
}

TEST(OwnCode, KeepsWhatOnlyLooksLikeALibrary) {
  const Code own[] = {
      {"core::Engine::run()"},
      {"parse(std::string const&)"},
      {"<app::Key as core::hash::Hash>::hash"},
      {"example.com/app/log.Write", "/home/u/app/log/log.go"},
      {"__init__", "/home/u/app/json/model.py", ""},
      {"read", "/home/u/src/io.c"},
      {"plugin_run", "", "/home/u/build/libplugin.so"},
      {"serve", "", "/usr/local/bin/server"},
  };
  for (const Code& code : own)
    EXPECT_EQ(charged({{"main"}, {"qsort", "", kLibc}, code, {"memcmp", "", kLibc}}), code.name);
}

TEST(OwnCode, FoldsTheCLibraryInsideAStaticProgram) {
  EXPECT_EQ(charged({{"main"}, {"printf"}, {"outstring_func"}}), "main");
  EXPECT_EQ(charged({{"main"}, {"qsort"}, {"msort_with_tmp"}, {"compare"}}), "compare");
}

TEST(OwnCode, ChargesAnInstalledProgramsInnermostNamedFunction) {
  const char* const lzma = "/usr/lib/x86_64-linux-gnu/liblzma.so.5";
  const std::vector<Code> stack = {{"xz+0x4a10", "", "/usr/bin/xz"},
                                   {"lzma_code", "", lzma},
                                   {"liblzma.so.5+0x1200", "", lzma},
                                   {"memcpy", "", kLibc}};
  EXPECT_EQ(charged(stack), "lzma_code?");
  EXPECT_EQ(charged(stack, {.keep = {"xz"}}), "xz+0x4a10");
  EXPECT_EQ(charged({stack[2], stack[3]}), "liblzma.so.5+0x1200?");
  EXPECT_EQ(charged({{"clone3", "", kLibc}, {"start_thread", "", kLibc}}), "start_thread?");
}

TEST(OwnCode, HidesByFunctionFileOrLibrary) {
  const std::vector<Code> stack = {{"main"},
                                   {"util::Map<int>::at(int) const", "/src/util/map.h", "/o/libutil2.so"}};
  for (const char* pattern : {"at", "Map::at", "util::*", "map.h", "util/*", "libutil2.so"})
    EXPECT_EQ(charged(stack, {.hide = {pattern}}), "main") << pattern;
  for (const char* pattern : {"t", "Map", "ap.h"})
    EXPECT_EQ(charged(stack, {.hide = {pattern}}), stack[1].name);
}

class OwnReport : public testing::Test {
 protected:
  void SetUp() override {
    const FrameSpec main("main (app:1)[0]", 2);
    const FrameSpec walk("walk (app:4)[0]", 6);
    const FrameSpec sort("std::sort<int*>(int*, int*) (in app)");
    profile_.thread()
        .samples({main, walk, walk, {"walk (app:4)[0]", 5}, sort}, 6)
        .samples({main, walk}, 3)
        .samples({main, sort, {"less (app:1)[1]", 1}}, 1)
        .samples({main, {"read (in libc.so.6)"}, {"sys_read (in kernel)", 0, kBlocked}}, 4, 10)
        .allocation({main, walk, "operator new(unsigned long) (in libstdc++.so.6)"}, 1, 100, 16);
    dir_.write("a.cpp",
               "\xef\xbb\xbfint main() {\r\n\twalk();\r\n}\r\nvoid walk() {\r\n  sort(\x1b);\r\n  "
               "walk();\r\n}\r\nint next;");
  }

  RunResult gyre(const std::string& command, Strings arguments) {
    arguments.insert(arguments.begin(), {gyre_path(), command, dir_.write("in.json", profile_.json())});
    return run(arguments);
  }
  Counts folded(Strings arguments) {
    arguments.insert(arguments.end(), {"-f", "folded"});
    return parse_folded(gyre("report", arguments).out);
  }

  TempDir dir_;
  ProfileBuilder profile_;
};

TEST_F(OwnReport, FoldsOnlyWhenAsked) {
  EXPECT_EQ(folded({})["main;read;sys_read"], 4);
  EXPECT_EQ(folded({"--own"}),
            (Counts{{"main;walk;walk;walk", 6}, {"main;walk", 3}, {"main;less", 1}, {"main", 4}}));
  EXPECT_EQ(folded({"--own", "--hide", "walk"}), (Counts{{"main", 13}, {"main;less", 1}}));
  EXPECT_EQ(folded({"--hide", "walk"})["main;std::sort<int*>(int*, int*)"], 6);
  EXPECT_EQ(folded({"--own", "--function", "sys_read"}), (Counts{{"main", 4}}));
  EXPECT_EQ(folded({"--own", "-m", "live"}), (Counts{{"main;walk", 100}}));
  EXPECT_EQ(text_of(parse_json(gyre("report", {"--json"}).out)["functions"][0]["name"]),
            "std::sort<int*>(int*, int*)");
  EXPECT_EQ(text_of(parse_json(gyre("report", {"--json", "--own"}).out)["functions"][0]["name"]), "walk");
}

TEST_F(OwnReport, TextLeadsWithCpuTimeAndThenWaits) {
  EXPECT_THAT(gyre("report", {}).out,
              ContainsRegex("\n\nCPU time in your code[^\n]*\n[^\n]*\n *9 ms +90.0% +9 ms +walk +a.cpp:5\n.*"
                            "\nWaits in your code[^\n]*\n[^\n]*\n40 ms +Lock +main +a.cpp:2\n.*"
                            "100 B +1 +walk\n +at a.cpp:6\n +main\n"));
}

TEST_F(OwnReport, AnnotateCountsARecursiveLineOnce) {
  EXPECT_THAT(gyre("annotate", {"walk", "--source-dir", dir_.path()}).out,
              testing::EndsWith("Self      %  Total      %  Line\n"
                                "                              4  void walk() {\n"
                                "6 ms  60.0%   6 ms  60.0%     5    sort(\\x1b);\n"
                                "3 ms  30.0%   9 ms  90.0%     6    walk();\n"
                                "                              7  }\n"));
  EXPECT_THAT(gyre("annotate", {"-m", "live", "--source-dir", dir_.path()}).out,
              ContainsRegex("100 B +100.0% +100 B +100.0% +6 +walk"));
}

TEST_F(OwnReport, AnnotateSaysWhatIsMissing) {
  EXPECT_THAT(gyre("annotate", {"--asm"}).out,
              AllOf(HasSubstr("No source: a.cpp is not on this machine"), HasSubstr("No instructions: "),
                    ContainsRegex("6 ms +60.0% +6 ms +60.0% +5\n")));
  EXPECT_THAT(gyre("annotate", {"wlak"}).err, HasSubstr("no function 'wlak'"));
  EXPECT_THAT(gyre("annotate", {"-o", dir_ / "a.svg"}).err, HasSubstr("a.svg' names another kind"));
}

TEST(Demo, EveryViewNamesTheSlowLine) {
  const TempDir dir;
  const std::string path = dir / "demo.json.gz";
  const RunResult recorded =
      run({gyre_path(), "record", "-o", path, "--", build_path("examples/slow_lock_server"), "150"});
  const std::string report = output_of({gyre_path(), "report", path, "--width", "80"});

  std::smatch in_summary, in_report;
  ASSERT_TRUE(std::regex_search(
      recorded.err, in_summary,
      std::regex(
          R"(calls:\n +([0-9.]+)%  shop::Catalog::rank_best_sellers\(\)  \(slow_lock_server.cpp:55\))")))
      << recorded;
  ASSERT_TRUE(std::regex_search(
      report, in_report,
      std::regex(R"(Mostly at\n[^\n]* ([0-9.]+)% [^\n]*rank_best_sellers\(\) +slow_lock_server.cpp:55\n)")))
      << report;
  EXPECT_EQ(in_summary.str(1), in_report.str(1));
  EXPECT_THAT(recorded.err, ContainsRegex("lock: [^\n]*Catalog.*held in shop::Catalog::rank_best_sellers"));

  EXPECT_THAT(output_of({gyre_path(), "annotate", path, "--top", "1"}),
              AllOf(ContainsRegex("% +55 +std::ranges::sort"), Not(HasSubstr("price_of"))));
  EXPECT_THAT(output_of({gyre_path(), "annotate", path, "record_sale", "--asm"}),
              ContainsRegex("48 +rank_best_sellers\\(\\);\n.*% +[0-9a-f]+:  call "
                            "[^\n]*<shop::Catalog::rank_best_sellers\\(\\)>"));
}

}  // namespace
}  // namespace gyre::test
