// What a program does with signals costs it no stacks.
#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

class SignalUser : public EndToEnd, public testing::WithParamInterface<std::string> {};

TEST_P(SignalUser, HasTrueStacksOnEitherClock) {
  for (const std::string clock : {"auto", "timer"}) {
    SCOPED_TRACE(clock);
    const Profile profile =
        profile_of({program("workloads/signal_user"), GetParam()}, {"GYRE_CLOCK=" + clock});
    const Samples rooted = profile.samples().running().under("main");
    const double before = rooted.under("before_signal").cpu_ms();
    const double after = rooted.under("after_signal").cpu_ms();
    EXPECT_THAT(before + after, is_about(600));
    // The timer gives only some 150 samples, each of which may fall on either side.
    EXPECT_NEAR(after / (before + after), 0.5, 0.2);
  }
}

INSTANTIATE_TEST_SUITE_P(Ways, SignalUser,
                         testing::Values("masked", "onstack", "suspend", "fault", "urgent", "signalfd",
                                         "forked"),
                         [](const auto& way) { return way.param; });

}  // namespace
}  // namespace gyre::test
