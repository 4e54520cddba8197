// Damaged copies of valid files, against the readers under AddressSanitizer. A reader may refuse a copy or
// make what it can of it; it may not touch memory that is not its own, leak, hang or throw anything but an
// Error.
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>

#include "platform/error.h"
#include "profiler/formats/gecko/processed_writer.h"
#include "profiler/formats/read_profiles.h"
#include "profiler/heap/formats/heap_file.h"
#include "profiler/heap/views/chain_view.h"
#include "profiler/heap/views/views.h"
#include "profiler/report/views/pprof.h"
#include "profiler/report/views/report.h"
#include "profiler/symbols/go/go_table.h"
#include "profiler/symbols/jit/jitdump.h"
#include "profiler/symbols/jit/perf_map.h"
#include "profiler/symbols/object_file.h"
#include "tests/fuzz/mutator.h"
#include "tests/go/go_programs.h"
#include "tests/readers/inputs.h"
#include "tests/report/profile_builder.h"

namespace gyre::test {
namespace {

using namespace std::string_literals;

class Fuzz : public testing::Test {
 protected:
  // `accepts` tries one new copy. Both answers must be common, or the copies would test little.
  static void try_copies(int usual_rounds, const std::function<bool()>& accepts) {
    const int rounds = Mutator::rounds(usual_rounds);
    int accepted = 0;
    for (int round = 0; round < rounds; ++round) accepted += accepts() ? 1 : 0;
    EXPECT_GT(accepted, rounds / 50);
    EXPECT_LT(accepted, rounds * 49 / 50);
  }

  // False if `read` refuses the file, which it must do by name.
  bool reads(const std::string& bytes, void (*read)(const std::string&)) {
    const std::string path = dir_.write("copy", bytes);
    try {
      read(path);
      return true;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(path)) << error.what();
      return false;
    }
  }

  Mutator mutator_;
  TempDir dir_;
};

void read_profile(const std::string& path) {
  const auto profile = read_profiles({path});
  for (const report::Metric& metric : {report::kWall, report::kPeak})
    report::write_summary(report::Selection(profile, {}), {.metric = metric, .json = true},
                          [](std::string_view) {});
}

void read_heap(const std::string& path) {
  const heap::Snapshot snapshot(heap::read_heap_file(path));
  heap::summary_view(snapshot, {}, {});
  const uint32_t last = snapshot.graph.node_count() - 1;
  heap::paths_view(snapshot, {&last, 1}, {});
}

std::string seed_profile() {
  ProfileBuilder profile;
  profile.thread()
      .samples({"main (app:1)[0]", {"work (app:5:2)[1]", 6, kApplication, 0x1010, 1}}, 3)
      .samples({"0x1020", {"wait (in libc)", 0, kBlocked}}, 2, 5)
      .marker("job", 1, 0.25, 2.5)
      .marker("open", 2, 1, 0)
      .allocation({"main (app:1)[0]"}, 1, 64, 16, 2)
      .allocation({}, 2, -64, 16);
  ProfileBuilder child;
  child.thread("child", 200, 200).samples({"label"}, 1).marker("open", 3, 0, 1);
  return replaced(profile.json(), R"("processes":[])", R"("processes":[)" + child.json() + "]");
}

TEST_F(Fuzz, Gecko) {
  const std::string seeds[] = {seed_profile(), R"({"profile":)" + recursion_profile(4, 3) + "}"};
  try_copies(1200, [&] { return reads(mutator_.json(seeds[mutator_.below(2)]), read_profile); });
}

TEST_F(Fuzz, PprofAndFolded) {
  const model::Profile profile = read_profiles({dir_.write("seed.json", seed_profile())});
  std::string seeds[] = {"", "", "main;work (a.py:3) 12\r\nmain;read_[k] 0.5\n"};
  for (const int index : {0, 1}) {
    report::write_pprof({profile, {}}, index == 0 ? report::kCpu : report::kLive,
                        [&](std::string_view bytes) { seeds[index] += bytes; });
  }
  try_copies(1500, [&] { return reads(mutator_.binary(seeds[mutator_.below(3)]), read_profile); });
}

TEST_F(Fuzz, Processed) {
  std::string seed;
  gecko::write_amounts(read_profiles({dir_.write("seed.txt", "main;work 12\nmain;read 3\n")}),
                       [&](std::string_view bytes) { seed += bytes; });
  try_copies(800, [&] { return reads(mutator_.json(seed), read_profile); });
}

TEST_F(Fuzz, Gzip) {
  const std::string seed = gzipped(recursion_profile(4, 3)) + gzipped("\n") + std::string(64, 0);
  try_copies(500, [&] { return reads(mutator_.binary(seed), read_profile); });
}

TEST_F(Fuzz, V8) {
  const std::string traced =
      R"({"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count","trace_node_id"],)"
      R"("node_types":[["synthetic","object","string"]],"edge_fields":["type","name_or_index","to_node"],)"
      R"("edge_types":[["property","element","weak"]],"trace_function_info_fields":["id","name"],)"
      R"("trace_node_fields":["id","function_info_index","children"]},"node_count":4,"edge_count":4},)"
      R"("nodes":[0,0,1,0,1,0, 1,1,3,16,2,2, 2,2,5,8,0,0, 1,1,7,32,1,3],"edges":[1,0,6, 0,2,12, 0,1,18, 2,1,6],)"
      R"("trace_function_infos":[0,0,1,2],"trace_tree":[1,0,[2,1,[3,1,[]]]],"strings":["","Node","next"]})";
  const std::string seeds[] = {traced, one_object_snapshot("old", 12)};
  try_copies(2000, [&] { return reads(mutator_.json(seeds[mutator_.below(2)]), read_heap); });
}

TEST_F(Fuzz, Avian) {
  // The root 1 has the class 2, which is called Node, and holds null and 3, which holds 1 again.
  const std::string seed =
      "\0\0\0\0\1\1\0\0\0\3"
      "\3\0\0\0\2\1\0\0\0\2\2\0\0\0\4Node\3\0\0\0\2\4\4"
      "\3\0\0\0\0\4"
      "\3\0\0\0\3\1\0\0\0\2\3\0\0\0\2\4\3\0\0\0\1\4\4"
      "\0\0\0\0\3"s;
  try_copies(1500, [&] { return reads(mutator_.binary(seed), read_heap); });
}

template <class... Integers>
std::string packed(Integers... integers) {
  return (std::string(reinterpret_cast<const char*>(&integers), sizeof integers) + ...);
}

// Two objects that hold each other, of the class App.List and of the nested, generic
// App.List.Node<App.List>[].
std::string seed_mono() {
  const auto chunk = [](const char* id, const std::string& records) {
    return id + packed(static_cast<uint32_t>(records.size())) + records;
  };
  return chunk("CNTR", "\x10snapshot/version" + packed(1.0)) +
         chunk("STBL", "\1\3App\2\4List\3\4Node\4\5stack") +
         chunk("TYPE", packed(1, 0, 0, 0) + "\0\0\1\2\0"s + packed(2, 0, 1, 0) + "\1\0\0\3\1"s + packed(1)) +
         chunk("OBJH", packed(7, 1) + "\x18" + packed(8, 2) + "\x80\1") +
         chunk("REFS", packed(7) + "\2" + packed(8, 0, 8) + "\1" + packed(7)) +
         chunk("ROOT", "\4\1" + packed(0, 7));
}

TEST_F(Fuzz, Mono) {
  const std::string seed = seed_mono();
  try_copies(1500, [&] { return reads(mutator_.binary(seed), read_heap); });
}

constexpr uint64_t kCode = 0x1000;

// Whether the first function of a seed has kept its name.
bool knows_first_function(symbols::CodeTimeline& code) {
  for (uint64_t address = kCode; address < kCode + 0x400; address += 0x48) {
    if (const auto function = code.find(address, 5)) function->line_at(address);
    code.find_later(address, 0);
  }
  code.forget_before(5);
  const auto first = code.find(kCode + 1, 9);
  return first != nullptr && first->name == "first";
}

// A block of exactly the size of the text, so that the sanitizer sees a read one byte past it.
std::vector<char> exact_copy(const std::string& bytes) { return {bytes.begin(), bytes.end()}; }

TEST_F(Fuzz, PerfMap) {
  const std::string seed =
      "1000 80 JS:*first /srv/app.js:3:13\n0x1100 0x40 LazyCompile:~second file:///a b.js:9\r\n"
      "1120 100 py::Class.method:/srv/app.py\n1200 10 Builtin:Abort\n1300 ff Ljava/lang/String;::hashCode\n";
  try_copies(4000, [&] {
    const auto bytes = exact_copy(mutator_.below(2) == 0 ? mutator_.binary(seed) : mutator_.json(seed));
    symbols::CodeTimeline code;
    EXPECT_LE(symbols::read_perf_map({bytes.data(), bytes.size()}, 1, code), bytes.size());
    return knows_first_function(code);
  });
}

std::string seed_jitdump() {
  const auto record = [](uint32_t type, uint64_t time, const std::string& body) {
    return packed(type, static_cast<uint32_t>(16 + body.size()), time) + body;
  };
  const auto load = [&](uint64_t time, uint64_t address, const std::string& name) {
    return record(2, time,
                  packed(address, 2UL, address + 0x40, 7U, 0U) + "a.js\0"s + packed(address + 0x48, 8U, 0U) +
                      "\xff\0"s) +
           record(0, time,
                  packed(1U, 1U, address, address, 16UL, time) + name + '\0' + std::string(16, '\x90'));
  };
  return packed(0x4A695444U, 1U, 40U, 62U, 0U, 1U, 0UL, 0UL) + load(1, kCode, "first") +
         load(2, kCode + 0x90, "JS:*second a.js:7:1") +
         record(1, 3, packed(1U, 1U, 0UL, kCode + 0x90, kCode + 0x120, 16UL, 2UL));
}

TEST_F(Fuzz, Jitdump) {
  const std::string seed = seed_jitdump();
  try_copies(4000, [&] {
    const std::string bytes = mutator_.binary(seed);
    symbols::JitdumpReader reader;
    symbols::CodeTimeline code;
    uint64_t offset = 0;
    // The file grows, so that it is read in two parts.
    for (const size_t end : {mutator_.below(bytes.size()), bytes.size()}) {
      if (offset >= end) continue;
      const auto part = exact_copy(bytes.substr(offset, end - offset));
      offset += reader.read({part.data(), part.size()}, offset, 9, code);
    }
    return knows_first_function(code);
  });
}

constexpr const char* kLibrarySource = R"(
extern "C" int puts(const char*);
namespace shop {
template <class T> struct Cart {
  [[gnu::always_inline]] int total(T n) { return [&] { return puts("cart") * n; }() + 1; }
};
int checkout(long n) { return Cart<long>().total(n) + puts("done"); }
}
extern "C" void call_kernel() { asm volatile("mov $39, %%eax; syscall" ::: "rax", "rcx", "r11"); }
)";

template <class T>
T load_at(const std::string& bytes, size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

class FuzzElf : public Fuzz, public testing::WithParamInterface<const char*> {};

// Most of a small file is padding, so the damage is aimed at one header or one section.
TEST_P(FuzzElf, IsNamedOrNot) {
  unsetenv("DEBUGINFOD_URLS");
  dir_.write("lib.cpp", kLibrarySource);
  ASSERT_EQ(shell(dir_, "g++ -O2 -shared -fPIC -fdebug-prefix-map=$PWD=/src lib.cpp -o lib.so "s + GetParam())
                .status,
            0);
  const std::string seed = read_file(dir_ / "lib.so");
  const uint64_t checkout = std::stoull(shell(dir_, "nm -D lib.so | grep checkout").out, nullptr, 16);
  const auto header = load_at<Elf64_Ehdr>(seed, 0);
  std::vector<std::pair<size_t, size_t>> parts = {{0, sizeof header}};
  for (int i = 0; i < header.e_phnum; ++i)
    parts.emplace_back(header.e_phoff + i * sizeof(Elf64_Phdr), sizeof(Elf64_Phdr));
  for (int i = 0; i < header.e_shnum; ++i) {
    parts.emplace_back(header.e_shoff + i * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
    const auto section = load_at<Elf64_Shdr>(seed, parts.back().first);
    if (section.sh_type != SHT_NOBITS) parts.emplace_back(section.sh_offset, section.sh_size);
  }
  try_copies(600, [&] {
    std::string bytes = seed;
    for (uint64_t left = 1 + mutator_.below(6); left > 0; --left) {
      const auto [start, size] = parts[mutator_.below(parts.size())];
      mutator_.overwrite(bytes, start, size);
    }
    // As in an image of a process's memory, which ends before the section headers.
    if (mutator_.below(8) == 0) bytes.resize(mutator_.below(bytes.size()));
    const auto object = symbols::ObjectFile::from_image(exact_copy(bytes), dir_ / "lib.so");
    if (object == nullptr) return false;
    for (uint64_t address = checkout - 0x100; address < checkout + 0x60; address += 0x10) {
      EXPECT_FALSE(object->resolve(address).empty());
      object->call_before(address + 7, kSystemCallNumber);
    }
    return object->resolve(checkout + 12).front().function.starts_with("shop::checkout");
  });
}

INSTANTIATE_TEST_SUITE_P(, FuzzElf, testing::Values("-g", "-gdwarf-4 -gz", "-s"));

// A Go program is large, so the damage is aimed at what a few of its functions need.
TEST_F(Fuzz, GoTable) {
  unsetenv("DEBUGINFOD_URLS");
  const std::string seed = read_file(go_program("stripped"));
  const auto elf = symbols::ElfFile::from_image(exact_copy(seed));
  const symbols::GoModule module = *symbols::find_go_module(*elf);
  const auto offset_of = [&](uint64_t address) { return address - elf->first_address(); };
  const uint64_t name_pointer = seed.rfind(packed(module.names.start, module.names.size()));
  const uint64_t first_record = symbols::GoTable::read(*elf)->function_at(module.text)->record;
  const std::pair<size_t, size_t> parts[] = {{name_pointer - 8, 350},
                                             {offset_of(module.names.start) - 72, 500},
                                             {offset_of(module.units.start), 100},
                                             {offset_of(module.values.start), 1500},
                                             {offset_of(module.functions.start), 100},
                                             {offset_of(module.functions.start) + first_record, 600}};
  const auto frames_in = [&](const std::string& bytes) {
    std::string text;
    const auto object = symbols::ObjectFile::from_image(exact_copy(bytes), "steps");
    for (uint64_t address = module.text; address < module.text + 0x1000; address += 0x61) {
      for (const symbols::SourceFrame& frame : object->resolve(address))
        text += frame.function + frame.file + std::to_string(frame.line);
      const symbols::GoTable* table = object->go_table();
      if (const auto function = table != nullptr ? table->function_at(address) : std::nullopt)
        text += std::to_string(table->frame_size(*function, address).value_or(-1));
    }
    return text;
  };
  const std::string whole = frames_in(seed);
  try_copies(150, [&] {
    std::string bytes = seed;
    for (uint64_t left = 1 + mutator_.below(6); left > 0; --left) {
      const auto [start, size] = parts[mutator_.below(std::size(parts))];
      mutator_.overwrite(bytes, start, size);
    }
    return frames_in(bytes) == whole;
  });
}

}  // namespace
}  // namespace gyre::test
