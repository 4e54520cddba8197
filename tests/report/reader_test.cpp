#include <gmock/gmock.h>

#include <random>

#include "platform/error.h"
#include "profiler/formats/gecko/profile_writer.h"
#include "profiler/formats/read_profiles.h"
#include "profiler/report/diff/diff.h"
#include "profiler/report/views/pprof.h"
#include "profiler/report/views/report.h"
#include "tests/report/profile_builder.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using testing::HasSubstr;
using namespace std::string_literals;

std::string small_profile() {
  ProfileBuilder profile;
  profile.thread()
      .samples({"main (app:1)[0]", {"work (app:5)[1]", 6, kApplication, 0x1010, 1}}, 3)
      .samples({"main (app:1)[0]", {"wait (in libc)", 0, kBlocked}}, 2, 5)
      .marker("job", 1, 0.25, 2.5)
      .marker("open", 2, 1, 0)
      .allocation({"main (app:1)[0]"}, 1, 64, 16, 2)
      .allocation({}, 2, -64, 16);
  return profile.json();
}

std::string gzip(const std::string& bytes) {
  return gzip_of([&](const Sink& sink) { sink(bytes); });
}

class Reader : public testing::Test {
 protected:
  model::Profile read(const std::string& bytes) { return read_profiles({dir_.write("in.json", bytes)}); }

  std::string written(decltype(report::write_tree) write, const std::string& bytes,
                      const report::ReportOptions& options = {}) {
    const model::Profile profile = read(bytes);
    std::string text;
    write(report::Selection(profile, {}), options, [&](std::string_view part) { text += part; });
    return text;
  }

  std::string summary(const std::string& bytes) {
    return written(report::write_summary, bytes, {.json = true});
  }

  std::string error_for(const std::string& bytes) {
    try {
      read(bytes);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("in.json"));
      return error.what();
    }
    return "no error";
  }

  TempDir dir_;
};

TEST(PackedTable, GivesBackWhatItWasGiven) {
  const std::vector<std::vector<double>> rows{
      {0, 1.5, -3}, {0x1p53, 123456789.123456}, {}, {-0x1p53, -0.000001, 7, 8}};
  model::PackedTable table;
  for (const auto& row : rows) {
    for (const double cell : row) table.add(cell);
    table.end_row();
  }
  model::PackedTable::Cursor cursor(table);
  for (const auto& row : rows) {
    ASSERT_TRUE(cursor.next());
    for (size_t i = 0; i < row.size(); ++i) EXPECT_DOUBLE_EQ(cursor[i], row[i]);
    EXPECT_TRUE(std::isnan(cursor[row.size()]));
  }
  EXPECT_FALSE(cursor.next());
}

// With every object's keys backwards, so that data precedes its schema and threads precede `meta`.
std::string reversed(const Json& value) {
  std::string text;
  if (value.IsObject()) {
    for (const auto& member : value.GetObject())
      text = fmt::format(",\r\n\"{}\" : {}{}", text_of(member.name), reversed(member.value), text);
    return "{" + text.erase(0, 1) + "}";
  }
  if (!value.IsArray()) return value.IsString() ? '"' + text_of(value) + '"' : text_of(value);
  for (const Json& item : value.GetArray()) text += "," + reversed(item);
  return "[" + text.erase(0, 1) + "]";
}

TEST_F(Reader, GivesOneResultHoweverTheFileWasSaved) {
  const std::string expected = summary(small_profile());
  EXPECT_THAT(expected, HasSubstr(R"({"name":"work","library":"app","file":"b.h","self":3,"total":3})"));
  EXPECT_EQ(summary("\xef\xbb\xbf" + small_profile() + "\r\n"), expected);
  EXPECT_EQ(summary(gzip(small_profile())), expected);
  EXPECT_EQ(summary(reversed(parse_json(small_profile()))), expected);
  EXPECT_EQ(summary(replaced(small_profile(), "[1,1,0,1000000]", "[1.0,1e0,0,1e6]")), expected);
}

TEST_F(Reader, ReadsOldFirefoxProfiles) {
  const std::string thread = R"j({"name":"GeckoMain","stringTable":["0x1010","f (page.js:3)","Paint","GC"],
    "frameTable":{"schema":{"location":0,"implementation":1,"line":2,"category":3},"data":[[0],[1,null,4,16]]},
    "stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0],[0,1]]},
    "samples":{"schema":{"stack":0,"time":1,"responsiveness":2},"data":[[0,0,0],[1,1,0],[1,2]]},
    "markers":{"schema":{"name":0,"time":1,"data":2},"data":[[2,0,{"type":"tracing","interval":"start"}],
      [3,1,{"startTime":1,"endTime":1.5}],[2,2,{"type":"tracing","interval":"end"}]]}})j";
  const std::string head = R"({"meta":{"version":3,"interval":1,"startTime":0},
    "libs":"[{\"name\":\"/lib/libxul.so\",\"start\":4096,\"end\":8192}]","threads":[)";
  std::string embedded;
  for (const char byte : head + thread + "]}")
    embedded += byte == '"' || byte == '\\' ? "\\"s + byte : byte == '\n' ? "" : ""s + byte;
  const std::string text = summary(head + thread + ",\"" + embedded + "\"]}");
  EXPECT_THAT(text, HasSubstr(R"({"name":"f","library":"","file":"page.js","self":4,"total":4})"));
  EXPECT_THAT(text, HasSubstr(R"({"name":"0x1010","library":"libxul.so","file":"","self":2,"total":6})"));
  EXPECT_THAT(text, HasSubstr(R"({"name":"Paint","count":2,"unfinished":0,"total_ms":4,)"));
  EXPECT_THAT(text, HasSubstr(R"({"name":"GC","count":2,"unfinished":0,"total_ms":1,)"));
}

TEST_F(Reader, MeasuresTheIntervalThatPerfDoesNotState) {
  const std::string perf =
      R"j({"meta":{"interval":1,"startTime":5000000.5,"version":24,"categories":[{"name":"User"},{"name":"Kernel"}]},
    "libs":[],"threads":[{"tid":7,"pid":7,"name":"gzip",
    "samples":{"schema":{"stack":0,"time":1,"responsiveness":2},"data":[[0,5000000.5,0],[0,5000010.5,0],[0,5000020.5,0],[0,5000900,0]]},
    "frameTable":{"schema":{"location":0,"category":7,"subcategory":8},"data":[[0,false,0,null,null,null,null,1,null]]},
    "stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0]]},"stringTable":["read (in [kernel.kallsyms])"]}]})j";
  EXPECT_EQ(written(report::write_folded, perf, {.metric = report::kCpu}), "read 40000000\n");
  EXPECT_THAT(summary(perf), HasSubstr(R"("process":"gzip")"));
}

TEST_F(Reader, CountsTheTimesOfAProcessFromItsOwnStart) {
  ProfileBuilder child;
  child.start_time += 500;
  child.thread("child", 200, 200).samples({"late"}, 2);
  const model::Profile profile =
      read(replaced(small_profile(), R"("processes":[])", R"("processes":[)" + child.json() + "]"));
  EXPECT_EQ(total_value(report::Selection(profile, {.from = 500, .to = 501}).weigh(report::kSamples)), 1);
}

// A profile of one process that is in memory as a whole.
class WholeStream : public model::Stream {
 public:
  explicit WholeStream(const model::Profile& profile) : profile_(profile) {}

  const model::Profile& profile() const override { return profile_; }
  bool next_process() override { return !std::exchange(has_begun_, true); }
  void read(uint32_t thread, const Visit& visit) override { visit(profile_.threads[thread_ = thread], true); }
  void read_again(List /*list*/, const std::function<void(const model::Thread&)>& visit) override {
    visit(profile_.threads[thread_]);
  }

 private:
  const model::Profile& profile_;
  bool has_begun_ = false;
  uint32_t thread_ = 0;
};

std::vector<std::string> markers_and_counters(const model::Profile& profile) {
  std::vector<std::string> lines;
  const model::Thread& thread = profile.threads.at(0);
  for (const model::Marker& marker : thread.markers) {
    lines.push_back(fmt::format(
        "{} {} to {}, kind {}, in {}", marker.name, marker.start, marker.end, int{marker.kind},
        marker.stack == model::kNone ? "nothing"
                                     : profile.functions[profile.leaf(marker.stack).function].name));
    for (const model::Field& field : std::span(thread.fields).subspan(marker.first_field, marker.field_count))
      lines.push_back(
          fmt::format("{} of type {}: '{}' {}", field.key, int{field.type}, field.text, field.number));
  }
  for (const model::Counter& counter : profile.process(thread).counters) {
    for (const auto& [time, value] : counter.readings)
      lines.push_back(fmt::format("counter {} at {}: {}", int{counter.kind}, time, value));
  }
  return lines;
}

TEST_F(Reader, GivesBackTheMarkersAndCountersThatWereWritten) {
  using model::Counter;
  using model::Field;
  using model::Marker;
  model::Profile profile;
  profile.files.emplace_back().end = 10;
  profile.functions = {{.name = "serve"}};
  profile.frames = {{.function = 0, .category = 0}};
  profile.categories = {{model::FrameKind::kLabel, "Label"}};
  profile.stacks = {{model::kNone, 0, 0}};
  profile.processes = {{.name = "app",
                        .pid = "7",
                        .counters = {{Counter::kResidentBytes, {{0, 4096}, {2.5, 1 << 30}, {4, 8192}}},
                                     {Counter::kPrivateBytes, {{1, 0}}},
                                     {Counter::kMicrojoules, {{1, 0}, {2, 12345}, {3, 12345}}},
                                     {Counter::kLiveBytes, {{1, 64}, {10, 0}}}}}};
  model::Thread& thread = profile.threads.emplace_back();
  thread.tid = "7";
  thread.fields = {{Field::kText, "url", "/a\"b", 0},   {Field::kBytes, "size", "", 512},
                   {Field::kDuration, "type", "", 1.5}, {Field::kNumber, "size", "", -3},
                   {Field::kNumber, "value", "", 42},   {Field::kNumber, "frame", "", 9}};
  thread.markers = {{"request", 1, 3, false, false, Marker::kPlain, 4, 0, 0},
                    {"bare", 4, 4, true, false},
                    {"queue", 5, 5, true, false, Marker::kCounter, 1, 4},
                    {"Frame", 6, 7, false, false, Marker::kRenderFrame, 1, 5}};
  WholeStream stream(profile);
  std::string bytes;
  gecko::write_profile(stream, [&](std::string_view part) { bytes += part; });
  ASSERT_THAT(markers_and_counters(profile), testing::SizeIs(19));
  EXPECT_EQ(markers_and_counters(read(bytes)), markers_and_counters(profile));
}

TEST_F(Reader, ReadsTheFieldsThatFirefoxListsInASchema) {
  const model::Profile profile = read(R"({
    "meta": {"version": 36, "interval": 1, "markerSchema": [{"name": "Load", "fields": [
      {"key": "url", "label": "URL", "format": "unique-string"}, {"key": "wait", "format": "milliseconds"}]}]},
    "counters": [{"name": "malloc", "samples": {"schema": {"time": 0, "count": 1}, "data": [[100, 0], [101, 5]]}},
                 {"name": "RSS", "samples": {"schema": {"time": 0, "count": 1}, "data": [[100, 0], [101, 5], [102]]}}],
    "threads": [{"stringTable": ["load", "/index"], "samples": {"data": []}, "frameTable": {"data": []},
      "stackTable": {"data": []}, "markers": {"schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "data": 4},
      "data": [[0, 100, null, 2, null], [0, null, 102, 3, {"url": 1, "other": 2, "wait": 0.5, "type": "Load"}]]}}]})");
  EXPECT_THAT(markers_and_counters(profile),
              testing::ElementsAre("load 0 to 2, kind 0, in nothing", "url of type 3: '/index' 0",
                                   "wait of type 2: '' 0.5", "counter 0 at 1: 5"));
}

TEST_F(Reader, NamesWhatIsWrong) {
  const std::string good = small_profile();
  const auto with = [&](const char* from, const char* to) { return replaced(good, from, to); };
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {" \n", "is empty"},
      {good.substr(0, good.size() / 2), "is truncated"},
      {gzip(good).substr(0, 200), "is truncated"},
      {good + good, "not valid JSON, at byte"},
      {good + "\0x"s, "a null character"},
      {"{\"a\":" + std::string(100'000, '['), "nested too deeply"},
      {with("[[null,0],", "[[1,0],"),
       "stackTable row 0: its prefix does not come before it: the stacks are cyclic"},
      {with("[[null,0],", "[[0,0],"), "cyclic"},
      {with("[[null,0],", "[[null,9],"), "stackTable row 0: frame 9 is out of range (there are 3)"},
      {with("[[null,0],", "[[-1,0],"), "prefix -1 is out of range"},
      {with("[[0,false", "[[4294967296,false"), "frameTable row 0: string 4294967296 is out of range"},
      {with("[1,1,0,1000000]", "[3,1,0,1000000]"), "samples row 1: stack 3 is out of range"},
      {with("[1,1,0,1000000]", "[0.5,1,0,1000000]"), "stack 0.5 is out of range"},
      {with("[1,1,0,1000000]", R"(["1",1,0,1000000])"), "its stack is not an index"},
      {with("[1,1,0,1000000]", "[1,1e300,0,1000000]"), "its time is missing, not a number or out of range"},
      {with("[1,1,0,1000000]", "[1,1,0,-5]"), "CPU time or its weight is out of range"},
      {with("[1,1,0,1000000]", "7"), "a row of its samples is not a list"},
      {with("[[0,1]]", "[[99,1]]"), "markers row 2: stack 99 is out of range"},
      {with(R"("prefix":0)", R"("parent":0)"), "no column 'prefix'"},
      {with(R"("interval":1)", R"("interval":0)"), "meta.interval"},
      {with(R"("version":36)", R"("version":2)"), "version 2"},
      {with(R"("version":36)", R"("version":36,"preprocessedProfileVersion":50)"), "it has no funcTable"},
      {R"({"snapshot":{"meta":{}}})", "is a V8 heap snapshot"},
      {R"({"nodes":[],"samples":[],"timeDeltas":[]})", "is a V8 CPU profile"},
      {R"([{"ph":"X"}])", "is a Chrome trace"},
      {R"({"name":"package"})", "is JSON with no number at meta.version"},
      {"PERFILE2h\0"s, "is a perf.data file"},
      {"\177ELF\2", "is an ELF"},
      {"// saved on Monday\n" + good, "other text before it"},
      {written(report::write_svg, good), "is an SVG"},
  };
  for (const auto& [bytes, message] : cases) EXPECT_THAT(error_for(bytes), HasSubstr(message));
}

void use_in_every_way(const model::Profile& profile) {
  const Sink discard = [](std::string_view) {};
  const report::Selection all(profile, {});
  for (const report::Metric& metric : {report::kWall, report::kPeak}) {
    for (const auto write :
         {report::write_summary, report::write_tree, report::write_folded, report::write_svg}) {
      write(all, {.metric = metric, .inverted = metric.is_memory(), .terminal = {.width = 50}}, discard);
    }
    report::write_pprof(all, metric, discard);
    report::Diff(all, all, {.metric = metric}).write_svg({}, discard);
  }
}

// Most changes keep the text valid JSON, so that they get past the parser.
TEST_F(Reader, SurvivesSeededDamage) {
  const std::string good = small_profile();
  const char* const values[] = {"-1",
                                "0",
                                "1",
                                "2",
                                "3",
                                "17",
                                "0.5",
                                "1e308",
                                "-1e14",
                                "4294967295",
                                "18446744073709551615",
                                "null",
                                "true",
                                "[]",
                                "{}",
                                "[[0]]",
                                "\"\"",
                                "\"0x\""};
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kRounds = 4000;
  for (int round = 0; round < kRounds; ++round) {
    std::string bytes = good;
    for (int changes = 1 + random() % 3; changes > 0; --changes) {
      const size_t at = random() % bytes.size();
      const size_t number = bytes.find_first_of("0123456789", at);
      if (random() % 4 == 0 || number == std::string::npos) {
        bytes.replace(at, random() % 12, bytes.substr(random() % bytes.size(), random() % 12));
      } else {
        bytes.replace(number, bytes.find_first_not_of("0123456789.", number) - number,
                      values[random() % std::size(values)]);
      }
    }
    try {
      use_in_every_way(read(bytes));
      ++accepted;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr("in.json")) << bytes;
    }
  }
  EXPECT_GT(accepted, kRounds / 20);
  EXPECT_LT(accepted, kRounds * 19 / 20);
}

}  // namespace
}  // namespace gyre::test
