#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <sstream>

#include "platform/error.h"
#include "platform/process/proc.h"
#include "platform/trace/process_pause.h"
#include "profiler/heap/formats/heap_file.h"
#include "profiler/heap/native/capture.h"
#include "tests/heap/heap_command.h"
#include "tests/support/installation.h"

namespace gyre::test {
namespace {

using testing::Each;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

std::string program(const std::string& name) { return build_path("tests/heap/programs/" + name); }

// The first letter of each thread's state.
std::string states_of(pid_t pid) {
  std::string states;
  for (const pid_t tid : proc::threads(pid)) {
    states += proc::field(proc::read(pid, tid, "status").value_or(""), "State").value_or("X").front();
  }
  return states;
}

void await_sleep(pid_t pid) {
  ASSERT_TRUE(eventually([&] { return states_of(pid).find_first_of("RD") == std::string::npos; }));
}

class HeapCapture : public testing::Test {
 protected:
  RunResult try_snapshot(pid_t pid) const { return run_heap({"snapshot", std::to_string(pid), "-o", file_}); }

  // Returns the summary.
  checked_json::Document snapshot(pid_t pid) const {
    heap_text({"snapshot", std::to_string(pid), "-o", file_});
    return heap_json({"summary", file_});
  }

  // Of a program that prints the counts of its classes, and then sleeps.
  checked_json::Document expect_printed_counts(const Process& process, pid_t pid) const {
    const auto printed = parse_json(process.await_out("\n"));
    await_sleep(pid);
    auto summary = snapshot(pid);
    auto counts = column_of(summary, "count");
    for (const auto& [name, count] : printed.GetObject())
      EXPECT_EQ(counts[text_of(name)], count.GetUint64()) << text_of(name);
    return summary;
  }

  std::string root_of(const std::string& class_name) const {
    return text_of(heap_json({"paths", file_, "--class", class_name})["chains"][0]["root"]);
  }

  static void expect_unharmed(Process& process) {
    const RunResult result = process.finish();
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_THAT(result.out, Not(HasSubstr("disturbed")));
  }

  const TempDir dir_;
  const std::string file_ = dir_ / "out.heapsnapshot";
};

class CaptureOfProgram : public HeapCapture, public testing::WithParamInterface<std::string> {};
class HoardCapture : public CaptureOfProgram {};
class ShapeCapture : public CaptureOfProgram {};
class BusyCapture : public CaptureOfProgram {};
const auto kByName = [](const auto& info) { return info.param; };

INSTANTIATE_TEST_SUITE_P(, HoardCapture,
                         testing::Values("usual", "unoptimised", "without_rtti", "static_stripped"), kByName);

TEST_P(HoardCapture, HasTheShapeThatItPrints) {
  Process hoard({GetParam() == "usual" ? workload_path("hoard") : program("hoard_" + GetParam()), "3000"});
  const auto summary = expect_printed_counts(hoard, hoard.pid());
  // Where the heap lies below 4 GiB, one run in hundreds has a number that points into an orphan.
  const bool lies_low = GetParam() == "unoptimised" || GetParam() == "static_stripped";
  const uint64_t orphans = column_of(summary, "leaked")["shop::Orphan"];
  EXPECT_GE(orphans, lies_low ? 490 : 500);
  EXPECT_EQ(summary["leaked"]["count"].GetUint64(), orphans);
  const bool has_dwarf = GetParam() == "usual";
  EXPECT_EQ(column_of(summary, "count")[has_dwarf ? "std::vector<char>" : "4008 bytes held by shop::Session"],
            3000);

  const bool stripped = GetParam() == "static_stripped";
  const auto paths = heap_json({"paths", file_, "--class", "shop::Treasure"});
  EXPECT_THAT(text_of(paths["chains"][0]["root"]),
              HasSubstr(stripped ? "hoard_static_stripped+0x" : "g_history"));
  EXPECT_EQ(length_of(paths["chains"][0]), 1001);
  EXPECT_THAT(root_of("shop::StackHeld"), HasSubstr(stripped ? "thread " : "{lambda()#1}"));
  EXPECT_EQ(root_of("shop::Orphan"), "(leaked)");
  expect_unharmed(hoard);
}

// "definitely lost: 1,024 bytes in 2 blocks"
uint64_t blocks_after(const std::string& report, const std::string& label) {
  std::string rest = report.substr(report.find(" in ", report.rfind(label)) + 4);
  std::erase(rest, ',');
  return std::stoull(rest);
}

TEST_F(HeapCapture, LeaksAgreeWithValgrindAndTheFileOpensInDevTools) {
  Process hoard({workload_path("hoard"), "500"});
  const auto summary = expect_printed_counts(hoard, hoard.pid());
  const RunResult valgrind = run({"valgrind", workload_path("hoard"), "500"});
  EXPECT_EQ(summary["leaked"]["count"].GetUint64(),
            blocks_after(valgrind.err, "definitely lost") + blocks_after(valgrind.err, "indirectly lost"));

  const auto devtools = open_in_devtools(file_);
  for (const auto& [name, retained] : column_of(summary, "retained")) {
    EXPECT_EQ(devtools["classes"][name.c_str()]["retained"].GetUint64(), retained) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, ShapeCapture,
                         testing::Values("arenas", "mapped", "foreign_break", "blocked_break", "forked",
                                         "first_thread_ends"),
                         kByName);

// A freed block that was taken for a live one would count as leaked.
TEST_P(ShapeCapture, ListsTheLiveBlocksAndNoOthers) {
  Process process({program("heap_shapes"), GetParam()});
  const pid_t pid = GetParam() == "forked" ? std::stoi(process.await_err("\n")) : process.pid();
  const auto summary = expect_printed_counts(process, pid);
  EXPECT_EQ(summary["leaked"]["count"].GetInt(), 0) << heap_text({"summary", file_, "--leaked"});
  expect_unharmed(process);
}

INSTANTIATE_TEST_SUITE_P(, BusyCapture, testing::Values("busy_alone", "busy_threads"), kByName);

TEST_P(BusyCapture, IsRightThoughThreadsLiveInMalloc) {
  Process process({program("heap_shapes"), GetParam()});
  const uint64_t kept = parse_json(process.await_out("\n"))["Kept"].GetUint64();
  for (int round = 0; round < 8; ++round) {
    const auto summary = snapshot(process.pid());
    ASSERT_EQ(column_of(summary, "count")["Kept"], kept);
    ASSERT_LE(column_of(summary, "count")["Churned"], GetParam() == "busy_alone" ? 64 : 3 * 64);
    ASSERT_EQ(summary["leaked"]["count"].GetInt(), 0) << heap_text({"summary", file_, "--leaked"});
  }
}

TEST_F(HeapCapture, FindsEveryKindOfRootAndStoresNoContents) {
  Process process({program("heap_shapes"), "roots"});
  expect_printed_counts(process, process.pid());
  EXPECT_THAT(root_of("InRegister"), EndsWith("(heap_shapes): registers"));
  EXPECT_THAT(root_of("InThreadLocal"), EndsWith("(heap_shapes): t_local"));
  EXPECT_EQ(root_of("InOwnMapping"), "anonymous memory");
  EXPECT_EQ(root_of("Element[]"), "g_array");
  EXPECT_EQ(root_of("Lost"), "(leaked)");
  EXPECT_THAT(read_file(file_), Not(HasSubstr("secret")));
}

TEST_F(HeapCapture, TakesNoLeftoverOfMallocForAReference) {
  Process process({program("heap_shapes"), "leftovers"});
  EXPECT_EQ(column_of(expect_printed_counts(process, process.pid()), "leaked")["Lost"], 2);
}

TEST_F(HeapCapture, RefusesADamagedHeap) {
  for (const char* damage : {"damaged_header", "damaged_cache"}) {
    Process process({program("heap_shapes"), damage});
    process.await_err("damaged");
    const RunResult result = try_snapshot(process.pid());
    EXPECT_EQ(result.status, 2) << damage;
    EXPECT_THAT(result.err, HasSubstr("corrupt"));
    EXPECT_TRUE(dir_.list().empty());
    expect_unharmed(process);
  }
}

TEST_F(HeapCapture, DisturbsNoSystemCall) {
  Process process({program("heap_waits")});
  process.await_out("ready");
  for (int round = 0; round < 5; ++round) snapshot(process.pid());
  heap_text({"snapshot", std::to_string(process.pid()), "-o", file_, "--restart-waits"});
  expect_unharmed(process);
}

TEST_F(HeapCapture, LeavesAStoppedProcessStopped) {
  Process hoard({workload_path("hoard"), "100"});
  hoard.await_out("\n");
  hoard.signal(SIGSTOP);
  ASSERT_TRUE(eventually([&] { return states_of(hoard.pid()) == "TT"; }));
  expect_printed_counts(hoard, hoard.pid());
  EXPECT_TRUE(eventually([&] { return states_of(hoard.pid()) == "TT"; }));
  hoard.signal(SIGCONT);
  expect_unharmed(hoard);
}

TEST_F(HeapCapture, TheProcessResumesWhenItsTracerIsKilled) {
  Process process({program("heap_waits")});
  process.await_out("ready");
  const pid_t tracer = fork();
  if (tracer == 0) {
    const ProcessPause pause(process.pid(), StopEffect::kLateTimeout);
    if (states_of(process.pid()).find('t') != std::string::npos) raise(SIGKILL);
    _exit(0);
  }
  int status = 0;
  waitpid(tracer, &status, 0);
  EXPECT_EQ(status, SIGKILL);
  expect_unharmed(process);
}

TEST_F(HeapCapture, KillingGyreAtAnyMomentDisturbsNothing) {
  Process process({program("heap_waits")});
  process.await_out("ready");
  for (int round = 0; round < 20; ++round) {
    Process gyre({gyre_path(), "heap", "snapshot", std::to_string(process.pid()), "-o", file_});
    while (gyre.running() && states_of(process.pid()).find('t') == std::string::npos) {
    }
    gyre.signal_group(SIGKILL);
    gyre.finish();
    ASSERT_TRUE(eventually([&] { return states_of(process.pid()).find('t') == std::string::npos; }));
  }
  expect_unharmed(process);
}

TEST_F(HeapCapture, WorksOnPythonAndGdbWhichGoOn) {
  Process python({"python3", "-c",
                  "import sys; kept = [bytes(7000) for _ in range(321)]; print('ready', flush=True);"
                  "sys.stdin.read(); print(sum(map(len, kept)))"});
  python.await_out("ready");
  uint64_t buffers = 0;
  for (const auto& [name, count] : column_of(snapshot(python.pid()), "count")) {
    if (name.starts_with("7048 bytes held by")) buffers += count;
  }
  EXPECT_EQ(buffers, 321);
  EXPECT_EQ(python.finish().out, "ready\n2247000\n");

  Process gdb({"gdb", "-q", "-nx", workload_path("hoard")});
  gdb.await_out("(gdb)");
  const auto summary = snapshot(gdb.pid());
  EXPECT_GT(column_of(summary, "count")["cli_ui_out"], 0);
  EXPECT_LT(summary["leaked"]["bytes"].GetUint64(), summary["bytes"].GetUint64() / 20);
  gdb.write("print 6 * 7\n");
  EXPECT_THAT(gdb.finish().out, HasSubstr("= 42"));
}

TEST_F(HeapCapture, NeedsNoPrivilegeAndNamesEachRefusal) {
  const Installation installed;
  const RunOptions as_nobody{.unprivileged = true};
  Process own({dir_.copy(workload_path("hoard")), "100"}, as_nobody);
  own.await_out("\n");
  const RunResult result =
      run({installed.gyre(), "heap", "snapshot", std::to_string(own.pid()), "-o", file_}, as_nobody);
  const auto yama = proc::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0\n");
  EXPECT_THAT(result.err, HasSubstr(yama == "0\n" ? "500 leaked" : "Yama"));

  Process other({workload_path("hoard"), "100"});
  other.await_out("\n");
  if (getuid() == 0) {
    EXPECT_THAT(
        run({installed.gyre(), "heap", "snapshot", std::to_string(other.pid()), "-o", file_}, as_nobody).err,
        HasSubstr("belongs to another user"));
  }
  {
    const ProcessPause pause(other.pid(), StopEffect::kNone);
    EXPECT_THAT(try_snapshot(other.pid()).err, HasSubstr("already traced by heap_test"));
  }
  other.finish();
  EXPECT_THAT(try_snapshot(INT_MAX).err, HasSubstr("there is no process"));
  if (yama != "0\n" || getuid() != 0)
    GTEST_SKIP() << "Yama, or the lack of root, has kept a case from running";
}

class RecordCapture : public HeapCapture {
 protected:
  // Two Kept and a Lost.
  static heap::BlockRecord record_of(const Process& process, bool complete) {
    std::istringstream printed(process.await_out("\n"));
    await_sleep(process.pid());
    heap::BlockRecord record{
        .complete = complete, .blocks = {{0, 16, 7}, {0, 16, 7}, {0, 8, 9}}, .calls_of = {}};
    for (auto& block : record.blocks) printed >> std::hex >> block.address;
    record.calls_of = [pid = process.pid()](uint32_t stack) {
      EXPECT_THAT(states_of(pid), Each(Not('t')));
      return std::vector<heap::BlockRecord::Call>{{stack == 7 ? "keep" : "lose"}, {"main"}};
    };
    return record;
  }

  void capture(const Process& process, const heap::BlockRecord& record) const {
    const auto source = [&] {
      EXPECT_EQ(states_of(process.pid()), "t");
      return record;
    };
    heap::write_heap_file(heap::capture_heap(process.pid(), {.record = source}).graph, file_);
  }
};

TEST_F(RecordCapture, ACompleteRecordStandsInForAnotherAllocator) {
  const Process process({program("heap_shapes"), "listed"},
                        {.env = {"LD_PRELOAD=" + program("libbump_malloc.so")}});
  EXPECT_THROW(capture(process, record_of(process, false)), Error);
  EXPECT_THAT(try_snapshot(process.pid()).err, HasSubstr("uses the malloc of libbump_malloc.so"));

  capture(process, record_of(process, true));
  const auto summary = heap_json({"summary", file_});
  EXPECT_EQ(column_of(summary, "shallow"), (std::map<std::string, uint64_t>{{"Kept", 32}, {"Lost", 8}}));
  EXPECT_EQ(root_of("Kept"), "g_kept");
  EXPECT_EQ(root_of("Lost"), "(leaked)");
}

TEST_F(RecordCapture, ASampledRecordGivesBlocksTheirStacks) {
  const Process process({program("heap_shapes"), "listed"});
  heap::BlockRecord record = record_of(process, false);
  record.blocks.erase(record.blocks.begin());
  capture(process, record);

  EXPECT_EQ(column_of(heap_json({"summary", file_}), "count")["Kept"], 2);
  const auto paths = heap_json({"paths", file_, "--class", "Lost"});
  EXPECT_EQ(text_of(paths["chains"][0]["stack"]), R"(["lose","main"])");
  EXPECT_THAT(heap_text({"summary", file_, "--object", text_of(paths["chains"][0]["steps"][0]["id"])}),
              HasSubstr("allocated in lose"));
  EXPECT_EQ(text_of(open_in_devtools(file_)["stacks"]),
            R"x(["keep < main < (root)","lose < main < (root)"])x");
}

}  // namespace
}  // namespace gyre::test
