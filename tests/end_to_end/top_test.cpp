// `gyre top` in a real terminal, which is tmux's.
#include <csignal>

#include "platform/process/proc.h"
#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

using testing::ContainsRegex;

class Top : public EndToEnd {
 protected:
  void TearDown() override {
    if (has_terminal_) tmux({"kill-server"});
    EndToEnd::TearDown();
  }

  std::string tmux(const Strings& words) const {
    return output_of(Strings{"tmux", "-u", "-f", "/dev/null", "-S", programs_ / "tmux"} + words,
                     as_user({"SHELL=/bin/sh"}));
  }

  // The shell then says whether the terminal has its old modes.
  void open_terminal(const Strings& arguments) {
    const std::string script = R"sh(echo before; modes=$(stty -g); "$@"; status=$?
      for try in $(seq 100); do [ "$modes" = "$(stty -g)" ] && break; sleep 0.1; done
      [ "$modes" = "$(stty -g)" ] && touch restored; echo "$status" >status; exec cat)sh";
    tmux(Strings{"new-session", "-d", "-x", "100", "-y", "24", "sh", "-c", script, "sh", installation_.gyre(),
                 "top"} +
         arguments);
    has_terminal_ = true;
  }

  std::string screen() const { return tmux({"capture-pane", "-p"}); }
  void press(const Strings& keys) const { tmux(Strings{"send-keys"} + keys); }

  testing::AssertionResult shows(const testing::Matcher<std::string>& matcher) const {
    if (eventually([&] { return matcher.Matches(screen()); }, 20)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << screen();
  }

  void expect_restored(const std::string& status) const {
    ASSERT_TRUE(eventually([&] { return exists(dir_ / "status") && !read_file(dir_ / "status").empty(); }));
    EXPECT_EQ(read_file(dir_ / "status"), status + "\n");
    EXPECT_TRUE(exists(dir_ / "restored"));
    EXPECT_TRUE(eventually([&] {
      return tmux({"display", "-p", "#{alternate_on} #{cursor_flag}"}) == "0 1\n";
    }));
    EXPECT_THAT(screen(), testing::StartsWith("before\n"));
  }

  bool has_terminal_ = false;
};

TEST_F(Top, HasAKeyForEachView) {
  open_terminal({"--alloc", "on", "--", program("examples/slow_lock_server"), "100000000"});
  ASSERT_TRUE(shows(ContainsRegex(
      "CPU time in your code.*Mostly at *\n[^\n]*rank_best_sellers\\(\\) +slow_lock_server.cpp:55")));
  press({"Enter"});
  EXPECT_TRUE(shows(ContainsRegex("callers of shop::Catalog::rank_best_sellers.*\n[^\n]*record_sale")));
  press({"Left", "o"});
  EXPECT_TRUE(shows(ContainsRegex("CPU time in all code.*std::")));
  press({"o", "w"});
  EXPECT_TRUE(shows(ContainsRegex("Waits in your code.*price_of")));
  press({"/", "P", "r", "i", "c", "e", "Enter"});
  EXPECT_TRUE(
      shows(AllOf(HasSubstr("matching 'Price'"), HasSubstr("price_of"), Not(HasSubstr("record_sale")))));
  press({"Left", "m", "m"});
  EXPECT_TRUE(shows(ContainsRegex("Allocated memory in your code.*iB [^\n]*shop::")));
  press({"c", "t"});
  EXPECT_TRUE(shows(ContainsRegex("CPU time by thread.*worker-")));
  press({"Enter"});
  EXPECT_TRUE(shows(HasSubstr(", in thread worker-")));

  press({"s"});
  ASSERT_TRUE(shows(HasSubstr("Saved gyre-top-")));
  ASSERT_THAT(dir_.list(), testing::SizeIs(1));
  EXPECT_GT(read_profile(dir_ / dir_.list()[0]).samples().under("shop::Catalog::rank_best_sellers()").count(),
            0);
  press({"q"});
  expect_restored("0");
}

TEST_F(Top, JoinsARecordingAndLeavesItWhole) {
  Process process(puppet({"a=300", "say=ready", "wait", "b=100"}), preloaded());
  process.await_out("ready");
  open_terminal({"--window", "1m", std::to_string(process.pid())});
  EXPECT_TRUE(shows(HasSubstr("burn_a")));
  EXPECT_EQ(process.finish().status, 0);
  EXPECT_TRUE(shows(AllOf(HasSubstr("burn_a"), HasSubstr("has ended"))));
  press({"q"});
  expect_restored("0");
  EXPECT_THAT(ms_in(read_profile(output()), "burn_b"), is_about(100));
}

TEST_F(Top, KeepsACommandsOutputAndStatusForTheEnd) {
  open_terminal(Strings{"--"} + puppet({"say=hello", "a=200", "exit=7"}));
  EXPECT_TRUE(shows(AllOf(HasSubstr("burn_a"), HasSubstr("has ended"), Not(HasSubstr("\nhello")))));
  press({"q"});
  expect_restored("7");
  EXPECT_THAT(screen(), HasSubstr("\nhello\n"));
}

class TopSignalled : public Top, public testing::WithParamInterface<int> {};

TEST_P(TopSignalled, RestoresTheTerminalAndEndsItsAttach) {
  Process process(puppet({"say=ready", "a=100000"}), as_user());
  process.await_out("ready");
  open_terminal({std::to_string(process.pid())});
  ASSERT_TRUE(shows(HasSubstr("burn_a")));
  const pid_t shell = std::stoi(tmux({"display", "-p", "#{pane_pid}"}));
  kill(proc::children(shell, {shell}).at(0), GetParam());
  expect_restored(GetParam() == SIGKILL ? "137" : "0");
  await_no_collector();
  EXPECT_TRUE(process.running());
}

INSTANTIATE_TEST_SUITE_P(Top, TopSignalled, testing::Values(SIGTERM, SIGKILL));

TEST_F(Top, PrintsOneTableInAPipe) {
  Process process(puppet({"a=300", "say=ready", "b=100000"}), preloaded());
  process.await_out("ready");
  const std::string table =
      output_of({installation_.gyre(), "top", "--window", "500ms", std::to_string(process.pid())}, as_user());
  EXPECT_THAT(table, AllOf(HasSubstr("in the last 500 ms"), ContainsRegex("% +burn_b +puppet.cpp"),
                           Not(HasSubstr("burn_a")), Not(HasSubstr("\x1b"))));
  process.signal(SIGKILL);

  const RunResult missing = run({installation_.gyre(), "top", "--", "no such program"}, as_user());
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.err, is_one_line_with({"cannot run no such program"}));
}

}  // namespace
}  // namespace gyre::test
