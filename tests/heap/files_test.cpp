#include <gmock/gmock.h>
#include <sys/resource.h>

#include <random>

#include "platform/error.h"
#include "profiler/heap/dominators.h"
#include "profiler/heap/formats/heap_file.h"
#include "profiler/heap/views/chain_view.h"
#include "profiler/heap/views/views.h"
#include "tests/heap/heap_command.h"

namespace gyre::test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::Not;

std::string sample(const std::string& name) { return source_path("tests/heap/samples/" + name); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

class HeapSample : public testing::TestWithParam<std::string> {
 protected:
  static void expect_figures(const std::string& file) {
    const auto expected = parse_json(read_file(sample("expected.json")));
    const Json& classes = expected[GetParam().c_str()];
    const auto summary = heap_json({"summary", file});
    ASSERT_EQ(summary["classes"].Size(), classes.MemberCount());
    for (const Json& row : summary["classes"].GetArray()) {
      for (const auto& [column, value] : classes[row["name"]].GetObject()) {
        EXPECT_EQ(text_of(row[column]), text_of(value)) << text_of(row["name"]) << ' ' << text_of(column);
      }
    }
  }

  const TempDir dir_;
  const std::string file_ = sample(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, HeapSample, testing::Values("avian.dump", "mono.snapshot", "julia.heapsnapshot"),
                         [](const auto& info) { return info.param.substr(0, info.param.find('.')); });

TEST_P(HeapSample, GivesItsFiguresPlainCompressedOrPiped) {
  expect_figures(file_);
  expect_figures(dir_.write("no-ending", output_of({"gzip", "-c", file_})));
  EXPECT_EQ(output_of({gyre_path(), "heap", "summary", "/dev/stdin"}, {.input = read_file(file_)}),
            heap_text({"summary", file_}));
}

TEST_P(HeapSample, ConvertsToAFileThatDevToolsOpens) {
  const std::string converted = dir_ / "out.heapsnapshot";
  heap_text({"convert", file_, "-o", converted});
  expect_figures(converted);
  const auto devtools = open_in_devtools(converted);
  for (const auto& [name, retained] : column_of(heap_json({"summary", file_}), "retained")) {
    EXPECT_EQ(devtools["classes"][name.c_str()]["retained"].GetUint64(), retained) << name;
  }
}

TEST_P(HeapSample, HasItsTreasureBehindThreeHundredLinks) {
  const std::string name =
      text_of(heap_json({"summary", file_, "--filter", "Treasure"})["classes"][0]["name"]);
  const auto paths = heap_json({"paths", file_, "--class", name});
  ASSERT_EQ(paths["chains"].Size(), 1);
  const Json& steps = paths["chains"][0]["steps"];
  EXPECT_EQ(steps[100]["skipped"].GetInt(), 101);
  EXPECT_EQ(text_of(steps[200]["class"]), name);

  const auto object = heap_json({"summary", file_, "--object", text_of(steps[200]["id"])});
  EXPECT_EQ(object["shallow"].GetInt(), 4096);
  EXPECT_EQ(object["held_by"][0]["id"], steps[199]["id"]);
  EXPECT_EQ(object["dominator"], steps[199]["id"]);
  EXPECT_EQ(heap_json({"summary", file_, "--class", name})["instances"][0]["id"], steps[200]["id"]);
}

std::string mutated(std::string bytes, std::mt19937& random) {
  const Strings pieces = {
      "\xff\xff\xff\xff", "\0\0\0\0"s, "99999999999", "-1", "[", "]", "{", "\"", ",", "1e300"};
  for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
    const size_t at = random() % (random() % 4 == 0 ? std::min<size_t>(bytes.size(), 400) : bytes.size());
    const unsigned kind = random() % 5;
    if (kind == 0) bytes[at] = static_cast<char>(random());
    if (kind == 1) bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 3);
    if (kind == 2) bytes.erase(at + 1, random() % 8);
    if (kind == 3) bytes.replace(at, random() % 5, pieces[random() % pieces.size()]);
    if (kind == 4) bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 16));
  }
  return bytes;
}

// Anything but an Error that names the file, std::bad_alloc included, fails the test.
TEST_P(HeapSample, IsReadOrRefusedWhenFuzzedUnderAMemoryCap) {
  rlimit before{};
  getrlimit(RLIMIT_DATA, &before);
  const rlimit cap{512 << 20, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_DATA, &cap), 0);
  const std::string original = read_file(file_);
  std::mt19937 random(20);
  int accepted = 0;
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string path = dir_.write("fuzzed" + std::to_string(round), mutated(original, random));
    try {
      const heap::Snapshot snapshot(heap::read_heap_file(path));
      heap::summary_view(snapshot, {}, {});
      heap::paths_view(snapshot, snapshot.paths().order, {});
      ++accepted;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr(path));
      ++refused;
    }
  }
  setrlimit(RLIMIT_DATA, &before);
  EXPECT_GT(accepted, 10);
  EXPECT_GT(refused, 10);
}

TEST_P(HeapSample, IsRefusedWhenCutShort) {
  const std::string original = read_file(file_);
  for (size_t size = 7; size < original.size(); size += 97) {
    EXPECT_THROW(heap::read_heap_file(dir_.write("cut", original.substr(0, size))), Error) << size;
  }
}

std::string refusal_of(const std::string& bytes) {
  const TempDir dir;
  const RunResult result =
      run({"prlimit", "--as=200000000", gyre_path(), "heap", "summary", dir.write("bad", bytes)});
  EXPECT_EQ(result.status, 2) << result;
  return result.err;
}

const std::string kMeta =
    R"("snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count"],)"
    R"("node_types":[["synthetic","object"]],"edge_fields":["type","name_or_index","to_node"],)"
    R"("edge_types":[["property"]]},"node_count":2,"edge_count":1})";
const std::string kBody = R"("nodes":[0,0,1,0,1,1,1,3,24,0],"edges":[0,1,5],"strings":["","Thing"])";
const std::string kTiny = "{" + kMeta + "," + kBody + "}";

TEST(HeapFile, V8FaultsAreNamed) {
  const auto with = [](const char* from, const char* to) { return refusal_of(replaced(kTiny, from, to)); };
  EXPECT_THAT(with("\"node_count\":2", "\"node_count\":4000000000"), HasSubstr("but it has 2 nodes"));
  EXPECT_THAT(with("\"edge_count\":1", "\"edge_count\":4000000000"), HasSubstr("but it has 1 edges"));
  EXPECT_THAT(with("\"node_count\":2", "\"node_count\":1"), HasSubstr("more nodes than"));
  EXPECT_THAT(with("24,0]", "24,4294967296]"), HasSubstr("own more edges"));
  EXPECT_THAT(with("[0,1,5]", "[0,1,10]"), HasSubstr("out of range"));
  EXPECT_THAT(with("[0,1,5]", "[0,1,4]"), HasSubstr("not the start of a node"));
  EXPECT_THAT(with("[0,1,5]", "[0,4294967297,5]"), HasSubstr("name of edge 0 is out of range"));
  EXPECT_THAT(with("1,1,3,24", "2,1,3,24"), HasSubstr("type of node 1 is out of range"));
  EXPECT_THAT(with("24", "-24"), HasSubstr("whole number"));
  EXPECT_THAT(with("self_size", "size"), HasSubstr("lacks \"self_size\""));
  EXPECT_THAT(refusal_of(kTiny.substr(0, 250)), HasSubstr("truncated"));
  EXPECT_THAT(refusal_of("{\"threads\":[]}"), HasSubstr("not a heap snapshot"));
  EXPECT_THAT(refusal_of("hello"), HasSubstr("is not a V8 heap snapshot"));
}

TEST(HeapFile, BinaryFaultsAreNamed) {
  const std::string object = "\0\0\0\0\1\1\0\0\0\2"s;
  EXPECT_THAT(refusal_of(object + "\2\3\xff\xff\xff"), HasSubstr("truncated"));
  EXPECT_THAT(refusal_of(object + "\3\x7f\0\0\0"s), HasSubstr("object 2130706432 is out of range"));
  EXPECT_THAT(refusal_of(object + "\4"), HasSubstr("out of place"));

  const std::string mono = read_file(sample("mono.snapshot"));
  const auto chunk = [](const char* id, const std::string& data) {
    return id + std::string{char(data.size()), 0, 0, 0} + data;
  };
  EXPECT_THAT(refusal_of("OBJH\xff\xff\xff\xff"), HasSubstr("truncated"));
  EXPECT_THAT(refusal_of(chunk("REFS", "\1\0\0\0\xff\xff\xff\x7f"s)), HasSubstr("past the end of its chunk"));
  EXPECT_THAT(refusal_of(mono + chunk("OBJH", "\1\0\0\0\1\0\0\0\1"s)),
              HasSubstr("counts 501 objects, but has 502"));
  const std::string one =
      chunk("CNTR", "\x10snapshot/version\0\0\0\0\0\0\xf0\x3f"s) + chunk("OBJH", "\1\0\0\0\7\0\0\0\1"s);
  EXPECT_THAT(refusal_of(one), HasSubstr("class 7 is out of range"));
  EXPECT_THAT(refusal_of(one + chunk("TYPE", "\7\0\0\0\0\0\0\0\7\0\0\0\0\0\0\0\0\0\0\0\0"s)),
              HasSubstr("nested in itself"));
}

TEST(HeapFile, IsTheSameWithAByteOrderMarkAndOtherKeyOrder) {
  const TempDir dir;
  const std::string plain = heap_text({"summary", dir.write("plain", kTiny)});
  EXPECT_THAT(plain, HasSubstr("24 B  Thing"));
  EXPECT_EQ(
      heap_text({"summary", dir.write("other", "\xef\xbb\xbf{\r\n" + kBody + ",\r\n" + kMeta + "}\r\n")}),
      plain);
}

TEST(HeapFile, NamesStayText) {
  const TempDir dir;
  const std::string file = dir.write("odd", replaced(kTiny, "Thing", "a\\u001b[2J\\\"\xff"));
  EXPECT_THAT(heap_text({"summary", file}), Not(HasSubstr("\x1b")));
  EXPECT_THAT(heap_text({"paths", file, "--object", "3"}), Not(HasSubstr("\x1b")));
  EXPECT_EQ(text_of(heap_json({"summary", file})["classes"][0]["name"]), "a\x1b[2J\"\xef\xbf\xbd");
}

TEST(HeapFile, ANodeOfAnotherTypeIsFoundByItsName) {
  const TempDir dir;
  const std::string file = dir.write("julia", replaced(kTiny, "object", "jl_array_t"));
  EXPECT_EQ(column_of(heap_json({"summary", file}), "count")["(jl_array_t)"], 1);
  EXPECT_EQ(column_of(heap_json({"summary", file, "--by-name"}), "count")["Thing"], 1);
  EXPECT_EQ(heap_json({"paths", file, "--class", "Thing"})["chains"].Size(), 1);
}

TEST(HeapFile, AvianWordsMayBeOfFourBytes) {
  EXPECT_EQ(
      column_of(heap_json({"summary", sample("avian.dump"), "--word-size", "4"}), "shallow")["shop/Treasure"],
      2048);
}

TEST(HeapFile, AvianNestingIsAsDeepAsItsLongestChain) {
  constexpr uint32_t kDepth = 500'000;
  std::string dump;
  for (uint32_t object = 1; object <= kDepth; ++object) {
    dump +=
        {char(object == 1 ? 0 : 3), 0, char(object >> 16), char(object >> 8), char(object), 1, 0, 0, 0, 1};
  }
  const TempDir dir;
  const std::string file = dir.write("deep", dump + std::string(kDepth - 1, 4));
  EXPECT_EQ(length_of(heap_json({"paths", file, "--object", std::to_string(kDepth + 1)})["chains"][0]),
            kDepth);
}

TEST(HeapSummary, SortsAndFilters) {
  const auto names = [](Strings options) {
    options.insert(options.begin(), {"summary", sample("julia.heapsnapshot")});
    const auto summary = heap_json(options);
    Strings found;
    for (const Json& row : summary["classes"].GetArray()) found.push_back(text_of(row["name"]));
    return found;
  };
  EXPECT_EQ(names({"--top", "2"}), (Strings{"Cache", "Größe"}));
  EXPECT_EQ(names({"--top", "2", "--sort", "count"}), (Strings{"Link", "Größe"}));
  EXPECT_EQ(names({"--top", "3", "--sort", "reachable"}), (Strings{"Cache", "Größe", "Entry"}));
  EXPECT_EQ(names({"--filter", "n", "--min-size", "12K", "--sort", "name"}), (Strings{"Entry", "Session"}));
  EXPECT_EQ(names({"--leaked"}), Strings{});
  EXPECT_THAT(run_heap({"paths", sample("mono.snapshot"), "--class", "Link"}).err,
              HasSubstr("--class matches 'Shop.Link'"));
}

std::string node_snapshot(const TempDir& dir, int sessions) {
  std::string file = dir / (std::to_string(sessions) + ".heapsnapshot");
  output_of({"node", source_path("tests/heap/programs/leak.js"), file, std::to_string(sessions)});
  return file;
}

TEST(NodeSnapshot, HasTheRetainedSizesOfDevTools) {
  const TempDir dir;
  const std::string file = node_snapshot(dir, 1000);
  const heap::DominatorTree tree(heap::read_heap_file(file));
  const auto own_sizes = open_in_devtools(file, "--own-sizes");
  ASSERT_EQ(own_sizes["retained"].Size(), tree.retained.size());
  for (uint32_t node = 0; node < tree.retained.size(); ++node) {
    ASSERT_EQ(tree.retained[node], own_sizes["retained"][node].GetUint64()) << node;
  }

  heap_text({"convert", file, dir / "again.heapsnapshot"});
  const auto devtools = open_in_devtools(dir / "again.heapsnapshot");
  const auto summary = heap_json({"summary", file, "--filter", "Leak"});
  const std::map<std::string, uint64_t> counts{
      {"LeakRegistry", 1}, {"LeakSession", 1000}, {"LeakPayload", 1000}, {"LeakShared", 1},
      {"LeakLink", 500},   {"LeakKey", 100},      {"LeakValue", 100}};
  EXPECT_EQ(column_of(summary, "count"), counts);
  for (const auto& [name, retained] : column_of(summary, "retained")) {
    EXPECT_EQ(retained, devtools["classes"][name.c_str()]["retained"].GetUint64()) << name;
  }
}

TEST(NodeSnapshot, ShowsWhatHoldsAndWhatGrew) {
  const TempDir dir;
  const std::string before = node_snapshot(dir, 100);
  const auto paths = heap_json({"paths", before, "--class", "LeakValue"});
  ASSERT_EQ(paths["chains"].Size(), 1);
  const Json& steps = paths["chains"][0]["steps"];
  EXPECT_EQ(text_of(steps[steps.Size() - 2]["class"]), "LeakKey");

  const std::string diff = heap_text({"diff", before, node_snapshot(dir, 1000)});
  EXPECT_THAT(diff, HasSubstr("+900 objects (100 to 1000)"));
  EXPECT_THAT(diff, HasSubstr("sessions -> Array"));
}

}  // namespace
}  // namespace gyre::test
