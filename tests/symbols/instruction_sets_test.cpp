// A profile may be opened on a machine with another CPU, so each build reads the code of them all.
#include <gmock/gmock.h>

#include "tests/symbols/subject.h"

namespace gyre::test {
namespace {

struct Library {
  std::string cpu;
  std::string body;  // of `work`, which calls `imported`
  std::string first_instruction;
};

class EveryCpu : public testing::TestWithParam<Library> {};

TEST_P(EveryCpu, HasItsInstructionsAndCalleesRead) {
  const auto& [cpu, body, first_instruction] = GetParam();
  const TempDir directory;
  const std::string path = directory / "a.so";
  const std::string source = ".globl work\n.type work,%function\nwork: " + body + "\n.size work,.-work\n";
  output_of({cpu + "-linux-gnu-as", directory.write("a.s", source), "-o", directory / "a.o"});
  output_of({cpu + "-linux-gnu-ld", "-shared", directory / "a.o", "-o", path});

  const auto object = open_object(path);
  const InstructionSet& instructions = object->instruction_set();
  const uint64_t start = address_of(path, "work");
  const std::string code = object->read(start, object->function_at(start)->size());
  EXPECT_EQ(instructions.name, cpu);
  EXPECT_EQ(object->resolve(start).front().function, "work");

  const std::vector<Instruction> listing = instructions.disassemble(code, start);
  ASSERT_EQ(listing.size(), 4);
  EXPECT_EQ(listing.front().text, first_instruction);
  EXPECT_EQ(listing.back().text, "ret");

  const std::vector<Branch> branches = instructions.find_branches(code, start);
  ASSERT_EQ(branches.size(), 2);
  EXPECT_TRUE(branches[0].is_call);
  EXPECT_EQ(branches[0].end, listing[2].address);
  EXPECT_FALSE(branches[1].goes_on);
  // A sample may be at any instruction of the stub.
  for (const uint64_t offset : {0, 4, 8, 12})
    EXPECT_EQ(object->resolve(branches[0].target + offset).front().function, "imported@plt");
}

INSTANTIATE_TEST_SUITE_P(
    Libraries, EveryCpu,
    testing::Values(Library{"x86_64", "push %rbp; call imported@plt; pop %rbp; ret", "push rbp"},
                    Library{"aarch64", "stp x29, x30, [sp, #-16]!; bl imported; ldp x29, x30, [sp], #16; ret",
                            "stp x29, x30, [sp, #-0x10]!"}),
    [](const testing::TestParamInfo<Library>& info) { return info.param.cpu; });

}  // namespace
}  // namespace gyre::test
