// Input past a limit is refused by every command, under a memory cap, with an error that names the limit.
#include <gmock/gmock.h>

#include "tests/readers/inputs.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;
using namespace std::string_literals;

const Strings kProfileCommands = {"report in", "diff in in", "view --no-open in"};
const Strings kHeapCommands = {"heap summary in", "heap diff in in", "heap paths in --class Thing",
                               "heap convert in out"};

std::string repeated(const std::string& piece, size_t times) {
  std::string text;
  for (size_t i = 0; i < times; ++i) text += piece;
  return text;
}

// A gzip file of `start` and then about `mebibytes` of `filler`, as one member for each MiB.
std::string endless(const std::string& start, const std::string& filler, size_t mebibytes = 900) {
  return gzipped(start) + repeated(gzipped(repeated(filler, (1 << 20) / filler.size())), mebibytes);
}

class Limits : public testing::Test {
 protected:
  RunResult capped(const std::string& command, int kibibytes = 409'600) {
    return shell(dir_, fmt::format("ulimit -v {}; {}", kibibytes, command));
  }

  void expect_refusal(const Strings& commands, const std::string& bytes, const std::string& cause) {
    dir_.write("in", bytes);
    for (const std::string& command : commands) {
      const RunResult result = capped("gyre " + command);
      EXPECT_EQ(result.status, 2) << command << ": " << result;
      EXPECT_THAT(result.err, HasSubstr(cause)) << command;
    }
  }

  TempDir dir_;
};

TEST_F(Limits, RefuseALongStringInEveryCommand) {
  const std::string bytes = endless(R"({"a":")", "x");
  expect_refusal(kProfileCommands, bytes, "longer than the limit of 64 MiB");
  expect_refusal(kHeapCommands, bytes, "longer than the limit of 64 MiB");
}

TEST_F(Limits, RefuseALongKeyNumberOrRunOfWhitespace) {
  const std::pair<std::string, std::string> cases[] = {
      {"{\"", "x"}, {R"({"a":0.)", "0"}, {"", " "}, {recursion_profile(1, 1), "\n"}};
  for (const auto& [start, filler] : cases)
    expect_refusal({"report in"}, endless(start, filler), "longer than the limit of 64 MiB");
}

TEST_F(Limits, AdmitAStringAtTheLimit) {
  dir_.write("in", endless(R"({"a":")", "x", 64) + gzipped("\"," + recursion_profile(1, 1).substr(1)));
  EXPECT_EQ(capped("gyre report in -f folded").out, "recurse 1\n");
}

TEST_F(Limits, RefuseALongStringInABinarySnapshotBeforeReadingIt) {
  expect_refusal({"heap summary in"}, "\0\0\0\0\1\1\0\0\0\2\2\x7f\0\0\0"s, "longer than the limit of 64 MiB");
  expect_refusal({"heap summary in"}, "STBL\xff\xff\xff\xff\1\xff\xff\xff\x7f",
                 "longer than the limit of 64 MiB");
}

TEST_F(Limits, RefuseEndlessZeros) {
  expect_refusal(kProfileCommands, endless("", "\0"s), "is binary data");
  expect_refusal(kHeapCommands, endless("", "\0"s), "the limit of 1000000 null roots");
  expect_refusal({"heap summary - </dev/zero"}, "", "the limit of 1000000 null roots");
  expect_refusal({"heap summary in"}, endless("CNTR", "\0"s), "is not text");
}

TEST_F(Limits, RefuseGzipThatExpandsTooFarEvenFromAPipe) {
  const std::string cause = "the limit on gzip's expansion, 200 times beyond 256 MiB";
  expect_refusal({"report in"}, endless(R"({"a":[)", "0," + std::string(1022, ' ')), cause);
  EXPECT_THAT(capped("cat in | gyre heap summary -").err, HasSubstr(cause));
}

TEST_F(Limits, AdmitALargeFileThatExpandsLessFar) {
  std::string varied;
  for (int i = 0; i < 1024; ++i) varied += fmt::format("{:<1023},", i * 7919);
  dir_.write("in", endless(R"({"a":[)", varied, 300) + gzipped("0]," + recursion_profile(1, 1).substr(1)));
  EXPECT_EQ(capped("cat in | gyre report - -f folded").out, "recurse 1\n");
}

TEST_F(Limits, RefuseDeepNesting) {
  const std::string bytes = endless(R"({"a":)", "[", 1);
  expect_refusal(kProfileCommands, bytes, "the limit is 200 levels");
  expect_refusal(kHeapCommands, bytes, "the limit is 200 levels");
}

TEST_F(Limits, RefuseAStackPastTheLimitAndAdmitOneAtIt) {
  expect_refusal(kProfileCommands, recursion_profile(1'000'001, 1),
                 "deeper than the limit of 1000000 frames");
  dir_.write("in", recursion_profile(1'000'000, 1));
  EXPECT_THAT(capped("gyre report in -f tree").out, HasSubstr("recurse ×1000000"));
  EXPECT_EQ(capped("gyre report in -f folded").out.size(), 8'000'002U);
  EXPECT_EQ(capped("gyre report in -o out.pb.gz").status, 0);
}

TEST_F(Limits, RefuseToListStacksWhoseFramesAreTheSquareOfTheFile) {
  expect_refusal({"report in -f pprof", "report in -f folded", "report in -f tree --inverted"},
                 recursion_profile(200'000, 200'000),
                 "20000100000 frames in all, and the limit is 1000000000");
  for (const char* command : {"report in", "report in -f tree", "report in -f svg", "diff in in"})
    EXPECT_EQ(capped("gyre "s + command).status, 0) << command;
}

TEST_F(Limits, ALackOfMemoryIsAnError) {
  const std::pair<std::string, const char*> cases[] = {{R"({"meta":{"a":[)", "report in"},
                                                       {R"({"meta":{"a":[)", "view --no-open in"},
                                                       {R"({"nodes":[)", "heap summary in"}};
  for (const auto& [start, command] : cases) {
    dir_.write("in", endless(start, "0,", 100));
    const RunResult result = capped("gyre "s + command, 120'000);
    EXPECT_EQ(result.status, 2) << command << ": " << result;
    EXPECT_EQ(result.err, "gyre: out of memory\n") << command;
  }
}

TEST_F(Limits, AnExponentThatOverflowsIsZero) {
  dir_.write("in", R"({"a":0.00000000001e-2147483639,)" + recursion_profile(1, 1).substr(1));
  EXPECT_EQ(capped("gyre report in -f folded").out, "recurse 1\n");
  expect_refusal(kProfileCommands, R"({"a":9e308})", "a number is too large");
}

}  // namespace
}  // namespace gyre::test
