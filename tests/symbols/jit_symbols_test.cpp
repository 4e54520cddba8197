#include "profiler/symbols/jit/jit_symbols.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>
#include <random>
#include <sstream>

#include "profiler/symbols/jit/code_timeline.h"
#include "profiler/symbols/jit/perf_map.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

using symbols::JitSymbols;
using testing::FieldsAre;
using testing::IsEmpty;

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void append(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::app) << bytes;
}

// A process that does nothing, and whose files the test writes.
class Jit : public testing::Test {
 protected:
  ~Jit() override { unlink(map_.c_str()); }

  std::string name_at(uint64_t address, int64_t time) {
    const auto function = symbols_.find(address, time);
    return function ? function->name : "none";
  }
  std::string current_name_at(uint64_t address) {
    symbols_.poll(now());
    return name_at(address, now());
  }

  TempDir directory_;
  Process process_{{"cat"}, {.cwd = directory_.path()}};
  bool started_ =
      eventually([&] { return read_file(fmt::format("/proc/{}/comm", process_.pid())) == "cat\n"; });
  std::string map_ = fmt::format("/tmp/perf-{}.map", process_.pid());
  std::string dump_ = directory_ / fmt::format("jit-{}.dump", process_.pid());
  JitSymbols symbols_{process_.pid(), process_.pid(), now()};
};

TEST_F(Jit, AMapIsReadAsItGrowsAndAfterTheProcessHasEnded) {
  EXPECT_EQ(current_name_at(0x1000), "none");
  append(map_, "1000 10 first one\nnonsense\n\n5000 zz bad\n0x2000 0x10 second\r\n3000 10 thi");
  EXPECT_EQ(current_name_at(0x100f), "first one");
  EXPECT_EQ(current_name_at(0x1010), "none");
  EXPECT_EQ(current_name_at(0x2000), "second");
  EXPECT_EQ(current_name_at(0x3000), "none");
  append(map_, "rd\n");
  process_.finish();
  unlink(map_.c_str());
  EXPECT_EQ(current_name_at(0x3000), "third");
}

TEST_F(Jit, AReusedAddressKeepsEachSamplesName) {
  const int64_t before_it_was_seen = now();
  append(map_, "1000 100 dead\n1000 100 old\n");
  symbols_.poll(now());
  const int64_t while_old = now();
  append(map_, "1080 100 new\n");
  EXPECT_EQ(current_name_at(0x1090), "new");
  EXPECT_EQ(name_at(0x1090, while_old), "old");
  EXPECT_EQ(name_at(0x1090, before_it_was_seen), "old");
  symbols_.forget_before(while_old);
  EXPECT_EQ(name_at(0x1090, while_old), "old");
}

TEST_F(Jit, ALatePollDatesAnEntryByItsFile) {
  append(map_, "1000 100 old\n");
  symbols_.poll(now());
  append(map_, "1000 100 new\n");
  usleep(100'000);
  const int64_t while_new = now();
  symbols_.poll(now());
  EXPECT_EQ(name_at(0x1000, while_new), "new");
}

TEST_F(Jit, AMapLeftByAnEarlierProcessIsIgnoredUntilItIsWrittenAgain) {
  append(map_, "1000 10 stale\n");
  const timespec long_ago[2] = {{1000, 0}, {1000, 0}};
  utimensat(AT_FDCWD, map_.c_str(), long_ago, 0);
  EXPECT_EQ(current_name_at(0x1000), "none");
  append(map_, "2000 10 appended\n");
  EXPECT_EQ(current_name_at(0x2000), "appended");
  EXPECT_EQ(current_name_at(0x1000), "none");
  std::ofstream(map_) << "3000 10 written afresh, and longer than before\n";
  EXPECT_EQ(current_name_at(0x3000), "written afresh, and longer than before");
}

TEST_F(Jit, LinksPipesAndOtherUsersFilesAreNotRead) {
  const std::string bait = directory_.write("bait", "1000 10 bait\n");
  ASSERT_EQ(symlink(bait.c_str(), map_.c_str()), 0);
  EXPECT_EQ(current_name_at(0x1000), "none");
  unlink(map_.c_str());
  ASSERT_EQ(mkfifo(map_.c_str(), 0600), 0);
  EXPECT_EQ(current_name_at(0x1000), "none");
  unlink(map_.c_str());
  append(map_, "1000 10 own\n");
  if (geteuid() == 0) {  // nobody else can give a file away
    ASSERT_EQ(chown(map_.c_str(), kNobody, kNobody), 0);
    EXPECT_EQ(current_name_at(0x1000), "none");
    ASSERT_EQ(chown(map_.c_str(), 0, 0), 0);
  }
  EXPECT_EQ(current_name_at(0x1000), "own");
}

template <class... Fields>
std::string packed(Fields... fields) {
  return (std::string(reinterpret_cast<const char*>(&fields), sizeof(fields)) + ...);
}

std::string record(uint32_t type, uint64_t time, const std::string& body) {
  return packed(type, static_cast<uint32_t>(16 + body.size()), time) + body;
}

std::string load_record(uint64_t time, uint64_t address, const std::string& name, uint64_t size = 0x20) {
  return record(0, time, packed(1U, 1U, address, address, size, 0UL) + name + std::string(1 + size, '\0'));
}

const std::string kDumpHeader = packed(0x4A695444U, 1U, 40U, 62U, 0U, 1U, 0UL, 0UL);

TEST_F(Jit, ADumpGivesLoadsMovesAndLinesAtTheirOwnTimes) {
  const std::string lines =
      packed(0x1000UL, 2UL, 0x1000UL, 7U, 0U) + "a.lua" + '\0' + packed(0x1010UL, 9U, 0U) + "\xff" + '\0';
  const std::string dump = kDumpHeader + record(2, 90, lines) + load_record(100, 0x1000, "first") +
                           record(4, 150, "unwind") +
                           record(1, 200, packed(1U, 1U, 0UL, 0x1000UL, 0x2000UL, 0x20UL, 0UL)) +
                           load_record(300, 0x1000, "second");
  for (const char byte : dump) {
    append(dump_, {byte});
    symbols_.poll(now());
  }
  EXPECT_EQ(name_at(0x1000, 199), "first");
  EXPECT_EQ(name_at(0x1000, 250), "none");
  EXPECT_EQ(name_at(0x1000, 300), "second");
  const auto moved = symbols_.find(0x2000, 250);
  ASSERT_NE(moved, nullptr);
  EXPECT_THAT(*moved, FieldsAre("first", "", "a.lua", 7, testing::_));
  EXPECT_EQ(moved->line_at(0x200f), 7U);
  EXPECT_EQ(moved->line_at(0x2010), 9U);

  append(dump_, load_record(400, 0x10000000, "huge", 9 << 20) + load_record(500, 0x3000, "after") +
                    packed(0U, 3U, 0UL) + load_record(600, 0x4000, "past the damage"));
  EXPECT_EQ(current_name_at(0x10800000), "huge");
  EXPECT_EQ(current_name_at(0x3000), "after");
  EXPECT_EQ(current_name_at(0x4000), "none");
}

// The lines 7 and 9 of 0x100 bytes of code, which begin `first` and `first` + 0x10 bytes after `address`.
std::string function_with_lines(uint64_t address, uint64_t first) {
  const std::string lines = packed(address, 2UL, address + first, 7U, 0U) + "a.c" + '\0' +
                            packed(address + first + 0x10, 9U, 0U) + "a.c" + '\0';
  return record(2, 90, lines) + load_record(100, address, "f", 0x100);
}

TEST_F(Jit, LinesThatLlvmHasMovedPastAnElfHeaderAreMovedBack) {
  append(dump_, kDumpHeader + function_with_lines(0x1000, 0x40));
  symbols_.poll(now());
  const auto function = symbols_.find(0x1000, 200);
  ASSERT_NE(function, nullptr);
  EXPECT_THAT(*function, FieldsAre("f", "", "a.c", 7, testing::_));
  EXPECT_EQ(function->line_at(0x1000), 7U);
  EXPECT_EQ(function->line_at(0x1010), 9U);
}

TEST_F(Jit, ALongPrologueMovesNoLinesOfARuntimeThatGivesTrueAddresses) {
  append(dump_, kDumpHeader + function_with_lines(0x1000, 4) + function_with_lines(0x2000, 0x40));
  symbols_.poll(now());
  const auto function = symbols_.find(0x2000, 200);
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function->line_at(0x204f), 7U);
  EXPECT_EQ(function->line_at(0x2050), 9U);
}

TEST_F(Jit, RegisteredCodeHasItsNameFromItsStartUntilItIsRetired) {
  symbols_.add(0x1000, 0x100, {.name = "f", .tier = "Baseline", .file = ""}, 100);
  symbols_.retire(0x1000, 200);
  symbols_.add(0x1000, 0x100, {.name = "g", .tier = "", .file = ""}, 300);
  EXPECT_EQ(name_at(0x1010, 99), "none");
  EXPECT_EQ(name_at(0x1010, 199), "f");
  EXPECT_EQ(name_at(0x1010, 200), "none");
  EXPECT_EQ(name_at(0x1010, 300), "g");
}

TEST(CodeTimeline, AgreesWithAListOfAllChanges) {
  std::mt19937 random(1);
  symbols::CodeTimeline timeline;
  std::vector<std::vector<symbols::CodeTimeline::Function>> memory_at(1, {300, nullptr});
  for (int64_t time = 1; time < 400; ++time) {
    auto& memory = memory_at.emplace_back(memory_at.back());
    for (int change = 0; change < 2; ++change) {
      const uint64_t start = random() % 25 * 10;
      if (random() % 3 == 0) {
        std::ranges::replace(memory, timeline.remove(start, time), nullptr);
        continue;
      }
      const uint64_t size = 1 + random() % 40;
      const auto function = std::make_shared<const symbols::JitFunction>();
      timeline.put({start, start + size}, function, time);
      std::fill_n(&memory[start], size, function);
    }
    const int64_t oldest = std::max<int64_t>(0, time - 20);
    timeline.forget_before(oldest);
    for (const int64_t then : {oldest, (oldest + time) / 2, time}) {
      for (uint64_t address = 0; address < memory.size(); ++address) {
        ASSERT_EQ(timeline.find(address, then), memory_at[then][address]) << address << " at " << then;
      }
    }
  }
  const std::weak_ptr<const symbols::JitFunction> early = *std::ranges::max_element(memory_at[30]);
  memory_at.clear();
  EXPECT_TRUE(early.expired());
}

TEST(JitNames, AreTakenApart) {
  using symbols::parse_jit_name;
  EXPECT_THAT(parse_jit_name("JS:*fib /my app/a.js:3:13"),
              FieldsAre("fib", "Optimized", "/my app/a.js", 3, IsEmpty()));
  EXPECT_THAT(parse_jit_name("LazyCompile:~get size node:fs:9"),
              FieldsAre("get size", "Interpreted", "node:fs", 9, IsEmpty()));
  EXPECT_THAT(parse_jit_name("JS:^ file:///a.mjs:1:1"),
              FieldsAre("(anonymous)", "Baseline", "/a.mjs", 1, IsEmpty()));
  EXPECT_THAT(parse_jit_name("JS:+f [eval]:2:5"), FieldsAre("f", "Maglev", "[eval]", 2, IsEmpty()));
  EXPECT_THAT(parse_jit_name("py::Shop.total:/a.py"), FieldsAre("Shop.total", "", "/a.py", 0, IsEmpty()));
  EXPECT_THAT(parse_jit_name("Function::call"), FieldsAre("Function::call", "", "", 0, IsEmpty()));
  EXPECT_THAT(parse_jit_name("RegExp:*a b:1"), FieldsAre("RegExp:*a b:1", "", "", 0, IsEmpty()));
}

// Node's own log says where the code is, so that either kind of file can be checked against it.
TEST(Node, OptimisedFunctionsAreNamedFromEitherFile) {
  for (const std::string flag : {"--perf-basic-prof", "--perf-prof"}) {
    const TempDir directory;
    const std::string script = directory.write("app.js", R"(process.chdir('/');
function collatz(n) {
  let steps = 0;
  for (; n > 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}
for (let i = 1; i < 20000; i++) collatz(i);
console.log('ready');
process.stdin.resume();
)");
    const int64_t start = now();
    Process node({"node", flag, "--no-concurrent-recompilation", "--log-code", "--no-logfile-per-isolate",
                  "--logfile=v8.log", script},
                 {.cwd = directory.path()});
    node.await_out("ready");
    JitSymbols symbols(node.pid(), node.pid(), start);
    symbols.poll(now());
    node.finish();
    symbols.poll(now());
    unlink(fmt::format("/tmp/perf-{}.map", node.pid()).c_str());

    // code-creation,JS,13,4107,0x7f5c40005800,412,collatz /a/app.js:2:17,0x1d2b,*
    std::istringstream place(
        output_of({"awk", "-F,", R"(/^code-creation.*,collatz .*\*$/ {p = $5 " " $6} END {print p})",
                   directory / "v8.log"}));
    uint64_t address = 0;
    uint64_t size = 0;
    ASSERT_TRUE(place >> std::hex >> address >> std::dec >> size);
    const auto function = symbols.find(address + size / 3, now());
    ASSERT_NE(function, nullptr) << flag;
    EXPECT_THAT(*function, FieldsAre("collatz", "Optimized", script, 2, testing::_)) << flag;
    if (flag != "--perf-prof") continue;
    EXPECT_THAT(function->lines, testing::Contains(testing::Pair(testing::_, 4)));
    EXPECT_LT(function->lines.front().first - address, 0x40U);
  }
}

}  // namespace
}  // namespace gyre::test
