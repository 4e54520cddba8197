#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "tests/report/profile_builder.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kMain = "main (app:1)[0]";

class Report : public testing::Test {
 protected:
  RunResult attempt(Strings arguments, const RunOptions& options = {}) {
    arguments.insert(arguments.begin(), {gyre_path(), "report", dir_.write("in.json", profile_.json())});
    return run(arguments, options);
  }

  std::string report(const Strings& arguments, const RunOptions& options = {}) {
    const RunResult result = attempt(arguments, options);
    EXPECT_EQ(result.status, 0) << result;
    return result.out;
  }

  Counts folded(Strings arguments) {
    arguments.insert(arguments.end(), {"--format", "folded"});
    return parse_folded(report(arguments));
  }

  // 10 ms of parse, 4 of hash and 50 of waiting, with a worker and another process.
  void add_threads() {
    profile_.thread()
        .samples({kMain, {"parse (app:5)[0]", 7, kApplication, 0x1010}}, 10)
        .samples({kMain,
                  {"parse (app:5)[0]", 8, kApplication, 0x1020},
                  {"hash (app:2)[1]", 3, kApplication, 0x1020, 1}},
                 4)
        .samples({kMain, {"futex (in libc)", 0, kBlocked}}, 5, 10)
        .marker("request", 1, 2, 5)
        .marker("request", 2, 12, 0)
        .marker("request", 3, 0, 13);
    profile_.thread("worker-1", 101).samples({"work"}, 6).samples({}, 1);
    profile_.thread("other", 200, 200).samples({"idle"}, 2);
  }

  // The peak is at 3 ms. The worker's block stands for four.
  void add_allocations() {
    profile_.thread()
        .samples({kMain}, 10)
        .allocation({kMain, "keep"}, 1, 100, 16)
        .allocation({kMain, "scratch"}, 2, 5000, 32)
        .allocation({"work"}, 3, 400, 48, 4, 101)
        .allocation({}, 4, -5000, 32)
        .allocation({}, 4, -999, 64)
        .allocation({kMain, "keep"}, 5, 200, 32);
    profile_.thread("worker", 101);
  }

  TempDir dir_;
  ProfileBuilder profile_;
};

TEST_F(Report, ExplainsTheSlowestSpans) {
  profile_.thread()
      .samples({kMain, "quick"}, 4)
      .samples({kMain, {"futex (in libc)", 0, kBlocked}}, 6)
      .samples({kMain, {"sys_read (in kernel)", 0, kKernel}}, 2)
      .marker("request", 1, 0, 3)
      .marker("request", 1, 3, 12);
  profile_.thread("worker", 101).samples({"work"}, 8).marker("request", 1, 1, 6).marker("other", 1, 6, 8);
  EXPECT_THAT(
      report({"--json"}),
      HasSubstr(
          R"("parts":{"running":9,"lock":6,"kernel":2},"slowest":[)"
          R"({"thread":"app","tid":"100","start_ms":3,"ms":9,"parts":{"lock":6,"kernel":2,"running":1}},)"
          R"({"thread":"worker","tid":"101","start_ms":1,"ms":5,)"));
  EXPECT_THAT(report({}),
              testing::ContainsRegex("9 ms +3.0 ms +request +app +lock 67%, kernel 22%, running 11%"));
  EXPECT_EQ(folded({"--span", "request", "--slowest", "1"}),
            (Counts{{"main;quick", 1}, {"main;futex", 6}, {"main;sys_read", 2}}));
  EXPECT_EQ(folded({"--slowest", "1", "--thread", "worker"}), (Counts{{"work", 5}}));
  EXPECT_EQ(folded({"--slowest", "1", "--to", "1ms"}), (Counts{{"main;quick", 1}}));
  EXPECT_THAT(attempt({"--slowest", "0"}).err, HasSubstr("--slowest"));
}

TEST_F(Report, CountsOneInTheSingular) {
  profile_.thread().samples({kMain}, 1).allocation({kMain}, 1, 100, 16);
  EXPECT_THAT(report({}), HasSubstr("in 1 sample at"));
  EXPECT_THAT(report({"--metric", "live"}), HasSubstr("in 1 block "));
}

TEST_F(Report, AddsUpEachMetric) {
  add_threads();
  EXPECT_EQ(folded({}), (Counts{{"main;parse", 10},
                                {"main;parse;hash", 4},
                                {"main;futex", 5},
                                {"work", 6},
                                {"[no stack]", 1},
                                {"idle", 2}}));
  EXPECT_EQ(folded({"-m", "cpu", "-t", "app"}), (Counts{{"main;parse", 10e6}, {"main;parse;hash", 4e6}}));
  EXPECT_EQ(folded({"-m", "wall"})["main;futex"], 50e6);
  EXPECT_EQ(folded({"--inverted", "--by-thread"})["hash;parse;main;app"], 4);
  EXPECT_EQ(folded({dir_ / "in.json"})["main;parse"], 20);
}

TEST_F(Report, Filters) {
  add_threads();
  EXPECT_EQ(folded({"--thread", "work*"}), (Counts{{"work", 6}, {"[no stack]", 1}}));
  EXPECT_EQ(folded({"--thread", "200"}), (Counts{{"idle", 2}}));
  EXPECT_EQ(folded({"--process", "other"}), (Counts{{"idle", 2}}));
  EXPECT_EQ(folded({"--from", "8ms", "--to", "0.011s"}), (Counts{{"main;parse", 2}, {"main;parse;hash", 1}}));
  EXPECT_EQ(folded({"--function", "ars"}), (Counts{{"main;parse", 10}, {"main;parse;hash", 4}}));
  EXPECT_EQ(folded({"--span", "request"}), (Counts{{"main;parse", 3}, {"main;parse;hash", 1}}));
}

TEST_F(Report, RefusesWhatCannotBeMeant) {
  add_threads();
  const std::pair<Strings, const char*> cases[] = {
      {{"--hide", "zzz"}, "--hide 'zzz' matches no function"},
      {{"--from", "3ms", "--to", "2ms"}, "--from 3ms must be before --to 2ms"},
      {{"-o", dir_ / "a.png"}, "a.png'"},
      {{"-o", dir_ / "a.json.gz"}, "a.json.gz' is the name of a profile"},
      {{"-f", "folded", "-o", dir_ / "a.svg"}, "--format folded does not go with"},
      {{"--thread", "wroker"}, "'wroker' matches none of the threads: 'app', 'other', 'worker-1'"},
      {{"--span", "reply"}, "none of the spans: 'request'"},
      {{"--function", "zzz"}, "no function's name"},
      {{"--from", "5"}, "a time such as"},
      {{"--from", "5s"}, "after the end"},
      {{"--metric", "live"}, "has no allocations"},
      {{"--format", "folded", "--json"}, "--json goes with"},
      {{"-o", dir_ / "in.json"}, "would overwrite"},
  };
  for (const auto& [arguments, message] : cases) {
    const RunResult result = attempt(arguments);
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST_F(Report, AnOutputNamedAsJsonIsJson) {
  add_threads();
  report({"-o", dir_ / "out.json"});
  EXPECT_EQ(read_file(dir_ / "out.json"), report({"--json"}));
}

TEST_F(Report, TextHasEverySection) {
  add_threads();
  ThreadBuilder& server = profile_.thread("server", 102);
  for (int i = 1; i <= 200; ++i) server.marker("query", 1, 0, i);
  const std::string text = report({"-m", "samples"});
  EXPECT_THAT(text, ContainsRegex("10 ms +35.7% +14 ms +50.0% +parse +app\n"));
  EXPECT_THAT(text, ContainsRegex("4 ms +14.3% +b.h:3 +hash\n"));
  EXPECT_THAT(text, ContainsRegex("50 ms +Lock +app +main +futex\n"));
  EXPECT_THAT(text, ContainsRegex("2 +4 ms +2 ms +3 ms +3 ms +request\n"));
  EXPECT_THAT(text, HasSubstr("7 samples overwritten"));
  EXPECT_THAT(text, HasSubstr("A note."));
  EXPECT_THAT(
      report({"--json"}),
      HasSubstr(
          R"("count":200,"unfinished":0,"total_ms":20100,"median_ms":100.5,"p99_ms":198,"max_ms":200)"));
}

TEST_F(Report, TreesFoldRecursionAndInvert) {
  profile_.thread().samples({"a", "b", "b", "b", "c"}, 3).samples({"a", "c"}, 1);
  EXPECT_THAT(
      report({"-f", "tree"}),
      ContainsRegex(
          "4 ms +100.0% +-  a\n 3 ms +75.0% +-   b ×3\n 3 ms +75.0% +3 ms    c\n 1 ms +25.0% +1 ms   c\n$"));
  EXPECT_THAT(
      report({"-f", "tree", "--inverted"}),
      ContainsRegex(
          "4 ms +100.0% +4 ms  c\n 3 ms +75.0% +-   b ×3\n 3 ms +75.0% +-    a\n 1 ms +25.0% +-   a\n$"));
  EXPECT_EQ(parse_json(report({"-f", "tree", "--json"}))["nodes"].Size(), 6U);
}

// The locations are those on which the rules for telling functions apart turn.
TEST_F(Report, SelfAndTotalEqualFirefoxProfilers) {
  const char* const locations[] = {"f (in a)",
                                   "f (in b)",
                                   "f (in a) + 12",
                                   "f (in a) (x.c:3)",
                                   "non-virtual thunk to f (in a)",
                                   "g",
                                   "g (in a)",
                                   "h (app:1)[0]",
                                   "h (app:1)[1]",
                                   "h (app:2)[0]",
                                   "h (lib:1)[0]",
                                   "h (app:1:5)[0]",
                                   "h (app:1)[9]",
                                   "h (app:1)",
                                   "h (x -> app:1)",
                                   "op(int (*)(int)) (in a)",
                                   "k (in a) (in b)",
                                   "k (in (a))",
                                   "m (a (b):7)",
                                   "http://x.test/a.js:10:2",
                                   "time 12:30",
                                   ":5",
                                   "n (:4)",
                                   "0x1010",
                                   "0x9000",
                                   "two\nlines (in a)",
                                   " (app:3)[0]"};
  std::mt19937 random(1);
  ThreadBuilder& thread = profile_.thread();
  for (int i = 0; i < 300; ++i) {
    StackSpec stack;
    for (int depth = 1 + random() % 6; depth > 0; --depth)
      stack.emplace_back(locations[random() % std::size(locations)], random() % 3);
    thread.samples(stack, 1 + random() % 4);
  }
  using Functions = std::multiset<std::tuple<std::string, int, int>>;
  const auto functions_in = [](const std::string& text, const char* self, const char* total) {
    Functions functions;
    const auto json = parse_json(text);
    for (const Json& entry : json["functions"].GetArray())
      functions.emplace(text_of(entry["name"]), entry[self].GetInt(), entry[total].GetInt());
    return functions;
  };
  const Functions ours = functions_in(report({"--json"}), "self", "total");
  const FirefoxProfiler firefox(dir_ / "in.json");
  EXPECT_EQ(ours,
            functions_in(firefox.query({"thread", "functions", "--json", "--include-idle", "--limit", "0"}),
                         "selfSamples", "totalSamples"));
  EXPECT_GT(ours.size(), 15U);
}

TEST_F(Report, FollowsBlocksToThePeakAndTheEnd) {
  add_allocations();
  EXPECT_EQ(folded({"-m", "alloc"}), (Counts{{"main;keep", 300}, {"main;scratch", 5000}, {"work", 400}}));
  EXPECT_EQ(folded({"-m", "alloc-count"}), (Counts{{"main;keep", 2}, {"main;scratch", 1}, {"work", 4}}));
  EXPECT_EQ(folded({"-m", "live"}), (Counts{{"main;keep", 300}, {"work", 400}}));
  EXPECT_EQ(folded({"-m", "peak"}), (Counts{{"main;keep", 100}, {"main;scratch", 5000}, {"work", 400}}));
  EXPECT_EQ(folded({"-m", "live", "--thread", "worker"}), (Counts{{"work", 400}}));
  EXPECT_EQ(folded({"-m", "live", "--from", "2ms", "--to", "3ms"}), (Counts{{"main;scratch", 5000}}));
  EXPECT_EQ(folded({"-m", "live", dir_ / "in.json"}), folded({"-m", "live"}))
      << "two dumps of a process hold the same blocks";
  EXPECT_THAT(report({}), ContainsRegex("300 B +2 +300 B +2 +100 B +1 +keep\n +main\n"));
  EXPECT_THAT(
      report({"--json"}),
      HasSubstr(
          R"("memory":{"alloc":{"bytes":5700,"blocks":7},"live":{"bytes":700,"blocks":6},"peak":{"bytes":5500,"blocks":6})"));
}

TEST_F(Report, GoReadsTheCpuProfile) {
  add_threads();
  const std::string path = dir_ / "cpu.pb.gz";
  report({"-o", path});
  EXPECT_EQ(go_pprof_top({path}, dir_),
            (Counts{{"parse", 10}, {"hash", 4}, {"futex", 5}, {"work", 6}, {"[no stack]", 1}, {"idle", 2}}));
  report({"-m", "cpu", "-f", "pprof", "-o", dir_ / "cpu"});
  EXPECT_EQ(go_pprof_top({"-unit=ms", "-tagfocus=thread=app", dir_ / "cpu"}, dir_),
            (Counts{{"parse", 10}, {"hash", 4}}));
  const std::string raw =
      output_of({"go", "tool", "pprof", "-raw", dir_ / "cpu"}, {.env = {"HOME=" + dir_.path()}});
  EXPECT_THAT(raw, HasSubstr("samples/count cpu/nanoseconds"));
  EXPECT_THAT(raw, ContainsRegex("0x[0-9a-f]*020 M=1 hash b.h:3[^\n]*\n +parse a.cpp:8"));
  EXPECT_THAT(raw, HasSubstr("/srv/app c0ffee"));
}

TEST_F(Report, GoReadsTheHeapProfile) {
  add_allocations();
  const std::string path = dir_ / "heap.pb.gz";
  report({"-m", "live", "-o", path});
  EXPECT_EQ(go_pprof_top({"-unit=B", path}, dir_), (Counts{{"keep", 300}, {"work", 400}}));
  EXPECT_EQ(go_pprof_top({"-inuse_objects", path}, dir_), (Counts{{"keep", 2}, {"work", 4}}));
  EXPECT_EQ(go_pprof_top({"-alloc_space", "-unit=B", path}, dir_),
            (Counts{{"keep", 300}, {"scratch", 5000}, {"work", 400}}));
  EXPECT_EQ(go_pprof_top({"-alloc_objects", path}, dir_), (Counts{{"keep", 2}, {"scratch", 1}, {"work", 4}}));
}

TEST_F(Report, NamesStayText) {
  const std::string name = "a;b\x1b[2J\n\xc2\x9b\xff";
  profile_.thread(name)
      .samples({name, {name, 0, kBlocked}}, 2)
      .marker(name, 1, 0, 1)
      .allocation({name}, 1, 8, 8);
  EXPECT_EQ(report({"-f", "folded"}), "a:b\\x1b[2J\\x0a\\x9b\ufffd;a:b\\x1b[2J\\x0a\\x9b\ufffd 2\n");
  for (const Strings& arguments : {Strings{}, {"-f", "tree", "--by-thread"}, {"--json"}, {"-f", "svg"}}) {
    EXPECT_EQ(report(arguments).find_first_of("\x1b\x9b\xff"), std::string::npos);
  }
  EXPECT_EQ(text_of(parse_json(report({"--json"}))["functions"][0]["name"]), "a;b\x1b[2J\n\xc2\x9b\ufffd");
}

TEST_F(Report, FitsTheTerminalAndHonoursNoColor) {
  const std::string name =
      "std::vector<std::map<int, std::string>, std::allocator<int>>::at(unsigned long, char const*)";
  profile_.thread().samples({name + " (in libsomething-with-a-long-name.so.1)"}, 2);
  const std::string command =
      "stty cols 70; " + gyre_path() + " report " + dir_.write("in.json", profile_.json());
  const auto on_terminal = [&](const std::string& no_color) {
    return output_of({"script", "-qec", command, "/dev/null"},
                     {.env = {"TERM=xterm", "COLUMNS=", "SHELL=/bin/sh", "NO_COLOR=" + no_color}});
  };
  EXPECT_THAT(on_terminal(""), HasSubstr("\x1b[1m"));
  const std::string plain = on_terminal("1");
  EXPECT_THAT(plain, Not(HasSubstr("\x1b")));
  EXPECT_THAT(plain, HasSubstr("std::vector<…>::at(…)"));
  std::istringstream lines(plain);
  for (std::string line; std::getline(lines, line, '\r'); lines.ignore()) {
    EXPECT_LE(std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; }), 70) << line;
  }
  EXPECT_THAT(report({}), HasSubstr(name)) << "nothing is cut in a pipe";
}

}  // namespace
}  // namespace gyre::test
