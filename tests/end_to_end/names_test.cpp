// Frames have the right names, however a program's files are called, loaded or unloaded.
#include <fmt/format.h>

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
    output_of(Strings{"gcc", "-O2", "-fno-optimize-sibling-calls", "-I.", "-I",
                      source_path("profiler/include"), source, "-o", dir_ / name} +
                  flags,
              {.cwd = source_path("tests/end_to_end/programs")});
    return dir_ / name;
  }

  std::string plugin(const std::string& name, const Strings& flags = {}) const {
    return compile("plugin.c", name, Strings{"-g", "-shared", "-fPIC"} + flags);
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
      command.push_back(dir_ / fmt::format("{}/{}", flag, file));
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

// Expects the samples under `entry` in the plugin to have its hidden function, with its source.
void expect_hidden_work(const Samples& samples, const std::string& library) {
  const Samples hidden = samples.under("hidden_work");
  ASSERT_GT(hidden.count(), 0);
  EXPECT_EQ(hidden.count(), samples.under("entry").count());
  for (const Sample& sample : hidden.rows) {
    ASSERT_THAT(sample.stack->find("hidden_work")->file, testing::EndsWith("plugin.c"));
    ASSERT_EQ(sample.stack->find("hidden_work")->library, library);
  }
}

class VanishingLibrary : public FrameNames, public testing::WithParamInterface<std::string> {};

TEST_P(VanishingLibrary, KeepsItsNamesAndLines) {
  const std::string host = compile("vanishing_library.c", "host");
  const bool is_memfd = GetParam() == "memfd" || GetParam() == "closed";
  for (const std::string flag : {"-Wl,--build-id", "-Wl,--build-id=none"}) {
    const std::string library = plugin("plugin.so", {flag});
    for (const std::string when : {"now", "briefly", "forked"}) {
      SCOPED_TRACE(fmt::format("{} {}", flag, when));
      const std::string name = is_memfd ? "memfd:copy.so" : "copy.so";
      const auto is_in_library = [&](const Sample& sample) {
        return std::ranges::count(sample.stack->frames, name, &Frame::library) > 0;
      };
      // On a busy machine, a brief run can pass between the timer's ticks and have no sample to name.
      Profile profile;
      for (int attempt = 0; attempt < 5 && profile.samples().where(is_in_library).count() == 0; ++attempt) {
        // The pipe makes the shell wait for a forked child too.
        profile = profile_of({"sh", "-c", R"("$@" | cat)", "sh", host, library, GetParam(), when});
      }
      expect_hidden_work(profile.samples(), name);
      EXPECT_THAT(profile.notes, IsEmpty());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(FrameNames, VanishingLibrary,
                         testing::Values("memfd", "closed", "unlinked", "replaced"),
                         [](const auto& how) { return how.param; });

TEST_F(FrameNames, OfALibraryThatVanishedBeforeAnAttachAreFoundOrExplained) {
  const std::string host = compile("vanishing_library.c", "host");
  const std::string library = plugin("plugin.so");
  for (const auto& [how, cause] : {std::pair<std::string, std::string>("memfd", ""),
                                   {"closed", "memfd:copy.so: its memfd was closed"},
                                   {"unlinked", "copy.so: its file was deleted"}}) {
    SCOPED_TRACE(how);
    Process target({host, library, how, "asked"}, as_user());
    target.await_out("ready");
    Process recorder({installation_.gyre(), "record", "-o", output(), "-p", std::to_string(target.pid())},
                     as_user());
    recorder.await_err("attached");
    ASSERT_EQ(target.finish().status, 0);
    const RunResult result = recorder.finish();
    ASSERT_EQ(result.status, 0) << result;
    EXPECT_THAT(result.err, Not(HasSubstr("debug packages")));
    const Profile profile = read_profile(output());
    if (cause.empty()) {
      expect_hidden_work(profile.samples(), "memfd:copy.so");
    } else {
      EXPECT_THAT(profile.notes, ElementsAre(HasSubstr(cause)));
      EXPECT_GT(profile.samples().under("entry").count(), 0);
    }
  }
}

TEST_F(FrameNames, SurviveADlcloseInAnotherThread) {
  const Profile profile =
      profile_of({compile("unloading.c", "host"), plugin("staying.so"), plugin("a.so", {"-DHIDDEN=twin_a"}),
                  plugin("b.so", {"-DHIDDEN=twin_b"})},
                 {"GYRE_ALLOC=4K"});
  const Samples worker = profile.thread("worker").samples.running();
  EXPECT_GT(worker.under("hidden_work").count(), 50);
  // A walk can still be lost if it needs a new rule while the thread that is learning one has no CPU.
  EXPECT_LE(worker.under("[unwinding failed]").count(), 0.02 * worker.count());
  std::vector<Marker> blocks = profile.markers();
  std::erase_if(blocks, [](const Marker& marker) { return marker.stack == nullptr; });
  EXPECT_GT(std::ranges::count_if(blocks, [](const Marker& block) { return block.stack->find("worker"); }),
            3995);

  const Samples running = profile.samples().running();
  EXPECT_GT(running.under("first_loader").under("twin_a").count(), 0);
  EXPECT_GT(running.under("second_loader").under("twin_b").count(), 0);
  EXPECT_EQ(running.under("first_loader").under("twin_b").count(), 0);
  EXPECT_EQ(running.under("second_loader").under("twin_a").count(), 0);
}

}  // namespace
}  // namespace gyre::test
