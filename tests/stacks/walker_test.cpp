// The collector's walker against the true stack, at every instruction of programs that are built in many
// ways.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "profiler/stacks/module_rules.h"
#include "tests/stacks/process_code.h"
#include "tests/stacks/stepper.h"
#include "tests/support/files.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using collector::WalkedStack;
using stacks::StackMemory;
using stacks::WalkEnd;
using testing::Contains;
using testing::ElementsAre;

constexpr size_t kLargestCopy = 64 << 10;

std::vector<uintptr_t> addresses_of(const WalkedStack& stack) {
  std::vector<uintptr_t> addresses;
  addresses.reserve(stack.frames.size());
  for (const StackFrame& frame : stack.frames) addresses.push_back(frame.address);
  return addresses;
}

struct Build {
  std::string name;
  std::string command;     // the compiler and its flags
  std::string then = ":";  // more commands, in which the program is $0
  std::string argument = "main";
};

void PrintTo(const Build& build, std::ostream* out) { *out << build.name; }

class Walker : public testing::Test {
 protected:
  std::string compile(const Build& build) const {
    const std::string sources = source_path("tests/stacks/programs/");
    output_of(
        {"sh", "-ec",
         fmt::format(R"({} -pthread -o "$0" "$1"stepped.c "$1"kernels.S; {})", build.command, build.then),
         dir_ / "stepped", sources});
    return dir_ / "stepped";
  }

  TempDir dir_;
};

class EachInstruction : public Walker, public testing::WithParamInterface<Build> {};

TEST_P(EachInstruction, HasItsTrueStack) {
  Stepper program({compile(GetParam()), GetParam().argument});
  ProcessCode process(program.pid());
  const WalkedStack first = process.walk(program.registers(), StackMemory::of_thread(program.tid()));
  const Strings names = process.names_of(first);
  ASSERT_EQ(first.end, WalkEnd::kRoot) << testing::PrintToString(names);
  ASSERT_THAT(names, Contains(testing::StartsWith("never_returns")));
  ASSERT_THAT(
      names.back(),
      testing::MatchesRegex(GetParam().argument == "main" ? "_start" : "_*clone3?|thread_start|.*libc.so.*"));
  for (size_t index = first.frames.size() - 1; index > 0; --index)
    program.add_caller(first.frames[index].address, first.frames[index].sp);

  int steps = 0;
  for (int wrong = 0; wrong < 5 && program.step(); ++steps) {
    const std::vector<char> copy = program.copy_stack(kLargestCopy);
    const WalkedStack stack =
        process.walk(program.registers(), StackMemory::of_copy(program.registers().sp(), copy));
    if (stack.end == WalkEnd::kRoot && addresses_of(stack) == program.true_addresses()) continue;
    ++wrong;
    const collector::PlacedModule* placed = process.code.module(stack.frames.at(0).module);
    ADD_FAILURE() << fmt::format("at {:#x}, with end {}: {}\n{:x}\nand not\n{:x}",
                                 stack.frames[0].address - (placed ? placed->start : 0),
                                 static_cast<int>(stack.end), fmt::join(process.names_of(stack), " "),
                                 fmt::join(addresses_of(stack), " "),
                                 fmt::join(program.true_addresses(), " "));
  }
  EXPECT_GT(steps, 1000);
}

const std::string kNoTables = " -fno-asynchronous-unwind-tables -fno-unwind-tables";

INSTANTIATE_TEST_SUITE_P(
    Builds, EachInstruction,
    testing::Values(
        Build{"Plain", "cc -O2"}, Build{"FixedAddress", "cc -O2 -no-pie -fno-pie", ":", "thread"},
        Build{"StaticGlibc", "cc -O2 -static"},
        Build{"StaticGlibcThread", "cc -O2 -static-pie", ":", "thread"},
        Build{"StaticMusl", "musl-gcc -O2 -static"}, Build{"DynamicMusl", "musl-gcc -O2"},
        Build{"StaticMuslThread", "musl-gcc -O2 -static", ":", "thread"},
        Build{"DynamicMuslThread", "musl-gcc -O2", ":", "thread"},
        Build{"NoIndex", "cc -O2 -Wl,--no-eh-frame-hdr"}, Build{"DebugFrame", "cc -O2 -g -gz" + kNoTables},
        Build{"DebugFile", "cc -O2 -g" + kNoTables,
              R"(objcopy --only-keep-debug "$0" "$0.debug"; objcopy -S --add-gnu-debuglink="$0.debug" "$0")"},
        Build{"NoTables", "cc -O2" + kNoTables}, Build{"NoTablesUnoptimised", "cc -O0" + kNoTables},
        Build{"NoTablesSmall", "cc -Os " GYRE_HARDENING + kNoTables},
        Build{"NoTablesClang", "clang -O2 -fno-omit-frame-pointer" + kNoTables}),
    [](const auto& info) { return info.param.name; });

TEST_F(Walker, CutsAStackWhereItsCopyEnds) {
  const Stepper program({compile({"", "cc -O2"})});
  ProcessCode process(program.pid());
  const cpu::Registers registers = program.registers();
  const WalkedStack whole = process.walk(registers, StackMemory::of_thread(program.tid()));
  ASSERT_GT(whole.frames.size(), 4);
  const std::vector<char> copy = program.copy_stack(whole.frames[2].sp - registers.sp());

  const WalkedStack cut = process.walk(registers, StackMemory::of_copy(registers.sp(), copy, program.tid()));
  EXPECT_EQ(cut.end, WalkEnd::kCut);
  EXPECT_THAT(cut.frames, ElementsAre(whole.frames[0], whole.frames[1], whole.frames[2]));
  EXPECT_EQ(process.walk(registers, StackMemory::of_copy_and_thread(registers.sp(), copy, program.tid())),
            whole);
}

TEST_F(Walker, NeedsOnlyTheMappingsOfAProcessThatHasEnded) {
  std::optional<Stepper> program(std::in_place, Strings{compile({"", "cc -O2"})});
  const pid_t pid = program->pid();
  const cpu::Registers registers = program->registers();
  const std::vector<char> copy = program->copy_stack(kLargestCopy);
  const std::vector<proc::Mapping> mappings = proc::mappings(pid);
  program.reset();

  ProcessCode parent(pid);
  for (const proc::Mapping& mapping : mappings) {
    if (mapping.executable) parent.code.add(mapping);
  }
  std::filesystem::remove(dir_ / "stepped");
  ProcessCode child(pid);
  child.code.copy_from(parent.code);
  const WalkedStack stack = child.walk(registers, StackMemory::of_copy(registers.sp(), copy));
  EXPECT_EQ(stack.end, WalkEnd::kRoot);
  EXPECT_THAT(child.names_of(stack), testing::IsSupersetOf({"raise", "main", "_start"}));

  // Generated code replaces only the page that it is mapped over.
  const uintptr_t page = cpu::page_start(registers.ip());
  child.code.add({.start = page, .end = page + cpu::page_size(), .executable = true, .path = "//anon"});
  EXPECT_EQ(child.code.module_at(page), nullptr);
  ASSERT_NE(child.code.module_at(page - 1), nullptr);
  EXPECT_EQ(child.code.module_at(page + cpu::page_size()), child.code.module_at(page - 1));
}

TEST_F(Walker, SurvivesDamagedTablesAndCode) {
  const std::string path = compile({"", "cc -O2 -g" + kNoTables});
  const std::string file = read_file(path);
  const auto elf = symbols::ElfFile::from_image({file.begin(), file.end()});
  const Elf64_Shdr& code = *elf->section(".text");
  std::mt19937_64 random(1);
  size_t rules_found = 0;
  for (int round = 0; round < 200; ++round) {
    std::vector<char> image(file.begin(), file.end());
    for (const char* name : {".eh_frame_hdr", ".eh_frame", ".debug_frame", ".text"}) {
      const Elf64_Shdr& section = *elf->section(name);
      for (uint64_t left = random() % 8; left > 0; --left)
        image[section.sh_offset + random() % section.sh_size] = static_cast<char>(random());
    }
    const auto damaged = symbols::ElfFile::from_image(std::move(image));
    stacks::ModuleRules rules(*damaged, path, "/");
    for (int site = 0; site < 20; ++site)
      rules_found += rules.site(code.sh_addr + random() % code.sh_size, site % 2 == 0).rules.size();
  }
  EXPECT_GT(rules_found, 2000);
}

// As for a blocked thread, whose frame pointer /proc does not tell.
TEST_F(Walker, FindsAFramePointerThatIsNotKnown) {
  const Stepper program({compile({"", "musl-gcc -O0 -static"})});
  ProcessCode process(program.pid());
  const cpu::Registers all = program.registers();
  const StackMemory memory = StackMemory::of_thread(program.tid());
  const WalkedStack expected = process.walk(all, memory);
  EXPECT_EQ(expected.end, WalkEnd::kRoot);
  EXPECT_EQ(process.walk(cpu::Registers::of_system_call(all.ip(), all.sp(), {}), memory), expected);
}

}  // namespace
}  // namespace gyre::test
