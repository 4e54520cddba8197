#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/installation.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string shell(const TempDir& directory, const std::string& command) {
  return output_of({"sh", "-ec", command}, {.cwd = directory.path(), .timeout_seconds = 150});
}

void make_package(const TempDir& directory, const std::string& generator) {
  shell(directory, fmt::format("umask 077; cpack -G {} -B . --config '{}'; rm -r _CPack_Packages", generator,
                               build_path("CPackConfig.cmake")));
}

constexpr const char* kProgram = R"(#include <gyre/gyre.h>
#include <time.h>
__attribute__((noinline)) void keep_busy(void) {
  while (clock() < CLOCKS_PER_SEC / 5) for (volatile int i = 0; i < 100000; ++i) {}
}
int main(void) {
  gyre_marker("from the header", "");
  keep_busy();
}
)";

void expect_it_profiles(const TempDir& directory, const std::string& prefix) {
  directory.write("app.c", kProgram);
  shell(directory, fmt::format("cc -I'{}/include' app.c -o app", prefix));
  const auto expect_profile = [&](const Strings& command, const std::string& file, const Strings& env) {
    const RunResult result = run(command, {.env = env, .cwd = directory.path(), .unprivileged = true});
    ASSERT_EQ(result.status, 0) << result;
    EXPECT_THAT(read_file(directory / file), AllOf(HasSubstr("keep_busy"), HasSubstr("from the header")));
  };
  expect_profile({prefix + "/bin/gyre", "record", "-o", "recorded.json", "--", "./app"}, "recorded.json", {});
  expect_profile(
      {"./app"}, "preloaded.json",
      {"LD_LIBRARY_PATH=" + prefix + "/lib", "LD_PRELOAD=libgyre.so", "GYRE_OUTPUT=preloaded.json"});
}

// Builds a C project that gets the target gyre::gyre by `lines`.
void expect_cmake_consumer_builds(const TempDir& directory, const std::string& lines,
                                  const std::string& options) {
  directory.write("app.c", kProgram);
  directory.write("CMakeLists.txt", fmt::format(R"(cmake_minimum_required(VERSION 3.22)
project(app C)
{}
add_executable(app app.c)
target_link_libraries(app PRIVATE gyre::gyre)
)",
                                                lines));
  shell(directory,
        fmt::format("cmake -G Ninja -S . -B build {} && cmake --build build && build/app", options));
}

TEST(Deb, NeedsOnlyLibcAndProfilesWhenUnpacked) {
  const TempDir directory;
  make_package(directory, "DEB");
  EXPECT_THAT(shell(directory, "dpkg-deb --field gyre_*.deb Depends"), testing::MatchesRegex("libc6[^,]*\n"));
  EXPECT_THAT(shell(directory, "dpkg-deb --contents gyre_*.deb"),
              AllOf(HasSubstr(" ./usr/lib/libgyre.so\n"), HasSubstr(" ./usr/share/man/man1/gyre.1.gz\n"),
                    Not(HasSubstr("---"))));
  shell(directory, "dpkg-deb --extract gyre_*.deb root && chmod a+rx root");
  expect_it_profiles(directory, directory / "root/usr");
}

TEST(Archive, ProfilesAndGivesTheHeaderWhereverItIsMoved) {
  const TempDir directory;
  make_package(directory, "TGZ");
  shell(directory, "tar xf gyre-*.tar.gz && rm gyre-*.tar.gz && mv gyre-* moved");
  expect_it_profiles(directory, directory / "moved");
  EXPECT_EQ(shell(directory, fmt::format("grep -rlIF '{}' moved || true", build_path(""))), "");

  const std::string version = shell(directory, "moved/bin/gyre --version").substr(5);
  const std::string pkg_config = "PKG_CONFIG_LIBDIR=$PWD/moved/share/pkgconfig pkg-config gyre";
  EXPECT_EQ(shell(directory, pkg_config + " --modversion"), version);
  EXPECT_THAT(shell(directory, fmt::format("cc -M app.c $({} --cflags --libs)", pkg_config)),
              HasSubstr(directory / "moved/"));
  expect_cmake_consumer_builds(directory, "find_package(gyre " + version + " REQUIRED)",
                               "-DCMAKE_PREFIX_PATH=$PWD/moved");
  EXPECT_THAT(read_file(directory / "build/build.ninja"), HasSubstr(directory / "moved/include"));
}

TEST(Archive, IsSmallAndHasAStaticCommandWithItsNotices) {
  const TempDir directory;
  make_package(directory, "TGZ");
  EXPECT_LT(std::stol(shell(directory, "stat -c %s gyre-*.tar.gz")), 10'000'000);
  shell(directory, "tar xf gyre-*.tar.gz --strip-components=1");
  EXPECT_THAT(shell(directory, "readelf --program-headers --dynamic bin/gyre"),
              AllOf(HasSubstr("LOAD"), Not(HasSubstr("INTERP")), Not(HasSubstr("NEEDED"))));
  EXPECT_THAT(read_file(directory / "share/doc/gyre/NOTICES"),
              AllOf(HasSubstr("======== libdw-dev"), HasSubstr("======== libc6-dev"),
                    HasSubstr("======== rapidjson-dev"), HasSubstr("GNU LESSER GENERAL PUBLIC LICENSE"),
                    Not(HasSubstr("NO LICENCE WAS FOUND"))));
}

TEST(FetchContent, GivesTheHeaderAndNothingElse) {
  const TempDir directory;
  // A repository of the files as they are now, committed or not.
  shell(directory,
        fmt::format("mkdir origin && cd origin && git init -q -b main && (cd '{}' && tar c CMakeLists.txt "
                    "cmake platform json profiler tests) "
                    "| tar x && git add . && git -c user.name=test -c user.email=test commit -qm All",
                    source_path("")));
  expect_cmake_consumer_builds(
      directory,
      fmt::format("include(FetchContent)\nFetchContent_Declare(gyre GIT_REPOSITORY file://{} GIT_TAG main)\n"
                  "FetchContent_MakeAvailable(gyre)",
                  directory / "origin"),
      "");
  EXPECT_THAT(read_file(directory / "build/CMakeCache.txt"),
              AllOf(Not(HasSubstr("CMAKE_CXX_COMPILER")), Not(HasSubstr("PKG_CONFIG")),
                    Not(HasSubstr("BUILD_TESTING")), HasSubstr("CMAKE_BUILD_TYPE:STRING=\n")));
}

TEST(Manual, HasEveryFlagAndVariableAndNoMistakes) {
  const Installation installed;
  const RunResult page = run({"man", "--warnings", "-M", installed.prefix() + "/share/man", "gyre"},
                             {.env = {"MANWIDTH=200", "LC_ALL=C"}});
  EXPECT_EQ(page.err, "");
  EXPECT_THAT(page.out, AllOf(HasSubstr("gyre heap summary"), HasSubstr("GYRE_INTERVAL"),
                              Not(HasSubstr("gyre completion"))));
  for (const char* command : {"record", "view", "report"}) {
    const std::string help = output_of({installed.gyre(), command, "--help"});
    for (size_t at = 0; (at = help.find("--", at + 1)) != std::string::npos;) {
      EXPECT_THAT(page.out,
                  HasSubstr(help.substr(at, help.find_first_not_of("-abcdefghijklmnopqrstuvwxyz", at) - at)));
    }
  }
}

TEST(Completion, WorksInBashAndZsh) {
  const Installation installed;
  const TempDir directory;
  directory.write("profile.json", "");
  shell(directory, "mkdir project");
  const RunOptions options = {.env = {"TERM=dumb"}, .cwd = directory.path()};
  for (const auto& [line, word] :
       std::vector<std::pair<std::string, std::string>>{{"gyre vie", "view"},
                                                        {"gyre heap summ", "summary"},
                                                        {"gyre view --no-o", "--no-open"},
                                                        {"gyre view prof", "profile.json"},
                                                        {"gyre view --source-dir pro", "project"},
                                                        {"gyre report --format fol", "folded"},
                                                        {"gyre report --format=fol", "folded"},
                                                        {"gyre record -i 1ms --cloc", "--clock"},
                                                        {"gyre record --clock ti", "timer"},
                                                        {"gyre record --start sig", "signal:USR2"},
                                                        {"gyre record -o prof", "profile.json"},
                                                        {"gyre record --clock=timer -- sha512s", "sha512sum"},
                                                        {"gyre record -i 1ms cat prof", "profile.json"}}) {
    const std::string bash = output_of({"bash", source_path("tests/package/complete.bash"),
                                        installed.prefix() + "/share/bash-completion/completions/gyre", line},
                                       options);
    EXPECT_THAT(bash, ContainsRegex("^(" + word + "\n)+$")) << line;
    const std::string zsh = output_of({"zsh", source_path("tests/package/complete.zsh"),
                                       installed.prefix() + "/share/zsh/vendor-completions", line},
                                      options);
    EXPECT_THAT(zsh, testing::StartsWith(line.substr(0, line.find_last_of(" =") + 1) + word));
  }
}

}  // namespace
}  // namespace gyre::test
