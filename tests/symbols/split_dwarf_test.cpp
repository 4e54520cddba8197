#include <gmock/gmock.h>

#include <random>

#include "tests/symbols/subject.h"

namespace gyre::test {
namespace {

using testing::ElementsAre;

// A unit that comes before the subject's, so that none of the subject's tables begins at 0.
const std::string kFirstUnit =
    "echo 'inline int twice(volatile int* p) { return *p ? *p : -*p; } int first(volatile int* p) "
    "{ int sum = 0; while (*p) sum += twice(p); return sum; }' > first.cpp && ";

struct SplitBuild {
  const char* compiler;
  const char* packer;
};
void PrintTo(const SplitBuild& build, std::ostream* out) { *out << build.compiler; }

void expect_no_inlined_calls(const Subject& subject) {
  EXPECT_THAT(names_at(*open_object(subject.path), subject["inlined"]), ElementsAre(kTotal));
}

class SplitDwarf : public testing::TestWithParam<SplitBuild> {};

TEST_P(SplitDwarf, IsFoundInPlaceBesideTheBinaryAndInAPackage) {
  const std::string compiler = GetParam().compiler;
  Subject subject(kFirstUnit + "mkdir parts && for unit in first sites; do " + compiler +
                  " -c $unit.cpp -o parts/$unit.o; done && c++ parts/first.o parts/sites.o -o app && :");
  expect_all_frames(subject);

  subject.shell("mkdir moved && mv app parts/* moved");
  subject.path = subject.directory / "moved/app";
  expect_all_frames(subject);

  if (GetParam().packer == nullptr) return;
  subject.shell(std::string("mv moved/*o parts && ") + GetParam().packer +
                " -e moved/app -o moved/app.dwp && rm -r parts");
  expect_all_frames(subject);
}

// The `dwp` of binutils knows only DWARF 4.
INSTANTIATE_TEST_SUITE_P(
    , SplitDwarf,
    testing::Values(SplitBuild{"g++ -O2 -gdwarf-4 -gsplit-dwarf", "dwp"},
                    SplitBuild{"g++ -O2 -gdwarf-5 -gsplit-dwarf", "llvm-dwp"},
                    SplitBuild{"g++ -O2 -gdwarf-5 -gsplit-dwarf -fdebug-types-section -gz", nullptr},
                    SplitBuild{"g++ -O2 -gdwarf-5 -gdwarf64 -gsplit-dwarf", nullptr},
                    SplitBuild{"clang++ -O2 -gdwarf-4 -gsplit-dwarf -fsplit-dwarf-inlining", "llvm-dwp"},
                    SplitBuild{"clang++ -O2 -gdwarf-5 -gsplit-dwarf -ffunction-sections", "llvm-dwp"},
                    SplitBuild{"clang++ -O2 -gdwarf-5 -gsplit-dwarf=single", "llvm-dwp"}));

const std::string kSplitCompiler = "g++ -O2 -gdwarf-4 -gsplit-dwarf";

TEST(SplitDwarfFiles, AreFoundUnderTheProcessRootAndBesideADebugFile) {
  const Subject subject(kSplitCompiler);
  subject.shell("dwp -e app && mkdir -p root$PWD && mv app.dwp root && mv *.dwo root$PWD");
  expect_no_inlined_calls(subject);
  expect_all_frames(subject, subject.directory / "root");
  subject.split_off_debug_file();
  subject.shell("mkdir .debug && mv app.debug root/app.dwp .debug");
  expect_all_frames(subject);
}

TEST(SplitDwarfFiles, OfAnotherBuildAreNotUsed) {
  const Subject subject(kSplitCompiler);
  subject.shell("mv app kept && " + kSplitCompiler +
                " -Dshop=mall sites.cpp -o app && dwp -e app && mv kept app");
  expect_no_inlined_calls(subject);
  subject.shell("for file in *.dwo app.dwp; do rm $file && mkfifo $file; done");
  expect_no_inlined_calls(subject);
}

TEST(SplitDwarfFiles, MayBeDamaged) {
  const Subject subject("clang++ -O2 -gdwarf-5 -gsplit-dwarf");
  subject.shell("llvm-dwp -e app -o app.dwp && rm *.dwo");
  const std::string whole = read_file(subject.path + ".dwp");
  std::mt19937 random(1);
  int whole_stacks = 0;
  for (int round = 0; round < 600; ++round) {
    std::string bytes = whole;
    for (int i = 1 << (round % 8); i > 0; --i)
      bytes[random() % bytes.size()] = static_cast<char>(random() >> (i % 2 * 29));
    subject.directory.write("app.dwp", bytes);
    const auto object = open_object(subject.path);
    for (const auto& [tag, site] : subject.sites) ASSERT_NE(names_at(*object, site.address).front(), "");
    whole_stacks += names_at(*object, subject["inlined"]).size() == 3 ? 1 : 0;
  }
  EXPECT_THAT(whole_stacks, testing::AllOf(testing::Gt(60), testing::Lt(540)));
}

}  // namespace
}  // namespace gyre::test
