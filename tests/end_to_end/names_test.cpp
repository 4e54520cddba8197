// Frames have the right names, however a program's files are called, loaded or unloaded.
#include <fmt/core.h>

#include <filesystem>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/json.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

class FrameNames : public EndToEnd {
 protected:
  // Builds a file of programs/ into the user's directory.
  std::string compile(const std::string& source, const std::string& name, const Strings& flags = {}) const {
    output_of(Strings{"gcc", "-O2", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-I.", "-I",
                      source_path("profiler/include"), source, "-o", dir_ / name} +
                  flags,
              {.cwd = source_path("tests/end_to_end/programs")});
    return dir_ / name;
  }

  std::string report(const Strings& flags) const {
    return output_of(Strings{installation_.gyre(), "report", output()} + flags);
  }
};

TEST_F(FrameNames, OfFilesAndLabelsChangeNoFunction) {
  const Strings files = {"lib (1)", "a) (in b", "a (in b) (c:1)", "a:12",        "two\nlines\r",
                         "0x10",    "[a] -> b", "a\u2028b",       "a (deleted)", "\xff"};
  const std::string source = dir_.write("a (in b):1\n\xff.c", "#include <plugin.c>\n");
  // With lines and without, since a location has a form for each.
  for (const std::string flag : {"-g", "-g0"}) {
    std::filesystem::create_directory(dir_ / flag);
    const std::string library = compile(source, "library", {flag, "-shared", "-fPIC"});
    Strings command = {compile("odd_names.c", flag + "/app (1)", {flag})};
    Strings expected;
    for (const std::string& file : files) {
      command.push_back(dir_ / (flag + "/" + file));
      std::filesystem::copy_file(library, command.back());
      expected.push_back(file == "\xff" ? "\ufffd" : file);
    }
    profile_of(command);

    const auto summary = parse_json(report({"--json", "--top", "100"}));
    Strings libraries;
    for (const Json& function : summary["functions"].GetArray()) {
      if (text_of(function["name"]) == "hidden_work" && function["library"].IsString() &&
          function["library"].GetStringLength() > 0)
        libraries.push_back(text_of(function["library"]));
    }
    EXPECT_THAT(libraries, testing::UnorderedElementsAreArray(expected)) << flag;
    EXPECT_THAT(
        report({"-f", "folded", "-m", "cpu"}),
        HasSubstr(";main;hidden_work;label (in a\\x0ab)\u200b;label (a:1)[0]\u200b;entry;hidden_work "));

    const auto shown =
        parse_json(FirefoxProfiler(output()).query({"thread", "functions", "--json", "--limit", "500"}));
    Strings names;
    for (const Json& function : shown["functions"].GetArray()) names.push_back(text_of(function["name"]));
    EXPECT_THAT(names, IsSupersetOf({"main", "label (in a\nb)\u200b", "label (a:1)[0]\u200b"})) << flag;
    EXPECT_EQ(std::ranges::count(names, "entry"), files.size()) << flag;
    EXPECT_EQ(std::ranges::count(names, "hidden_work"), files.size() + 1) << flag;  // one is the label
  }
}

TEST_F(FrameNames, OfSystemCallsAreFoundThroughWrappers) {
  for (const std::string flag : {"-fplt", "-fno-plt", "-O0"}) {
    const Samples samples = profile_of({compile("system_calls.c", "calls", {flag})}).samples();
    for (const auto& [function, call] : {std::pair("through_libc", "sys_read"),
                                         {"through_syscall", "sys_pread64"},
                                         {"through_stack", "sys_readv"},
                                         {"past_vdso", "sys_clock_gettime"}}) {
      const Samples in_kernel = samples.under(function).with_leaf_category("Kernel");
      EXPECT_GT(in_kernel.under(call).count(), 0) << flag << " " << function;
      EXPECT_EQ(in_kernel.under("system_call").count(), 0) << flag << " " << function;
    }
  }
}

}  // namespace
}  // namespace gyre::test
