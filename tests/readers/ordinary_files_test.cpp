// Files and names as users bring them: from pipes, from other tools, and in any script.
#include <gmock/gmock.h>

#include "tests/readers/inputs.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class OrdinaryFiles : public testing::Test {
 protected:
  OrdinaryFiles() {
    dir_.write("profile", recursion_profile(3, 2));
    dir_.write("heap", one_object_snapshot());
  }

  std::string out(const std::string& command) {
    const RunResult result = shell(dir_, command);
    EXPECT_EQ(result.status, 0) << command << ": " << result;
    EXPECT_NE(result.out, "") << command;
    return result.out;
  }

  std::string error(const std::string& command) {
    const RunResult result = shell(dir_, command);
    EXPECT_EQ(result.status, 2) << command << ": " << result;
    return result.err;
  }

  // What `gyre view` serves for the file that it gets on its standard input.
  std::string served(const std::string& bytes) {
    const Process view(
        {"sh", "-c", R"(cat "$1" | "$0" view --no-open -)", gyre_path(), dir_.write("in", bytes)});
    const std::string text = view.await_out("ssh -L");
    EXPECT_THAT(text, HasSubstr("Serving the standard input"));
    const size_t start = text.find("from-url/") + 9;
    return output_of({"node", "-e",
                      "fetch(decodeURIComponent(process.argv[1])).then(r => r.text()).then(console.log)",
                      text.substr(start, text.find('?', start) - start)});
  }

  TempDir dir_;
};

TEST_F(OrdinaryFiles, ADashIsTheStandardInput) {
  const std::pair<std::string, std::string> cases[] = {
      {"profile", "report $F"},       {"profile", "report profile $F --json"},
      {"profile", "diff profile $F"}, {"heap", "heap summary $F"},
      {"heap", "heap diff $F heap"},  {"heap", "heap paths $F --class Thing"},
      {"heap", "heap convert $F -"}};
  for (const auto& [file, command] : cases) {
    const std::string expected = out(fmt::format("F={}; gyre {}", file, command));
    EXPECT_EQ(out(fmt::format("F=-; gyre {1} <{0}", file, command)), expected);
    EXPECT_EQ(out(fmt::format("F=-; cat {} | gyre {}", file, command)), expected);
    EXPECT_EQ(out(fmt::format("F=-; gzip -c {} | gyre {}", file, command)), expected);
  }
  EXPECT_EQ(served(gzipped(recursion_profile(3, 2))), recursion_profile(3, 2) + "\n");
}

TEST_F(OrdinaryFiles, GzipMayArriveAByteAtATime) {
  EXPECT_EQ(out("gzip -c profile >z; (head -c1 z; sleep 0.2; tail -c+2 z) | gyre report -"),
            out("gyre report profile"));
}

TEST_F(OrdinaryFiles, ADashIsTheStandardOutput) {
  for (const std::string command :
       {"report profile", "report profile -f svg", "diff profile profile", "heap convert heap"}) {
    EXPECT_EQ(out(fmt::format("gyre {} -o - | cat", command)),
              out(fmt::format("gyre {} -o f; cat f", command)));
  }
  EXPECT_EQ(out("gyre report profile -f pprof -o - | gzip -d"),
            out("gyre report profile -o p.pb.gz; zcat p.pb.gz"));
  EXPECT_EQ(out("echo kept >log; gyre report profile -f folded -o - >>log; cat log"),
            "kept\nrecurse;recurse 1\nrecurse;recurse;recurse 1\n");
  EXPECT_FALSE(exists(dir_ / "-"));
}

TEST_F(OrdinaryFiles, ASnapshotGoesDownAPipeAndItsMessageToTheStandardError) {
  Process target({"cat"}, {.input = "ready"});
  target.await_out("ready");
  const RunResult result =
      shell(dir_, fmt::format("gyre heap snapshot {} -o - | gyre heap summary - --json", target.pid()));
  EXPECT_GT(parse_json(result.out)["classes"].Size(), 0U) << result;
  EXPECT_THAT(result.err, HasSubstr("wrote the standard output"));
}

TEST_F(OrdinaryFiles, MistakesWithADashAreNamed) {
  for (const std::string command : {"report - -", "diff - -", "heap diff - -"})
    EXPECT_THAT(error("gyre " + command + " <profile"), HasSubstr("only one file can be -"));
  EXPECT_THAT(error("gyre report - </dev/null"), HasSubstr("the standard input is empty"));
  EXPECT_THAT(error("gyre report - -o profile <profile"), HasSubstr("would overwrite"));
  EXPECT_THAT(error("gyre heap convert heap - >/dev/full"),
              HasSubstr("cannot write the standard output: No space"));
}

TEST_F(OrdinaryFiles, OldV8UsesNodeTypesThatItDoesNotList) {
  dir_.write("old", one_object_snapshot("name", 12));
  EXPECT_THAT(out("gyre heap summary old"), HasSubstr("32 B  (symbol)"));
  EXPECT_EQ(out("gyre heap convert old - | gyre heap summary -"), out("gyre heap summary old"));
  dir_.write("bad", one_object_snapshot("name", 14));
  EXPECT_THAT(error("gyre heap summary bad"), HasSubstr("the type of node 1 is out of range"));
}

TEST_F(OrdinaryFiles, V8ProfilesAreNamedForWhatTheyAre) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"head":{"functionName":"r","hitCount":0,"children":[]},"samples":[1]})", "is a V8 CPU profile"},
      {"{\"startTime\": 1,\n \"nodes\": [\n {\"id\": 1}]}", "is a V8 CPU profile"},
      {R"({"head":{"callFrame":{},"selfSize":0,"children":[]}})", "is a V8 sampling heap profile"}};
  for (const auto& [bytes, kind] : cases) {
    dir_.write("in", bytes);
    for (const std::string command : {"report", "view --no-open", "heap summary"})
      EXPECT_THAT(error("gyre " + command + " in"), HasSubstr(kind)) << command;
  }
}

TEST_F(OrdinaryFiles, ADevToolsRecordingHoldsAGeckoProfile) {
  const std::string recording = R"({"markers":[],"frames":[],"profile":)" + recursion_profile(3, 2) +
                                R"(,"fileType":"Recorded Performance Data","version":2})";
  dir_.write("recording", recording);
  EXPECT_EQ(out("gyre report recording --json"), out("gyre report profile --json"));
  EXPECT_EQ(served(recording), recursion_profile(3, 2) + "\n");
}

TEST_F(OrdinaryFiles, BidirectionalControlsAreEscapedAndJsonKeepsTheName) {
  const std::string override = {'\xe2', '\x80', '\xae'};
  const std::string name = "evil" + override + "txt";
  dir_.write("profile", recursion_profile(1, 1, name));
  dir_.write("heap", one_object_snapshot(name));
  dir_.write("empty", one_object_snapshot());
  for (const std::string& text :
       {out("gyre report profile"), out("gyre report profile -f tree"), out("gyre report profile -f folded"),
        out("gyre report profile -f svg"), out("gyre diff profile profile -f svg"),
        out("gyre report profile --json"), error("gyre report profile --thread other"),
        out("gyre heap summary heap"), out("gyre heap summary heap --object 3"),
        out("gyre heap paths heap --object 3"), out("gyre heap diff empty heap"),
        out("gyre heap summary heap --json"), out("gyre heap paths heap --class evil 2>&1")}) {
    EXPECT_THAT(text, Not(HasSubstr(override)));
    EXPECT_THAT(text, testing::ContainsRegex(R"(evil\\u202[eE]txt)"));
  }
  EXPECT_EQ(text_of(parse_json(out("gyre report profile --json"))["functions"][0]["name"]), name);
  EXPECT_EQ(text_of(parse_json(out("gyre heap summary heap --json"))["classes"][0]["name"]), name);
}

}  // namespace
}  // namespace gyre::test
