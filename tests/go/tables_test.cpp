// gyre's reading of Go's function table, held against what Go's runtime reads in it.
#include <elf.h>
#include <fcntl.h>
#include <gmock/gmock.h>

#include <cstring>
#include <sstream>

#include "profiler/symbols/object_file.h"
#include "tests/go/go_programs.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

using symbols::ObjectFile;
using symbols::SourceFrame;

struct Claim {
  bool is_whole;  // or else it has only the innermost frame
  uint64_t offset;
  std::vector<SourceFrame> frames;  // outermost first
};

std::vector<Claim> claims_of(const std::string& program) {
  std::vector<Claim> claims;
  std::istringstream lines(output_of({program, "tables"}));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream text(line);
    Strings fields;
    for (std::string field; std::getline(text, field, '\t');) fields.push_back(field);
    Claim& claim = claims.emplace_back(Claim{fields[0] == "site", std::stoull(fields[1]), {}});
    for (size_t i = fields.size() - 3; i >= 2 && i < fields.size(); i -= 3)
      claim.frames.push_back({fields[i], fields[i + 1], 0, static_cast<uint32_t>(std::stoul(fields[i + 2]))});
  }
  return claims;
}

std::shared_ptr<ObjectFile> open_program(const std::string& path) {
  return ObjectFile::open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path);
}

// Newer runtimes shorten the type arguments of a generic function.
std::string without_type_arguments(const std::string& name) { return name.substr(0, name.find('[')); }

void expect_claims(ObjectFile& object, const std::vector<Claim>& claims) {
  ASSERT_GT(claims.size(), 3000U);
  size_t inlined = 0;
  size_t misplaced = 0;
  for (const Claim& claim : claims) {
    std::vector<SourceFrame> frames = object.resolve(object.first_address() + claim.offset);
    inlined += frames.size() > 1 ? 1 : 0;
    if (!claim.is_whole) frames.erase(frames.begin(), frames.end() - 1);
    ASSERT_EQ(frames.size(), claim.frames.size()) << claim.offset;
    for (size_t i = 0; i < frames.size(); ++i) {
      const SourceFrame& truth = claim.frames[i];
      ASSERT_EQ(without_type_arguments(frames[i].function), without_type_arguments(truth.function));
      // Code from another file than its function's has no line. One function sets all of a package's
      // variables, and now and then the compiler misplaces an instruction.
      if (!claim.is_whole && frames[i].file != truth.file && frames[i].line == 0) {
        misplaced += truth.function.ends_with(".init") ? 0 : 1;
        continue;
      }
      ASSERT_EQ(frames[i].file, truth.file) << truth.function;
      ASSERT_EQ(frames[i].line, truth.line) << truth.function;
    }
  }
  EXPECT_GT(inlined, claims.size() / 20);
  EXPECT_LT(misplaced, claims.size() / 200);
}

class GoBuild : public testing::TestWithParam<std::string> {
 protected:
  const std::string path_ = go_program(GetParam());
  const std::vector<Claim> claims_ = claims_of(path_);
  TempDir directory_;
};

TEST_P(GoBuild, HasTheNamesAndLinesThatItsRuntimeGives) {
  const auto object = open_program(path_);
  expect_claims(*object, claims_);

  const auto frames_of = [&](int site) {
    return object->resolve(object->first_address() + claims_[site].offset);
  };
  const auto named = [](const char* name) { return testing::Field(&SourceFrame::function, name); };
  ASSERT_THAT(frames_of(1), testing::ElementsAre(named("main.(*cart).total"), named("main.(*cart).subtotal"),
                                                 named("main.(*cart).weigh")));
  ASSERT_THAT(frames_of(2), testing::ElementsAre(named("main.(*cart).weigh")));
  EXPECT_EQ(frames_of(0)[0].function_line, frames_of(0)[0].line - 1);
  // A function is the same one where it is inlined.
  EXPECT_EQ(frames_of(1)[2].function_line, frames_of(2)[0].line);
  EXPECT_EQ(frames_of(2)[0].function_line, frames_of(2)[0].line);
}

TEST_P(GoBuild, ReadsTheSameWithoutSymbolsDwarfAndSectionHeaders) {
  output_of({"strip", path_, "-o", directory_ / "stripped"});
  expect_claims(*open_program(directory_ / "stripped"), claims_);

  std::string bytes = read_file(path_);
  Elf64_Ehdr header;
  std::memcpy(&header, bytes.data(), sizeof header);
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  std::memcpy(bytes.data(), &header, sizeof header);
  expect_claims(*open_program(directory_.write("bare", bytes)), claims_);
}

INSTANTIATE_TEST_SUITE_P(, GoBuild,
                         testing::Values("plain", "stripped", "pie", "cgo", "cgo_static", "cgo_pie"),
                         [](const auto& info) { return info.param; });

TEST(GoWithC, HasTheCFunctionsLinesFromDwarf) {
  const std::string table = output_of({"nm", go_program("cgo")});
  const uint64_t address = std::stoull(table.substr(table.find(" T spin_in_c\n") - 16, 16), nullptr, 16);
  const SourceFrame frame = open_program(go_program("cgo"))->resolve(address).front();
  EXPECT_EQ(frame.function, "spin_in_c");
  EXPECT_THAT(frame.file, testing::EndsWith("with_c.c"));
}

}  // namespace
}  // namespace gyre::test
