#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "profiler/symbols/object_file.h"
#include "profiler/symbols/source/source_finder.h"
#include "tests/support/firefox_profiler.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

const Strings kNoDisplay = {"DISPLAY=", "WAYLAND_DISPLAY=", "BROWSER="};

// A running `gyre view`, or `gyre record --view`.
struct Viewer {
  explicit Viewer(const Strings& arguments, const Strings& env = kNoDisplay)
      : process(command(arguments), {.env = env}) {
    const std::string printed = process.await_out("symbolServer=");
    const size_t start = printed.find("  http") + 2;
    url = printed.substr(start, printed.find('\n', start) - start);
    server = absl::StrReplaceAll(url.substr(url.find('=') + 1), {{"%3A", ":"}, {"%2F", "/"}});
    root = server.substr(0, server.rfind('/'));
    port = root.substr(root.rfind(':') + 1);
  }

  static Strings command(Strings arguments) {
    if (arguments.front() != "record") arguments.insert(arguments.begin(), "view");
    arguments.insert(arguments.begin(), gyre_path());
    return arguments;
  }

  // The whole response, headers included.
  static std::string fetch(Strings arguments) {
    arguments.insert(arguments.begin(), {"curl", "--noproxy", "*", "--silent", "--include", "--path-as-is"});
    return output_of(arguments);
  }
  std::string post(const std::string& path, const std::string& body) const {
    return fetch({"-d", body, server + path});
  }
  std::string source(const std::string& file) const {
    return post("/source/v1", R"({"file": ")" + file + "\"}");
  }

  Process process;
  std::string url;     // of Firefox Profiler
  std::string server;  // with the secret
  std::string root;    // without it
  std::string port;
};

std::string annotate(const FirefoxProfiler& profiler, const Viewer& viewer, const std::string& function,
                     const std::string& mode) {
  const std::string list = profiler.query({"thread", "functions", "--search", function});
  const size_t start = list.find(" f-") + 1;
  const std::string handle = list.substr(start, list.find_first_not_of("f-0123456789", start) - start);
  return profiler.query({"function", "annotate", handle, "--mode", mode, "--symbol-server", viewer.server});
}

// The function `work` is two `nop`s and a `ret`, and each has a line of its own. The first `nop` is both
// sampled and, as if a signal had come there, a caller; the second is in an inlined call.
constexpr const char* kProfile = R"json({
"meta": {"version": 36, "interval": 1, "startTime": 4e12, "shutdownTime": null, "processType": 0, "product": "app",
  "stackwalk": 1, "presymbolicated": true, "markerSchema": [],
  "categories": [{"name": "Other", "color": "grey", "subcategories": ["Other"]}]},
"libs": [{"start": 1048576, "end": 2097152, "offset": 0, "arch": "x86_64", "name": "app", "debugName": "app",
  "path": "@DIR@/app", "debugPath": "@DIR@/app", "breakpadId": "@BREAKPAD@", "codeId": "@BUILD@"}],
"sources": {"schema": {"id": 0, "filename": 1, "startLine": 2, "startColumn": 3, "sourceMapURL": 4},
  "data": [[null, "@DIR@/app.c", 1, 1, null], [null, "@OTHER@", 1, 1, null]]},
"pausedRanges": [], "processes": [],
"threads": [{"name": "GeckoMain", "processName": "app", "processType": "default", "pid": 1, "tid": 1,
  "registerTime": 0, "unregisterTime": null,
  "stringTable": ["work(int) (app:1)[0]", "helper (app:4)[0]", "Loading", "sys_read (in kernel)", "fib (in JIT)",
                  "other (app:1)[1]", "Mark"],
  "frameTable": {"schema": {"location": 0, "relevantForJS": 1, "innerWindowID": 2, "line": 3, "column": 4,
                            "category": 5, "subcategory": 6, "gyreAddress": 7, "gyreInlineDepth": 8},
    "data": [[0, false, null, 2, null, 0, 0, "@FIRST@", 0], [0, false, null, 3, null, 0, 0, "@SECOND@", 0],
             [1, false, null, 5, null, 0, 0, "@SECOND@", 1], [2, true, null, null, null, 0, 0],
             [3, false, null, null, null, 0, 0, null, 0], [4, false, null, null, null, 0, 0, null, 0],
             [5, false, null, 1, null, 0, 0, "0x100010", 0]]},
  "stackTable": {"schema": {"prefix": 0, "frame": 1},
    "data": [[null, 3], [0, 0], [0, 1], [2, 2], [3, 4], [1, 5], [0, 6]]},
  "samples": {"schema": {"stack": 0, "time": 1, "eventDelay": 2},
    "data": [[1, 1, 0], [1, 2, 0], [1, 3, 0], [3, 4, 0], [3, 5, 0], [4, 6, 0], [5, 7, 0], [5, 8, 0], [6, 9, 0]]},
  "markers": {"schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "category": 4, "data": 5},
    "data": [[6, 2, null, 0, 0, {"type": "Mark",
      "stack": {"tid": 1, "samples": {"schema": {"stack": 0, "time": 1}, "data": [[3, 2]]}}}]]}}]})json";

class View : public testing::Test {
 protected:
  void build(const std::string& instruction) const {
    const std::string code =
        fmt::format(".type work,@function\nwork: {0}; {0}; ret\n.size work,.-work\n", instruction);
    output_of(
        {"cc", "-shared", "-Wl,-z,noexecstack", directory_.write("app.s", code), "-o", directory_ / "app"});
  }

  // `other` is the file of the function of that name.
  std::string write_profile(const std::string& other = "/nowhere/other.c") const {
    build("nop");
    directory_.write("app.c",
                     "work begins\nfirst line\ncall of helper\nhelper begins\ninside caf\xe9 helper\n");
    const std::string id =
        symbols::ObjectFile::open(UniqueFd(open((directory_ / "app").c_str(), O_RDONLY)), "")->build_id();
    const std::string table = output_of({"nm", directory_ / "app"});
    const uint64_t work = 0x100000 + std::stoull(table.substr(table.find(" t work") - 16, 16), nullptr, 16);
    return directory_.write("app.json",
                            absl::StrReplaceAll(kProfile, {{"@DIR@", directory_.path()},
                                                           {"@OTHER@", other},
                                                           {"@BUILD@", id},
                                                           {"@BREAKPAD@", symbols::breakpad_id(id)},
                                                           {"@FIRST@", fmt::format("{:#x}", work)},
                                                           {"@SECOND@", fmt::format("{:#x}", work + 1)}}));
  }

  TempDir directory_;
};

// Self time, then total time, as `function annotate` prints them.
auto has_line(int self, int total, const std::string& text) {
  return ContainsRegex(fmt::format(" {} +{} +{}", self == 0 ? "" : std::to_string(self), total, text));
}

TEST_F(View, ShowsTimeBySourceLineAndByInstruction) {
  const Viewer viewer({write_profile()});
  const FirefoxProfiler profiler(viewer.url, viewer.server);
  EXPECT_THAT(annotate(profiler, viewer, "work", "src"),
              AllOf(has_line(3, 5, "first line"), has_line(0, 3, "call of helper"),
                    has_line(2, 3, "inside caf\uFFFD helper")));
  EXPECT_THAT(annotate(profiler, viewer, "work", "asm"),
              AllOf(has_line(3, 5, "nop"), has_line(2, 3, "nop"), HasSubstr(" ret")));
}

TEST_F(View, ShowsARecordingsHotLineInsideAnInlinedCall) {
  directory_.write("hot.c", R"(#include <time.h>
static inline __attribute__((always_inline)) void spin(void) {
  for (volatile int i = 0; i < 1000000; ++i) {}
}
int main(void) {
  while (clock() < CLOCKS_PER_SEC / 2)
    spin();
})");
  for (const char* placement : {"-pie", "-no-pie"}) {
    output_of({"cc", "-O1", "-g", placement, "hot.c", "-o", "hot"}, {.cwd = directory_.path()});
    Viewer viewer({"record", "--view", "-o", directory_ / "hot.json.gz", "--", directory_ / "hot"});
    const FirefoxProfiler profiler(viewer.url, viewer.server);
    EXPECT_THAT(annotate(profiler, viewer, "spin", "all"),
                AllOf(ContainsRegex(R"( [0-9]{2,} +[0-9]{2,} +for \(volatile)"),
                      ContainsRegex(R"( [0-9]{2,} +spin\(\);)"), HasSubstr("cmp eax, 0xf423f")));
    viewer.process.signal(SIGINT);
    EXPECT_EQ(viewer.process.finish().status, 0);
  }
}

TEST_F(View, ShowsPythonByLineInAChildProcessToo) {
  directory_.write("hot.py", R"(import time
def spin():
    while time.process_time() < 0.4:
        sum(range(100000))
spin())");
  Viewer viewer({"record", "--view", "-o", directory_ / "hot.json.gz", "--", "sh", "-c",
                 "/usr/bin/python3 $0; true", directory_ / "hot.py"});
  const FirefoxProfiler profiler(viewer.url, viewer.server);
  EXPECT_THAT(annotate(profiler, viewer, "spin", "src"),
              ContainsRegex(R"( [0-9]{2,} +[0-9]{2,} +sum\(range)"));
}

TEST_F(View, KeepsEveryFrameWhenTheBinaryHasBeenRebuiltOrDeleted) {
  const std::string profile = write_profile();
  const auto call_tree = [](const FirefoxProfiler& profiler) {
    return output_of({"sed", "-En", R"(s/f-[0-9]+\. ([a-zA-Z]+!)?//p)"},
                     {.input = profiler.query({"thread", "samples-top-down"})});
  };
  const std::string expected = call_tree(FirefoxProfiler(profile));
  EXPECT_THAT(expected,
              AllOf(HasSubstr("Loading"), HasSubstr("helper"), HasSubstr("sys_read"), HasSubstr("fib")));
  build("cld");
  for (int round = 0; round < 2; ++round) {
    const Viewer viewer({profile});
    const FirefoxProfiler profiler(viewer.url, viewer.server);
    EXPECT_EQ(absl::StrReplaceAll(call_tree(profiler), {{" (inl)", ""}}), expected);
    EXPECT_THAT(
        annotate(profiler, viewer, "work", "all"),
        AllOf(has_line(3, 5, "first line"), HasSubstr("gone or has been rebuilt"), Not(HasSubstr("cld"))));
    unlink((directory_ / "app").c_str());
  }
}

TEST_F(View, RefusesRequestsWithoutTheSecretOrFromElsewhere) {
  Viewer viewer({write_profile()});
  const std::string profile = viewer.server + "/profile.json";
  const std::string origin = "https://profiler.firefox.com";
  EXPECT_THAT(
      Viewer::fetch({"-H", "Origin: " + origin, profile}),
      AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("Access-Control-Allow-Origin: " + origin + "\r\n")));
  EXPECT_THAT(Viewer::fetch({"-X", "OPTIONS", "-H", "Origin: " + origin, profile}),
              StartsWith("HTTP/1.1 204"));
  EXPECT_THAT(Viewer::fetch({"-H", "Host: localhost:1", profile}), StartsWith("HTTP/1.1 200"));
  for (const Strings& request :
       std::vector<Strings>{{viewer.root + "/"},
                            {viewer.root + "/profile.json"},
                            {viewer.root + "/" + std::string(32, '0') + "/profile.json"},
                            {"-d", "{}", viewer.root + "/source/v1"},
                            {"-H", "Origin: " + origin + ".example", profile},
                            {"-H", "Origin: null", profile},
                            {"-H", "Host: localhost.example:" + viewer.port, profile},
                            {"-H", "Host:", profile}}) {
    EXPECT_THAT(Viewer::fetch(request), AllOf(StartsWith("HTTP/1.1 403"), Not(HasSubstr("Access-Control"))));
  }
  for (const std::string& path : Strings{"/", "/app.c", "/../" + directory_ / "app.c", "0/profile.json"}) {
    EXPECT_THAT(Viewer::fetch({viewer.server + path}), StartsWith("HTTP/1.1 404"));
  }
  EXPECT_THAT(read_file("/proc/net/tcp"),
              HasSubstr(fmt::format(" 0100007F:{:04X} 00000000:0000 0A", std::stoi(viewer.port))));
  EXPECT_NE(Viewer({directory_ / "app.json"}).server.substr(viewer.root.size()),
            viewer.server.substr(viewer.root.size()));
  viewer.process.signal(SIGINT);
  EXPECT_EQ(viewer.process.finish().status, 0);
}

// Without this, Firefox shows addresses and no names.
TEST_F(View, AllowsTheHeadersThatFirefoxAsksFor) {
  const Viewer viewer({write_profile()});
  EXPECT_THAT(Viewer::fetch({"-X", "OPTIONS", "-H", "Origin: https://profiler.firefox.com", "-H",
                             "Access-Control-Request-Headers: content-type,user-agent",
                             viewer.server + "/symbolicate/v5"}),
              HasSubstr("Access-Control-Allow-Headers: content-type,user-agent\r\n"));
}

TEST_F(View, AdmitsItsOwnViewerHoweverTheUrlIsSpelt) {
  for (const auto& [url, origin] : {std::pair("https://Viewer.Test:443/path/", "https://viewer.test"),
                                    {"http://viewer.test:80", "http://viewer.test"},
                                    {"http://localhost:443/", "http://localhost:443"}}) {
    const Viewer viewer({"--viewer", url, write_profile()});
    EXPECT_THAT(Viewer::fetch({"-H", fmt::format("Origin: {}", origin), viewer.server + "/profile.json"}),
                StartsWith("HTTP/1.1 200"));
  }
}

TEST_F(View, ShowsFoldedStacksAndPprofWithTheirTotals) {
  const std::string folded = directory_.write("stacks.txt", "main;parse 30\nmain;render 12\n");
  output_of({gyre_path(), "report", folded, "-o", directory_ / "a.pb.gz"});
  for (const std::string& path : {folded, directory_ / "a.pb.gz"}) {
    const Viewer viewer({path});
    EXPECT_THAT(FirefoxProfiler(viewer.url, viewer.server).query({"thread", "functions"}),
                AllOf(ContainsRegex("parse[^\n]* 30 "), ContainsRegex("main[^\n]* 42 ")));
  }
}

TEST_F(View, ServesOnlySourceFilesThatTheProfileNames) {
  const std::string key = directory_.write("id_key", "private");
  const std::string unnamed = directory_.write("unnamed.c", "private");
  const std::string binary = directory_.write("binary.c", std::string("private") + '\0');
  ASSERT_EQ(symlink(key.c_str(), (directory_ / "link.c").c_str()), 0);
  ASSERT_EQ(mkfifo((directory_ / "pipe.c").c_str(), 0600), 0);
  const auto refusal = AllOf(HasSubstr(R"({"error":)"), Not(HasSubstr("private")));
  for (const std::string& named :
       {key, binary, directory_ / "link.c", directory_ / "pipe.c", directory_.path()}) {
    const Viewer viewer({write_profile(named)});
    EXPECT_THAT(viewer.source(named), refusal);
    EXPECT_THAT(viewer.source(unnamed), refusal);
    EXPECT_THAT(viewer.source(directory_ / "app.c"), HasSubstr("first line"));
  }
}

TEST_F(View, FindsMovedSourcesUnderSourceDir) {
  const std::string built =
      "/build/" + directory_.path().substr(directory_.path().rfind('/') + 1) + "/other.c";
  directory_.write("other.c", "moved here");
  const std::string profile = write_profile(built);
  EXPECT_THAT(Viewer({profile}).source(built), HasSubstr("--source-dir"));
  const Viewer viewer({"--source-dir", directory_.path(), profile});
  EXPECT_THAT(viewer.source(built), HasSubstr("moved here"));
  viewer.process.await_err(fmt::format("showing {} for {}", directory_ / "other.c", built));
}

TEST_F(View, FindsAMovedBinaryByItsBuildId) {
  const std::string profile = write_profile();
  const TempDir right;
  const TempDir wrong;
  right.copy(directory_ / "app");
  build("cld");
  wrong.copy(directory_ / "app");
  const Viewer viewer({"--source-dir", wrong.path(), "--source-dir", right.path(), profile});
  EXPECT_THAT(annotate(FirefoxProfiler(viewer.url, viewer.server), viewer, "work", "asm"),
              AllOf(has_line(3, 5, "nop"), Not(HasSubstr("cld"))));
}

class SourceDir : public testing::Test {
 protected:
  std::string make(const std::string& name) const {
    std::filesystem::create_directories(std::filesystem::path(top_ / name).parent_path());
    return top_.write(name, "");
  }

  // Where each of a profile's sources is read from.
  Strings locate(const Strings& sources, const std::string& directory) const {
    Strings found;
    for (const std::string& source : sources)
      found.push_back(
          symbols::SourceFinder({sources.begin(), sources.end()}, {top_ / directory}, 0).locate(source));
    return found;
  }

  TempDir top_;
};

TEST_F(SourceDir, NeverShowsTheProgramsFileForADependencysNamesake) {
  const std::string main = make("copy/src/main.rs");
  const std::string lib = make("copy/src/lib.rs");
  const std::string local = make("crates/serde/src/lib.rs");
  EXPECT_EQ(locate({"/ci/app/src/main.rs", "/ci/app/src/lib.rs", local, "/crates/rand/src/lib.rs"}, "copy"),
            Strings({main, lib, local, ""}));
  EXPECT_EQ(locate({"/gone/app/src/lib.rs", local}, "copy"), Strings({lib, local}));
}

TEST_F(SourceDir, StandsForTheDirectoryOfItsOwnName) {
  const std::string lib = make("app/src/lib.rs");
  make("app/src/error.rs");
  EXPECT_EQ(locate({"/ci/app/src/lib.rs", "/a/serde/src/lib.rs", "/a/serde/src/error.rs"}, "app")[0], lib);
  EXPECT_EQ(locate({"/ci/app/src/lib.rs", "/a/serde/src/lib.rs", "/a/serde/src/error.rs"}, "app")[1], "");
}

TEST_F(SourceDir, ComesBeforeTheRecordedPathAndTakesFilesFromSeveralRoots) {
  make("old/other.c");
  EXPECT_EQ(locate({make("new/src/a.c")}, "old"), Strings{top_ / "new/src/a.c"});
  const Strings old = {make("old/src/a.c"), make("old/b é.c"), make("old/lib/c.c"), make("old/d.c")};
  EXPECT_EQ(locate({top_ / "new/src/a.c", "build/b é.c", "lib/c.c", make("new/d.c")}, "old"), old);
}

TEST_F(View, SurvivesMalformedRequests) {
  const Viewer viewer({write_profile()});
  for (const char* path : {"/symbolicate/v5", "/source/v1", "/asm/v1"}) {
    for (const std::string& body :
         Strings{"[]", "{", std::string(8000, '['), R"({"file": 1, "size": [], "debugName": {}})",
                 R"({"jobs": [7, {"memoryMap": [[], 1], "stacks": [[[9, -1], null]]}]})"}) {
      EXPECT_THAT(viewer.post(path, body), ContainsRegex(R"re(\{"(error|results)":)re")) << path << body;
    }
  }
}

TEST_F(View, OpensABrowserOrSaysHowToReachIt) {
  const std::string profile = write_profile();
  const std::string opened = directory_ / "opened";
  chmod(directory_.write("xdg-open", "#!/bin/sh\necho \"$1\" >" + opened + "\n").c_str(), 0755);
  const Strings desktop = {"DISPLAY=:7", "BROWSER=", "PATH=" + directory_.path()};

  const Viewer silent({"--no-open", profile}, desktop);
  silent.process.await_out("ssh -L");
  const Viewer remote({profile}, {"DISPLAY=", "WAYLAND_DISPLAY=", "BROWSER=", "USER=me",
                                  "SUDO_USER=", "SSH_CONNECTION=::1 5 127.0.0.2 2222"});
  remote.process.await_out(fmt::format("ssh -L {0}:127.0.0.1:{0} -N -p 2222 me@127.0.0.2\n", remote.port));
  EXPECT_FALSE(exists(opened));
  const Viewer local({profile}, desktop);
  EXPECT_THAT(local.url, StartsWith("https://profiler.firefox.com/from-url/http%3A%2F%2F127.0.0.1%3A"));
  EXPECT_TRUE(eventually([&] { return exists(opened) && read_file(opened) == local.url + "\n"; }));
  const Viewer forwarded(
      {profile}, {"BROWSER=" + directory_ / "xdg-open --app=%s", "SSH_CONNECTION=::1 5 127.0.0.2 22"});
  forwarded.process.await_out("ssh -L");
  EXPECT_TRUE(eventually([&] { return read_file(opened) == "--app=" + forwarded.url + "\n"; }));
}

TEST_F(View, NamesTheCauseWhenItCannotStart) {
  const std::string profile = write_profile();
  const Viewer first({profile});
  for (const auto& [arguments, message] : std::vector<std::pair<Strings, std::string>>{
           {{directory_ / "absent.json"}, "No such file"},
           {{directory_.write("cut.json", read_file(profile).substr(0, 500))}, "cut.json"},
           {{directory_.write("list.json", "[1]")}, "list.json"},
           {{directory_.write("heap.json", R"({"snapshot": {}, "nodes": []})")}, "heap snapshot"},
           {{"--port", first.port, profile}, "already in use"},
           {{"--port", "70000", profile}, "--port"},
           {{"--source-dir", profile, profile}, "Not a directory"}}) {
    const RunResult result = run(Viewer::command(arguments), {.env = kNoDisplay});
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace gyre::test
