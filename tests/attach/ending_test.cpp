// A process that ends while gyre is looking at it.
#include "platform/error.h"
#include "profiler/attach/inspect/target.h"
#include "tests/attach/attach_fixture.h"

namespace gyre::test {
namespace {

class Ending : public Attach {
 protected:
  // Kills a new process at each of the looks in turn, until the command is done with fewer.
  void end_at_each_look(const Strings& command, bool has_library) {
    int look = 1;
    for (bool has_survived = false; !has_survived; ++look) {
      start({program("patient"), "block"});
      if (has_library) {
        ASSERT_EQ(attach_briefly().status, 0);
      }
      const std::string pid = std::to_string(pid_);
      Strings whole = command;
      whole.push_back(pid);
      const RunResult result =
          run(whole, {.env = {"END_TARGET=" + pid, fmt::format("END_AT_LOOK={}", look)}});
      if (result.status != 0) {
        EXPECT_EQ(result.err, fmt::format("gyre: process {} has ended\n", pid)) << look;
      }
      has_survived = !proc::thread_stat(pid_, pid_).is_ending;
      ASSERT_LT(look, 2000);
    }
    EXPECT_GT(look, 20);
  }

  const std::string sabotaged_ = build_path("sabotaged/gyre");
  const Strings record_ = {sabotaged_, "record", "-d", "1ms", "-o", output_, "-p"};
};

TEST_F(Ending, AtAnyStepOfAFirstAttachIsNamed) { end_at_each_look(record_, false); }

TEST_F(Ending, AtAnyStepOfALaterAttachIsNamed) { end_at_each_look(record_, true); }

TEST_F(Ending, AtAnyStepOfAHeapSnapshotIsNamed) {
  end_at_each_look({sabotaged_, "heap", "snapshot", "-o", output_}, false);
}

TEST(Target, DoesNotTakeAProcessThatIsBeingReapedForAThread) {
  const auto old_action = signal(SIGCHLD, SIG_IGN);  // so each child reaps itself
  for (int i = 0; i < 3000 && !HasFailure(); ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    do {
      try {
        attach::Target::inspect(child);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::Not(HasSubstr("is a thread of")));
      }
    } while (child > 0 && kill(child, 0) == 0);
  }
  signal(SIGCHLD, old_action);
}

TEST_F(Ending, IsNamedWhileTheProcessIsStillOnItsWayOut) {
  for (const bool unprivileged : {false, true}) {
    if (unprivileged) use_unprivileged_gyre();
    Process holder({unprivileged ? dir_.copy(program("slow_to_end")) : program("slow_to_end")}, options_);
    const std::string pid = std::to_string(std::stoi(holder.await_out("ready")));
    for (const Strings& command :
         {Strings{gyre_, "record", "-p", pid, "-o", output_},
          Strings{gyre_, "heap", "snapshot", pid, "-o", output_}, Strings{gyre_, "status", pid}}) {
      const RunResult result = run(command, options_);
      EXPECT_EQ(result.status, 2) << result;
      EXPECT_EQ(result.err, fmt::format("gyre: process {} has ended\n", pid)) << command[1];
    }
    EXPECT_EQ(holder.finish().status, 0);
  }
}

}  // namespace
}  // namespace gyre::test
