// The frames of Java, JavaScript, Ruby and PHP. The tests run Debian's runtimes, or those that the variables
// TEST_JAVA, TEST_NODE, TEST_RUBY and TEST_PHP name.
#include <unistd.h>

#include <algorithm>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

using testing::Not;

class Runtimes : public EndToEnd {
 protected:
  static std::string chosen(const char* variable, const std::string& usual) {
    const char* path = std::getenv(variable);
    return path != nullptr ? path : usual;
  }

  std::string source(const std::string& name) const {
    return programs_.copy(source_path("tests/runtimes/programs/" + name));
  }

  Strings java(const std::string& name, const Strings& options = {}) const {
    output_of({"javac", "--release", "17", "-J-XX:TieredStopAtLevel=1", source(name + ".java")});
    return Strings{chosen("TEST_JAVA", "java"), "-XX:-UsePerfData", "-cp", programs_ / ""} + options +
           Strings{name};
  }

  // A script's frames explain the time of its interpreter, so the summary asks for no debug package.
  Profile script_profile_of(const Strings& command, const Strings& flags = {}) const {
    const RunResult result = run(record(flags) + command, as_user());
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_THAT(result.err, Not(HasSubstr("debug packages")));
    return read_profile(output());
  }
};

struct Job {
  std::string language, file;
  std::array<std::string, 3> parts;  // which take a half, a third and a sixth of its time
  std::string burn, sleeper;
};

void PrintTo(const Job& job, std::ostream* out) { *out << job.language; }

class EachRuntime : public Runtimes, public testing::WithParamInterface<Job> {
 protected:
  Strings command() const {
    const Job& job = GetParam();
    if (job.language == "Java") return java("Split");
    if (job.language == "JavaScript") return {chosen("TEST_NODE", "node"), source(job.file)};
    return {job.language == "Ruby" ? chosen("TEST_RUBY", "ruby") : chosen("TEST_PHP", "php"),
            source(job.file)};
  }

  void expect_shares(const Profile& profile) const {
    const Job& job = GetParam();
    const Samples burning = profile.samples().running().under(job.burn);
    EXPECT_THAT(burning.cpu_ms(), is_about(1200));
    for (size_t part = 0; part < job.parts.size(); ++part)
      EXPECT_NEAR(burning.under(job.parts[part]).cpu_ms() / burning.cpu_ms(), (3 - part) / 6.0, 0.05)
          << job.parts[part];
    const auto has_gap = [](const Sample& sample) {
      return sample.stack->find("unnamed code") != nullptr ||
             sample.stack->find("[unwinding failed]") != nullptr;
    };
    EXPECT_LT(burning.where(has_gap).count(), burning.count() * 0.03);
  }
};

INSTANTIATE_TEST_SUITE_P(
    , EachRuntime,
    testing::Values(Job{"Java",
                        "Split.java",
                        {"Split.parse", "Split.compute", "Split.render"},
                        "Split.burn",
                        "Split.holdUp"},
                    Job{"JavaScript", "split.js", {"parse", "compute", "render"}, "burn", "nap"},
                    Job{"Ruby", "split.rb", {"parse", "compute", "render"}, "burn", "nap"},
                    Job{"PHP", "split.php", {"Job::parse", "compute", "render"}, "burn", "nap"}),
    [](const auto& info) { return info.param.language; });

TEST_P(EachRuntime, GivesFunctionsTheirTimesLinesAndWaits) {
  const Job& job = GetParam();
  const Profile profile = script_profile_of(command());
  expect_shares(profile);
  EXPECT_GT(profile.samples().under(job.sleeper).ms(), 200);

  const Samples first = profile.samples().running().under(job.parts[0]).under(job.burn);
  const bool has_lines = job.language != "JavaScript";
  const int line = has_lines ? line_of(job.file, " parses") : line_of(job.file, "function parse");
  const auto is_right = [&](const Sample& sample) {
    const Frame& frame = *sample.stack->find(job.parts[0]);
    return frame.category == job.language && frame.library.ends_with(job.file) &&
           (has_lines ? frame.line == line
                      : frame.location.find(":" + std::to_string(line) + ")") != std::string::npos);
  };
  EXPECT_EQ(first.where(is_right).count(), first.count());
}

TEST_P(EachRuntime, DoesSoUnderAnAttach) {
  Process process(command() + Strings{"wait"}, as_user());
  expect_shares(attach_to({&process}));
}

TEST_P(EachRuntime, DoesSoFromOutside) { expect_shares(script_profile_of(command(), {"--mode", "outside"})); }

TEST_F(Runtimes, JavaHasTiersInlinedMethodsAndLocks) {
  const Profile profile = script_profile_of(
      java("Split", {"-Xbatch", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"}));
  const Samples mixing = profile.samples().running().under("Split.burn").under("Split.mix");
  const auto runs_as = [&](const std::string& function, const std::string& tier) {
    return mixing.under(function)
        .where([&](const Sample& sample) { return sample.stack->find(function)->subcategory == tier; })
        .count();
  };
  EXPECT_EQ(runs_as("Split.main", "Interpreted"), mixing.count());
  EXPECT_GT(runs_as("Split.mix", "C2") + runs_as("Split.mix", "Inlined"), mixing.count() / 2);
  EXPECT_GT(runs_as("Split.step", "Inlined"), mixing.count() / 4);
  const std::string report = output_of({installation_.gyre(), "report", output(), "--json"});
  for (const char* waiter : {"Split.enterMonitor", "Split.takeLock"})
    EXPECT_THAT(report, HasSubstr(std::string("lock first waited for in ") + waiter));
}

TEST_F(Runtimes, JavaKeepsItsNamesThroughUnloadingDeoptimisationAndOverflow) {
  const Profile profile = script_profile_of(
      java("Turmoil", {"-Xss256k"}) + Strings{chosen("TEST_JAVA_SECONDS", "2")}, {"-i", "100us"});
  const Samples all = profile.samples().running();
  EXPECT_GT(all.under("Turmoil.callLeft").under("Turmoil$Left.left").count(), 0);
  EXPECT_GT(all.under("Turmoil.descend").count(), 0);
  EXPECT_EQ(all.under("Turmoil.callLeft").under("Turmoil$Rite.rite").count(), 0);
  EXPECT_EQ(all.under("Turmoil.callRite").under("Turmoil$Left.left").count(), 0);
}

TEST_F(Runtimes, AProgramOfDotNetIsAskedForItsMapInADirectoryThatGoes) {
  const std::string shell = programs_.copy("/usr/bin/dash");
  const Strings command = {
      shell, "-c",
      R"([ "$DOTNET_PerfMapEnabled" = 2 ] && cd "$DOTNET_PerfMapJitDumpPath" && : >jit && printf %s "$PWD")"};
  EXPECT_EQ(run(record() + command, as_user()).out, "");
  programs_.write("dash.runtimeconfig.json", "{}");
  const std::string directory = run(record() + command, as_user()).out;
  EXPECT_THAT(directory, HasSubstr("gyre-code-"));
  EXPECT_NE(access(directory.c_str(), F_OK), 0);
  EXPECT_EQ(run(record({"--runtimes", "off"}) + command, as_user()).out, "");
}

TEST_F(Runtimes, OneThatIsNotReadGetsAdviceOfItsOwn) {
  const RunResult result = run(record() + Strings{"perl", "-e", "$x++ for 1..5e6"}, as_user());
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("the frames of Perl are missing"), Not(HasSubstr("debug packages"))));
}

}  // namespace
}  // namespace gyre::test
