// What libgyre.so brings into a process.
#include <gmock/gmock.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "platform/cpu/symbol_versions.h"
#include "profiler/agent/linking/wrapped_functions.h"
#include "tests/support/files.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

Strings lines_of(const std::string& text) {
  Strings lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Strings symbols(const std::string& which) {
  return lines_of(
      output_of({"nm", "--dynamic", which, "--just-symbols", "--without-symbol-versions", libgyre_path()}));
}

// The linker holds the other imports to linking/libc_imports.txt. One of any later version would keep the
// program from starting under an older glibc.
TEST(Library, ImportsOnlyWhatEveryGlibcHas) {
  const Strings optional = {"_dl_find_object", "getauxval", "__pthread_register_cancel",
                            "__pthread_unregister_cancel", "__pthread_unwind_next",
                            // From the compiler's start files.
                            "_ITM_deregisterTMCloneTable", "_ITM_registerTMCloneTable"};
  const Strings imports = lines_of(output_of({"nm", "--dynamic", "--undefined-only", libgyre_path()}));
  EXPECT_THAT(imports, testing::Contains(testing::EndsWith(" w _dl_find_object")));
  for (const std::string& line : imports) {
    if (line.ends_with("@" GYRE_FIRST_GLIBC_VERSION)) continue;
    EXPECT_THAT(line, testing::HasSubstr(" w "));
    EXPECT_THAT(optional, testing::Contains(line.substr(line.rfind(' ') + 1)));
  }
  const std::string versions = output_of({"readelf", "--version-info", libgyre_path()});
  EXPECT_THAT(
      versions.substr(versions.find("Version needs")),
      testing::AllOf(testing::HasSubstr("contains 1 entry"), testing::HasSubstr("libc.so.6  Cnt: 1\n"),
                     testing::HasSubstr("Name: " GYRE_FIRST_GLIBC_VERSION " ")));
}

TEST(Library, ExportsOnlyItsWrappersAndTheApi) {
  // clang-format off
  Strings expected = {
      "gyre_get_api", "gyre_arrive", "gyre_catch_up", "gyre_settle", "gyre_sandbox_gate", "gyre_transfer_rest",
      "__asan_default_options", "__gmon_start__", "__libc_start_main", "stdin",
      // The allocator.
      "aligned_alloc", "calloc", "free", "malloc", "memalign", "posix_memalign", "pvalloc", "realloc", "valloc",
      // The second versions of these, and the names of all versions.
      "timer_create", "GLIBC_2.34", "GYRE",
#ifdef __aarch64__
      "GLIBC_2.17"};
#else
      "posix_spawn", "posix_spawnp", "GLIBC_2.2.5", "GLIBC_2.3.3", "GLIBC_2.15"};
#endif
  // clang-format on
  expected.insert(expected.end(), std::begin(agent::kWrappedFunctions), std::end(agent::kWrappedFunctions));
  EXPECT_THAT(symbols("--defined-only"), testing::UnorderedElementsAreArray(expected));
}

// Arithmetic would raise the program's floating-point flags, or trap where it has unmasked them. Markers only
// copy their doubles, and the conversion of a frame's number is exact.
TEST(Library, DoesNoFloatingPointArithmetic) {
  const std::string code = output_of({"objdump", "--disassemble", "--no-show-raw-insn", libgyre_path()});
  std::set<std::string> mnemonics;
  for (const std::string& line : lines_of(code)) {
    if (const size_t tab = line.find('\t'); tab != line.npos)
      mnemonics.insert(line.substr(tab + 1, line.find_first_of(" \t", tab + 1) - tab - 1));
  }
#ifdef __aarch64__
  mnemonics.erase("fmov");
  const auto is_arithmetic = testing::MatchesRegex("f.*|[su]cvtf");
  const char* const conversion = "scvtf";
#else
  const char* const conversion = "cvtsi2sd";
  const auto is_arithmetic = testing::MatchesRegex(
      "v?(add|sub|mul|div|sqrt|min|max|round|u?comi|cmp[a-z]*)[sp][sd]|v?cvt.*|vfn?m.*|f(i?(add|sub|mul|div|"
      "ld|st)|u?com).*");
#endif
  EXPECT_THAT(mnemonics, testing::Contains(is_arithmetic));
  mnemonics.erase(conversion);
  EXPECT_THAT(mnemonics, testing::Each(testing::Not(is_arithmetic)));
}

TEST(Library, NeedsOnlyLibc) {
  Strings paths = lines_of(output_of({"readelf", "--dynamic", libgyre_path()}));
  std::erase_if(paths, [](const std::string& line) {
    return !line.ends_with(']') || line.find("(SONAME)") != line.npos;
  });
  EXPECT_THAT(paths, testing::ElementsAre(testing::HasSubstr("[libc.so.6]")));
}

// Checks every `#include "..."` of the sources under `directory`.
void expect_includes(const std::string& directory, const Strings& allowed) {
  size_t seen = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path(directory))) {
    if (entry.path().extension() != ".cpp" && entry.path().extension() != ".h") continue;
    for (const std::string& line : lines_of(read_file(entry.path()))) {
      if (!line.starts_with("#include \"")) continue;
      ++seen;
      // This part of a CPU's folder reads another process, and is not in libgyre.so.
      const bool is_for_tracer =
          directory == "platform/cpu/" && entry.path().parent_path().filename() == "trace";
      if (is_for_tracer && line.starts_with("#include \"platform/process/")) continue;
      const auto permits = [&](const std::string& prefix) {
        return line.starts_with("#include \"" + prefix);
      };
      EXPECT_TRUE(std::ranges::any_of(allowed, permits)) << entry.path() << ": " << line;
    }
  }
  EXPECT_GT(seen, 0) << directory;
}

TEST(Layout, EachPartImportsOnlyWhatItMay) {
  expect_includes("platform", {"platform/"});
  expect_includes("json", {"platform/", "json/"});
  expect_includes("profiler/model", {"platform/", "profiler/model/"});
  expect_includes("profiler/formats",
                  {"platform/", "json/", "profiler/model/", "profiler/symbols/", "profiler/formats/"});
  // Each folder of the reports may import those before it, so they have no cycle.
  Strings below = {"platform/",         "json/",    "profiler/model/", "profiler/symbols/",
                   "profiler/formats/", "embedded/"};
  for (const std::string folder : {"selection/", "tree/", "source/", "output/", "views/", "html/", "diff/"}) {
    below.push_back("profiler/report/" + folder);
    expect_includes(below.back(), below);
  }
  // These are the layers of libgyre.so, from the bottom up. Each may import itself and those before it.
  Strings layers;
  for (const char* layer : {"platform/elf/", "platform/cpu/", "platform/signal_safe/", "platform/unwind/",
                            "profiler/runtimes/", "profiler/buffer/", "profiler/agent/"}) {
    layers.emplace_back(layer);
    Strings allowed = layers;
    if (layers.back() == "platform/cpu/") allowed.emplace_back("platform/error.h");  // for the disassembler
    expect_includes(layer, allowed);
  }
}

TEST(Layout, OnlyTheCpuFolderDependsOnTheCpu) {
  const char* pattern =
      // The CPU's name, flags and instructions.
      R"(x86|X86|amd64|aarch64|cpu/[a-z_]+[0-9]|-m(prfchw|arch|sse|avx)|mmintrin|__builtin_ia32|asm volatile|)"
      // Its registers.
      R"(\bREG_[RE]|\bgregs\b|user_(fp)?regs_struct|\.raw\b|PTRACE_[GS]ET(FP)?REGS|)"
      // Its addresses and pages.
      R"((<<|>>) 47\b|kPage(Size)? = (4096|0x1000)|~uint64_t\{(4095|0xfff)\}|)"
      // Ways into the kernel that newer CPUs lack.
      R"(__vdso_|\bSYS_(access|alarm|arch_prctl|dup2|epoll_(create|wait)|v?fork|l?stat|mkdir|open|pause|)"
      R"(pipe|poll|readlink|rename|select|time|unlink)\b)";
  Strings command = {"grep", "-rnE", pattern};
  for (const char* part : {"CMakeLists.txt", "cmake", "json", "platform", "profiler"})
    command.push_back(source_path(part));
  Strings found = lines_of(output_of(command));  // the CPU's own folder has many
  std::erase_if(found,
                [](const std::string& line) { return line.starts_with(source_path("platform/cpu/")); });
  EXPECT_THAT(found, testing::IsEmpty());
}

}  // namespace
}  // namespace gyre::test
