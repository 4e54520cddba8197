// Reading pprof files, folded stacks and Firefox Profiler's processed format.
#include <gmock/gmock.h>

#include "platform/io/sink.h"
#include "tests/report/profile_builder.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// As samply writes it, with each thread's own tables.
constexpr const char* kProcessed = R"({"meta":{"preprocessedProfileVersion":49,"version":24,"interval":2,
  "startTime":1.7e12,"product":"app","categories":[{"name":"Other","color":"grey","subcategories":["Other"]}]},
  "libs":[],"threads":[{"name":"app","pid":"7","tid":"7","processName":"app","isMainThread":true,
  "stringArray":["main","work"],"resourceTable":{"length":0,"lib":[],"name":[]},
  "funcTable":{"length":2,"name":[0,1],"resource":[-1,-1],"fileName":[null,null],"lineNumber":[null,null]},
  "frameTable":{"length":2,"func":[0,1],"address":[-1,-1],"line":[null,null],"category":[0,0]},
  "stackTable":{"length":2,"prefix":[null,0],"frame":[0,1]},
  "samples":{"length":3,"stack":[0,1,1],"timeDeltas":[1,2,2],"weight":[1,1,5],"weightType":"samples"}}]})";

class OtherFormats : public testing::Test {
 protected:
  OtherFormats() {
    profile_.thread()
        .samples({"main (app:1)[0]", "parse (app:5)[1]"}, 7)
        .samples({"main (app:1)[0]", {"wait (in libc)", 0, kBlocked}}, 2, 5)
        .allocation({"main (app:1)[0]"}, 1, 64, 16)
        .allocation({"main (app:1)[0]", "parse (app:5)[1]"}, 2, 4096, 32)
        .allocation({}, 3, -64, 16);
    profile_.thread("worker", 101).samples({"serve (app:9)[2]", "parse (app:5)[1]"}, 4);
    recording_ = dir_.write("in.json", profile_.json());
  }

  static std::string report(Strings arguments) {
    arguments.insert(arguments.begin(), {gyre_path(), "report"});
    return output_of(arguments);
  }
  static Counts folded(const std::string& path, const std::string& metric = "samples") {
    return parse_folded(report({path, "-m", metric, "-f", "folded"}));
  }
  static double number_of(const char* field, Strings paths) {
    paths.emplace_back("--json");
    return parse_json(report(paths))[field].GetDouble();
  }

  TempDir dir_;
  ProfileBuilder profile_;
  std::string recording_;
};

TEST_F(OtherFormats, EachStacksTotalSurvivesARoundTrip) {
  for (const char* metric : {"samples", "cpu", "wall", "alloc", "live", "live-count"}) {
    SCOPED_TRACE(metric);
    const Counts expected = folded(recording_, metric);
    ASSERT_FALSE(expected.empty());
    for (const char* name : {"a.pb.gz", "a.folded"}) report({recording_, "-m", metric, "-o", dir_ / name});
    EXPECT_EQ(folded(dir_ / "a.pb.gz", metric), expected);
    EXPECT_EQ(folded(dir_ / "a.folded"), expected);
    report({dir_ / "a.pb.gz", "-m", metric, "-o", dir_ / "b.pb.gz"});
    EXPECT_EQ(folded(dir_ / "b.pb.gz", metric), expected);
  }
}

TEST_F(OtherFormats, PprofKeepsItsThreadsAndNamesWhatItLacks) {
  report({recording_, "-m", "cpu", "-o", dir_ / "a.pb.gz"});
  EXPECT_EQ(parse_folded(report({dir_ / "a.pb.gz", "-m", "samples", "--thread", "worker", "-f", "folded"})),
            (Counts{{"serve;parse", 4}}));
  EXPECT_THAT(run({gyre_path(), "report", dir_ / "a.pb.gz", "-m", "live"}).err,
              AllOf(HasSubstr("a.pb.gz has no "), HasSubstr("it has --metric samples or cpu")));
  EXPECT_THAT(run({gyre_path(), "report", dir_ / "a.pb.gz", "--from", "1ms"}).err,
              HasSubstr("has no timeline"));
}

TEST_F(OtherFormats, FoldedStacksReadTheSameHoweverTheyAreSaved) {
  const std::string plain = "main;f(int, char) 3\nmain 2\nmain;f(int, char) 1\n";
  std::string utf16 = "\xff\xfe";
  for (const char byte : plain) utf16 += {byte, '\0'};
  for (const std::string& bytes :
       {plain, "\xef\xbb\xbf" + plain, utf16, gzip_of([&](const Sink& sink) { sink(plain); }),
        std::string("# a comment\r\nmain;f(int, char) 4\r\n\r\nmain 2")}) {
    EXPECT_EQ(folded(dir_.write("stacks.txt", bytes)), (Counts{{"main;f(int, char)", 4}, {"main", 2}}))
        << bytes;
  }
  EXPECT_THAT(run({gyre_path(), "report", dir_.write("bad.txt", "a;b 1\na;c 1,200\n")}).err,
              HasSubstr("bad.txt, line 2: its count '1,200'"));
}

TEST_F(OtherFormats, AProcessedProfileCountsItsWeights) {
  const std::string path = dir_.write("samply.json", kProcessed);
  EXPECT_EQ(folded(path), (Counts{{"main", 1}, {"main;work", 6}}));
  EXPECT_EQ(folded(path, "cpu"), (Counts{{"main", 2e6}, {"main;work", 12e6}}));
}

TEST_F(OtherFormats, DiffComparesTwoFormats) {
  report({recording_, "-m", "cpu", "-o", dir_ / "a.pb.gz"});
  const auto diff = parse_json(output_of({gyre_path(), "diff", recording_, dir_ / "a.pb.gz", "--json"}));
  EXPECT_EQ(diff["before"].GetDouble(), 11e6);
  EXPECT_EQ(diff["after"].GetDouble(), 11e6);
  const std::string changes = output_of({gyre_path(), "diff", dir_.write("a.txt", "m;f 5000\nm;g 5000\n"),
                                         dir_.write("b.txt", "m;f 8000\nm;g 2000\n")});
  EXPECT_THAT(changes, testing::ContainsRegex("\\+30.0 [^\n]* f\n"));
}

TEST_F(OtherFormats, FilesOfTheSameTimeDoNotAddTheirDurations) {
  const double one = number_of("duration_ms", {recording_});
  profile_.start_time += 2;
  EXPECT_NEAR(number_of("duration_ms", {recording_, dir_.write("beside.json", profile_.json())}), one + 2,
              0.01);
  profile_.start_time += 1000;
  EXPECT_NEAR(number_of("duration_ms", {recording_, dir_.write("later.json", profile_.json())}), 2 * one,
              0.01);
}

}  // namespace
}  // namespace gyre::test
