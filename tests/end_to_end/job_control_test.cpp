// Under `gyre record` a command stops and continues as it does without, as an interactive shell sees it.
#include <fmt/format.h>

#include <csignal>

#include "platform/process/proc.h"
#include "tests/end_to_end/terminal.h"

namespace gyre::test {
namespace {

class JobControl : public EndToEnd {
 protected:
  std::string recorded(const std::string& command) const {
    return fmt::format("{} record -o {} -- {}", installation_.gyre(), output(), command);
  }
};

TEST_F(JobControl, ACommandThatStopsItselfGivesThePromptBack) {
  for (const auto& [name, number] : {std::pair("TSTP", SIGTSTP), {"STOP", SIGSTOP}}) {
    Terminal terminal(as_user());
    terminal.type(recorded(fmt::format("sh -c 'kill -{} $$; echo went on; exit 7'", name)));
    EXPECT_EQ(terminal.status(), 128 + number);
    terminal.type("fg");
    EXPECT_EQ(terminal.status(), 7);
    EXPECT_THAT(terminal.screen(), HasSubstr("gyre: wrote"));
  }
}

TEST_F(JobControl, AShellThatSuspendsItselfGetsTheTerminalBack) {
  Terminal terminal(as_user());
  terminal.type(recorded("bash --norc -i"));
  terminal.type("level=inner; suspend");
  EXPECT_EQ(terminal.status(), 128 + SIGSTOP);
  terminal.type("fg");
  terminal.type("test \"$level\" = inner && exit 7");
  EXPECT_EQ(terminal.status(), 7);
}

TEST_F(JobControl, CtrlZStopsTheJobOnlyIfItStopsTheCommand) {
  for (const bool ignores : {false, true}) {
    Terminal terminal(as_user());
    terminal.type(recorded(
        fmt::format("sh -c '{} echo is $((6*7)); read line; exit 7'", ignores ? "trap \"\" TSTP;" : "")));
    terminal.await("is 42");
    terminal.press('\x1a');
    terminal.await("^Z");
    if (!ignores) {
      terminal.await("Stopped");  // until then, the command could still read what is typed
      EXPECT_EQ(terminal.status(), 128 + SIGTSTP);
      terminal.type("fg");
    }
    terminal.type("a line");
    EXPECT_EQ(terminal.status(), 7) << ignores;
  }
}

TEST_F(JobControl, ACommandInAGroupOfItsOwnCanReadTheTerminal) {
  Terminal terminal(as_user());
  terminal.type(recorded("perl -e 'setpgrp; <STDIN>; exit 7'"));
  terminal.type("a line");
  EXPECT_EQ(terminal.status(), 7);
}

TEST_F(JobControl, GoesOnWhenOnlyTheCommandIsContinuedOrKilled) {
  for (const auto& [signal, status] : {std::pair(SIGCONT, 7), {SIGKILL, 128 + SIGKILL}}) {
    Process process(record() + Strings{"sh", "-c", "echo $$; kill -STOP $$; exit 7"}, as_user());
    const pid_t command = std::stoi(process.await_out("\n"));
    ASSERT_TRUE(eventually([&] { return proc::thread_stat(process.pid(), process.pid()).state == 'T'; }));
    kill(command, signal);
    EXPECT_EQ(process.finish().status, status);
  }
}

}  // namespace
}  // namespace gyre::test
