#include "profiler/symbols/elf/elf_file.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/dynamic_symbols.h"
#include "tests/support/files.h"

namespace gyre::test {
namespace {

using symbols::ElfFile;

TEST(ElfFile, FindsTheExportsOfAModuleInAProcess) {
  void* function = dlsym(RTLD_NEXT, "gnu_get_libc_version");
  Dl_info libc{};
  ASSERT_NE(dladdr(function, &libc), 0);
  const auto loaded = ElfFile::in_process(getpid(), reinterpret_cast<uintptr_t>(libc.dli_fbase));
  ASSERT_NE(loaded, nullptr);
  const symbols::DynamicSymbols exports(*loaded);
  EXPECT_EQ(loaded->bias() + exports.find("gnu_get_libc_version").value_or(Elf64_Sym()).st_value,
            reinterpret_cast<uintptr_t>(function));
  EXPECT_FALSE(exports.find("gnu_get_libc_versio"));
  const auto file = ElfFile::open(symbols::open_regular_file(libc.dli_fname));
  EXPECT_EQ(exports.all().entries.view(), file->read_symbols(".dynsym").entries.view());
  EXPECT_EQ(ElfFile::in_process(getpid(), reinterpret_cast<uintptr_t>(function)), nullptr);
}

// Past 65,279 sections, their number is in the first section header.
TEST(ElfFile, TakesManySectionsButNotAllThatASparseFileCanClaim) {
  const TempDir directory;
  const auto open_with = [&](uint64_t sections) {
    struct {
      Elf64_Ehdr header;
      Elf64_Shdr first;
    } start{};
    std::memcpy(start.header.e_ident, ELFMAG "\2\1\1", SELFMAG + 3);
    start.header.e_shoff = sizeof start.header;
    start.header.e_shentsize = sizeof start.first;
    start.first.sh_size = sections;
    const std::string path = directory.write("a.so", {reinterpret_cast<const char*>(&start), sizeof start});
    std::filesystem::resize_file(path, sizeof start.header + sections * sizeof start.first);
    return ElfFile::open(symbols::open_regular_file(path));
  };
  const auto large = open_with(70'000);
  ASSERT_NE(large, nullptr);
  EXPECT_EQ(large->sections().size(), 70'000);
  EXPECT_EQ(open_with(10'000'000), nullptr);
}

}  // namespace
}  // namespace gyre::test
