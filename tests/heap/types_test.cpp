// Snapshots in the program's own types: of each language, under each allocator, live and from a core file.
#include <gmock/gmock.h>

#include <filesystem>

#include "platform/process/proc.h"
#include "tests/heap/heap_command.h"

namespace gyre::test {
namespace {

using Counts = std::map<std::string, uint64_t>;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;

std::string program(const std::string& name) { return build_path("tests/heap/programs/" + name); }

Counts in_namespace(const std::string& prefix, const Counts& counts) {
  Counts named;
  for (const auto& [name, count] : counts) named[prefix + name] = count;
  return named;
}

const Counts kOfC = {{"node", 5000}, {"cell", 200},        {"cell*[]", 1}, {"job", 50},
                     {"packet", 1},  {"part", 20},         {"opaque", 1},  {"inner", 1},
                     {"local", 1},   {"library_local", 1}, {"shelf[]", 1}, {"on_shelf", 16}};
const Counts kOfCpp = in_namespace(
    "depot::",
    {{"Parcel", 700},        {"Label", 700},     {"InVector", 700},   {"InDeque", 400},   {"InList", 400},
     {"InForwardList", 700}, {"InMap", 700},     {"InSet", 400},      {"InHashMap", 400}, {"InHashSet", 700},
     {"InNested", 700},      {"Unique", 1},      {"MadeShared", 700}, {"Shared", 1},      {"Captured", 1},
     {"Optional", 1},        {"Alternative", 1}, {"Diamond", 1},      {"OfLeft", 1},      {"OfRight", 1},
     {"OfVirtualBase", 1},   {"OfThread", 1},    {"OfFrame", 5},      {"Popped", 2}});
const Counts kOfRust = in_namespace("typed_rust::", {{"Parcel", 700},
                                                     {"Label", 700},
                                                     {"InVec", 700},
                                                     {"InDeque", 400},
                                                     {"InHashMap", 400},
                                                     {"InHashSet", 700},
                                                     {"InTree", 700},
                                                     {"InSlice", 9},
                                                     {"Boxed", 1},
                                                     {"InRc", 700},
                                                     {"InArc", 700},
                                                     {"Slot", 700},
                                                     {"InVariant", 350},
                                                     {"Dynamic", 700},
                                                     {"OfFrame", 5}});

class TypedSnapshot : public testing::Test {
 protected:
  static std::unique_ptr<Process> start(const std::string& path, const std::string& allocator = "") {
    auto process = std::make_unique<Process>(Strings{path}, RunOptions{.env = {"LD_PRELOAD=" + allocator}});
    process->await_out("\n");
    EXPECT_TRUE(eventually([&] { return proc::thread_stat(process->pid(), process->pid()).state == 'S'; }));
    return process;
  }

  // Returns what gyre has said.
  std::string snapshot(Strings arguments) const {
    arguments.insert(arguments.begin(), {"snapshot", "-o", file_});
    const RunResult result = run_heap(arguments);
    EXPECT_EQ(result.status, 0) << result;
    return result.err;
  }
  std::string snapshot(const Process& process) const { return snapshot({std::to_string(process.pid())}); }

  std::string core_by_gdb(const Process& process) const {
    output_of({"gdb", "-q", "-nx", "-batch", "-readnever", "-p", std::to_string(process.pid()), "-ex",
               "gcore " + dir_ / "core"});
    return dir_ / "core";
  }

  Counts column(const char* name) const { return column_of(heap_json({"summary", file_}), name); }

  // The commonest chain, as "g_shop nodes node".
  std::string chain_to(const std::string& class_name) const {
    const auto paths = heap_json({"paths", file_, "--class", class_name});
    std::string text = text_of(paths["chains"][0]["root"]);
    for (const Json& step : paths["chains"][0]["steps"].GetArray())
      text += " " + text_of(step["edge"]) + " " + text_of(step["class"]);
    return text;
  }

  void expect_types_of_c() const {
    const Counts counts = column("count");
    EXPECT_THAT(counts, IsSupersetOf(kOfC));
    for (const char* wrong : {"behind_void", "in_union", "_view", "too_"})
      EXPECT_THAT(counts, Not(Contains(Key(HasSubstr(wrong)))));
    EXPECT_EQ(chain_to("cell"), "g_shop table.cells cell*[] […] cell");
    EXPECT_EQ(chain_to("part"), "g_shop packet packet parts[…] part");
    // The block whose address is in a number, and none of those that another thread has freed.
    Counts leaked = column("leaked");
    std::erase_if(leaked, [](const auto& each) {
      return each.second == 0 || each.first == "MallocExtension";
    });  // tcmalloc's
    EXPECT_THAT(leaked, testing::ElementsAre(testing::Pair(ContainsRegex("^5[01][0-9]{2} bytes"), 1)));
  }

  void expect_types_of_cpp() const {
    EXPECT_THAT(column("count"), AllOf(IsSupersetOf(kOfCpp), Not(Contains(Key("depot::Expired")))));
    EXPECT_EQ(chain_to("depot::Label"), "g_depot parcels_by_id[…] depot::Parcel label depot::Label");
    EXPECT_EQ(chain_to("depot::InNested"), "g_depot nested[…][…] depot::InNested");
    EXPECT_EQ(chain_to("depot::MadeShared"), "g_depot made_shared[…] depot::MadeShared");
    EXPECT_EQ(chain_to("depot::Captured"), "g_depot callback.captured depot::Captured");
    EXPECT_EQ(column("leaked")["depot::Ring"], 2);
    EXPECT_EQ(column("unused")["std::vector<depot::InVector>"], 300 * 20);
  }

  void expect_types_of_rust() const {
    EXPECT_THAT(column("count"), IsSupersetOf(kOfRust));
    EXPECT_EQ(chain_to("typed_rust::Label"),
              "G_DEPOT parcels_by_id[…] typed_rust::Parcel label typed_rust::Label");
    EXPECT_EQ(chain_to("typed_rust::InVariant"),
              "G_DEPOT slots[…] typed_rust::Slot Full.item typed_rust::InVariant");
    EXPECT_EQ(column("leaked")["typed_rust::Ring"], 2);
    EXPECT_EQ(column("unused")["Vec<typed_rust::InVec>"], 300 * 24);
  }

  void expect_types_of(const std::string& language) const {
    language == "c"      ? expect_types_of_c()
    : language == "rust" ? expect_types_of_rust()
                         : expect_types_of_cpp();
    EXPECT_THAT(read_file(file_), Not(HasSubstr("secret")));
  }

  const TempDir dir_;
  const std::string file_ = dir_ / "out.heapsnapshot";
};

const std::map<std::string, std::string> kAllocators = {{"glibc", ""},
                                                        {"jemalloc", "libjemalloc.so.2"},
                                                        {"tcmalloc", "libtcmalloc_minimal.so.4"},
                                                        {"mimalloc", "libmimalloc.so"}};

class EachLanguageAndAllocator : public TypedSnapshot,
                                 public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

INSTANTIATE_TEST_SUITE_P(, EachLanguageAndAllocator,
                         testing::Combine(testing::Values("c", "gnu", "llvm", "rust"),
                                          testing::Values("glibc", "jemalloc", "tcmalloc", "mimalloc")),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

TEST_P(EachLanguageAndAllocator, HasExactCountsAndFieldsLiveAndFromACore) {
  const auto& [language, allocator] = GetParam();
  const auto process = start(program("typed_" + language), kAllocators.at(allocator));
  if (allocator != "glibc") {
    ASSERT_THAT(proc::read(process->pid(), "maps").value_or(""), HasSubstr(allocator));
  }
  EXPECT_THAT(snapshot(*process), testing::StartsWith("gyre: wrote"));
  expect_types_of(language);
  const Counts live = column("shallow");

  EXPECT_THAT(snapshot({"--core", core_by_gdb(*process)}), testing::StartsWith("gyre: wrote"));
  expect_types_of(language);
  EXPECT_EQ(column("shallow"), live);
}

TEST_F(TypedSnapshot, FindsAnAllocatorThatIsLinkedIn) {
  snapshot(*start(program("typed_c_with_jemalloc")));
  expect_types_of_c();
}

TEST_F(TypedSnapshot, UnderAnUnknownAllocatorHasWhatTypesLeadToAndSaysSo) {
  EXPECT_THAT(snapshot(*start(program("typed_gnu"), program("libbump_malloc.so"))),
              AllOf(HasSubstr("the malloc of libbump_malloc.so"), HasSubstr("leaked blocks")));
  EXPECT_THAT(column("count"), IsSupersetOf(kOfCpp));
}

TEST_F(TypedSnapshot, WithoutDwarfHasVtablesAndSizesOnly) {
  output_of({"objcopy", "--strip-debug", program("typed_gnu"), dir_ / "bare"});
  snapshot(*start(dir_ / "bare"));
  EXPECT_THAT(column("count"),
              AllOf(Contains(Key("depot::Diamond")), Contains(Key("24 bytes held by g_depot")),
                    Not(Contains(Key("depot::Parcel")))));
  EXPECT_THAT(read_file(file_), Not(HasSubstr("unused_size")));
}

TEST_F(TypedSnapshot, ShowsItsTypesAndFieldsInDevTools) {
  snapshot(*start(program("typed_gnu")));
  const auto devtools = open_in_devtools(file_);
  for (const auto& [name, count] : kOfCpp)
    EXPECT_EQ(devtools["classes"][name.c_str()]["count"].GetUint64(), count) << name;
  EXPECT_EQ(text_of(devtools["classes"]["depot::Label"]["retainers"]), R"(["label in depot::Parcel"])");
  EXPECT_EQ(devtools["classes"]["depot::Parcel"]["retained"].GetUint64(),
            column("retained")["depot::Parcel"]);
  EXPECT_THAT(heap_text({"paths", file_, "--class", "Label"}),
              ContainsRegex(
                  "g_depot\n +\\.parcels_by_id\\[…\\] -> depot::Parcel @[0-9]+\n +\\.label -> depot::Label"));
}

TEST_F(TypedSnapshot, ClassTakesAPartOrAPattern) {
  snapshot(*start(program("typed_gnu")));
  const auto count_of = [&](const std::string& wanted) {
    return heap_json({"summary", file_, "--class", wanted})["count"].GetInt();
  };
  EXPECT_EQ(count_of("InVector"), 700);
  EXPECT_EQ(count_of("Altern"), 1);
  EXPECT_EQ(count_of("depot::InHash*"), 400 + 700);
  const RunResult ambiguous = run_heap({"paths", file_, "--class", "InHash"});
  EXPECT_EQ(ambiguous.status, 2);
  EXPECT_THAT(ambiguous.err, HasSubstr("'depot::InHashSet' (700), 'depot::InHashMap' (400)"));
}

using CoreFiles = TypedSnapshot;

TEST_F(CoreFiles, OfTheKernelAreReadPlainOrGzip) {
  if (!proc::read_file("/proc/sys/kernel/core_pattern").value_or("").starts_with("core") ||
      output_of({"sh", "-c", "ulimit -Hc"}) == "0\n")
    GTEST_SKIP() << "this machine's settings allow no core file in the working directory";
  run({"sh", "-c", R"(cd "$1" && ulimit -c $(ulimit -Hc) && "$0" abort; mv core* dump)", program("typed_gnu"),
       dir_ / ""});
  snapshot({"--core", dir_ / "dump"});
  expect_types_of_cpp();
  output_of({"gzip", "-1", dir_ / "dump"});
  snapshot({"--core", dir_ / "dump.gz"});
  expect_types_of_cpp();
}

TEST_F(CoreFiles, AreRefusedWithTheCause) {
  const std::string copy = dir_.copy(program("typed_gnu"));
  const std::string core = core_by_gdb(*start(copy));
  const auto refusal = [&](const std::string& path) {
    const RunResult result = run_heap({"snapshot", "--core", path, "-o", file_});
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_FALSE(std::filesystem::exists(file_));
    return result.err;
  };
  EXPECT_THAT(refusal(copy), HasSubstr("is not a core file"));
  EXPECT_THAT(refusal(dir_.write("text", "some words")), HasSubstr("is not a core file"));
  EXPECT_THAT(refusal(dir_.write("half", read_file(core).substr(0, 100'000))), HasSubstr("is cut short"));
  std::filesystem::remove(copy);
  EXPECT_THAT(refusal(core), HasSubstr(copy + ", which is missing"));
  std::filesystem::copy(program("typed_llvm"), copy);
  EXPECT_THAT(refusal(core), AllOf(HasSubstr(copy + " is not the file"), HasSubstr("differ")));

  const std::string root = dir_ / "root";
  output_of({"install", "-D", program("typed_gnu"), root + copy});
  for (const char* shared : {"/usr", "/lib"}) std::filesystem::create_symlink(shared, root + shared);
  snapshot({"--core", core, "--root", root});
  expect_types_of_cpp();
}

class AfterAnAttach : public TypedSnapshot, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, AfterAnAttach, testing::Values("all", "1K"));

TEST_P(AfterAnAttach, BlocksKeepTheirStacksAndGyreHoldsNothing) {
  Process process({program("heap_stages")});
  process.await_out("ready");
  Process recorder({gyre_path(), "record", "-p", std::to_string(process.pid()), "--alloc", GetParam(), "-o",
                    dir_ / "profile.json"});
  recorder.await_err("attached");
  process.write("\n");
  process.await_out("allocated");
  const auto stack_of = [&](const std::string& class_name) {
    snapshot(process);
    return heap_text({"paths", file_, "--class", class_name});
  };
  EXPECT_THAT(stack_of("kept"), ContainsRegex("allocated in allocate at .*heap_stages.c:[0-9]+\n"));
  recorder.signal(SIGINT);
  recorder.finish();

  process.write("\n");
  process.await_out("replaced");
  EXPECT_THAT(stack_of("kept"),
              ContainsRegex("allocated in allocate at .*heap_stages.c:[0-9]+\n +from main"));
  EXPECT_GT(heap_json({"paths", file_, "--class", "kept"})["chains"][0]["lines"][0]["line"].GetInt(), 0);
  EXPECT_THAT(stack_of("later"), Not(HasSubstr("allocated in")));
  EXPECT_THAT(read_file(file_), Not(HasSubstr("anonymous memory")));
}

}  // namespace
}  // namespace gyre::test
