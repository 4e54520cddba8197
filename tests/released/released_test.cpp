// Today's gyre against the files, the answers and the header of the first release. See README.md.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <iterator>
#include <set>
#include <sstream>

#include "tests/support/files.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::Pair;

std::string kept(const std::string& name) { return source_path("tests/released/" + name); }

Strings words_of(const std::string& line) {
  std::istringstream stream(line);
  return {std::istream_iterator<std::string>(stream), {}};
}

// `now` may have keys that `then` lacks. Numbers may differ by the order in which they were summed.
void expect_same(const Json& then, const Json& now, const std::string& place) {
  if (then.IsObject() && now.IsObject()) {
    for (const auto& [key, value] : then.GetObject()) {
      const std::string inner = place + "." + text_of(key);
      ASSERT_TRUE(now.HasMember(key)) << inner << " is gone";
      expect_same(value, now[key], inner);
    }
  } else if (then.IsArray() && now.IsArray()) {
    ASSERT_EQ(now.Size(), then.Size()) << place;
    for (unsigned i = 0; i < then.Size(); ++i) expect_same(then[i], now[i], fmt::format("{}[{}]", place, i));
  } else if (then.IsDouble() && now.IsNumber()) {
    EXPECT_NEAR(now.GetDouble(), then.GetDouble(), 2e-6) << place;  // answers have six decimals
  } else {
    EXPECT_TRUE(now == then) << place << " was " << text_of(then) << ", and is " << text_of(now);
  }
}

TEST(Released, FilesGiveTheSameAnswers) {
  std::istringstream questions(read_file(kept("questions.txt")));
  int asked = 0;
  for (std::string line; std::getline(questions, line); ++asked) {
    Strings command = words_of(line);
    const std::string name = std::exchange(command.front(), gyre_path());
    const std::string then = read_file(kept("answers/" + name));
    const std::string now = output_of(command, {.cwd = kept("files")});
    if (name.ends_with(".json")) {
      expect_same(parse_json(then), parse_json(now), name);
    } else {
      EXPECT_EQ(now, then) << name;
    }
  }
  EXPECT_GE(asked, 19);
}

// The flat and cumulative value of each source line, as Go's pprof reads them. Ids and addresses are free.
std::multiset<Strings> pprof_lines(const std::string& path, const std::string& type, const TempDir& home) {
  const std::string text = output_of({"go", "tool", "pprof", "-top", "-lines", "-nodefraction=0",
                                      "-unit=nanoseconds", "-sample_index=" + type, path},
                                     {.env = {"HOME=" + home.path()}});
  std::istringstream lines(text.substr(text.find("cum%\n") + 5));
  std::multiset<Strings> rows;
  for (std::string line; std::getline(lines, line);) {
    Strings words = words_of(line);
    words.erase(words.begin() + 2);  // the running sum, which depends on the order of equal rows
    rows.insert(words);
  }
  return rows;
}

TEST(Released, PprofHasTheSameValues) {
  const TempDir dir;
  const std::pair<std::string, Strings> cases[] = {
      {"cpu", {"samples", "cpu"}},
      {"wall", {"wall"}},
      {"live", {"alloc_objects", "alloc_space", "inuse_objects", "inuse_space"}}};
  for (const auto& [metric, types] : cases) {
    output_of({gyre_path(), "report", kept("files/shop.json.gz"), "-m", metric, "-o", dir / "now.pb.gz"});
    for (const std::string& type : types) {
      const auto then = pprof_lines(kept("files/" + metric + ".pb.gz"), type, dir);
      EXPECT_GT(then.size(), 5U) << type;
      EXPECT_EQ(pprof_lines(dir / "now.pb.gz", type, dir), then) << type;
    }
  }
}

TEST(Released, AProgramBuiltOnItsHeaderStillWorks) {
  const TempDir dir;
  output_of({gyre_path(), "record", "-o", "shop.json.gz", "--", build_path("tests/released/released_shop")},
            {.cwd = dir.path()});
  const Profile profile = await_profile(dir / "shop.json.gz");
  std::map<std::string, std::vector<Marker>> markers;
  for (const Marker& marker : profile.markers()) markers[marker.name].push_back(marker);
  const std::pair<const char*, size_t> counts[] = {{"forgotten", 0}, {"checkout", 3},        {"orders", 3},
                                                   {"Frame", 2},     {"opened", 1},          {"paid", 1},
                                                   {"closing", 1},   {"JIT optimisation", 1}};
  for (const auto& [name, count] : counts) ASSERT_EQ(markers[name].size(), count) << name;
  EXPECT_THAT(markers["opened"][0].fields, Contains(Pair(testing::_, "café")));
  EXPECT_THAT(markers["paid"][0].fields, Contains(Pair("payer", "card")));
  EXPECT_EQ(std::stod(markers["paid"][0].fields.at("size")), 2048);
  ASSERT_NE(markers["paid"][0].stack, nullptr);
  EXPECT_NE(markers["paid"][0].stack->find("main"), nullptr);
  for (const char* frame : {"price list", "discount"})
    EXPECT_GT(profile.samples().under(frame).count(), 0) << frame;
  EXPECT_THAT(profile.samples().rows, Contains(Field(&Sample::event_delay, testing::Gt(0))));
  EXPECT_THAT(read_profile(dir / "early.json.gz").markers(), Contains(Field(&Marker::name, "checkout")));
}

}  // namespace
}  // namespace gyre::test
