// What gyre tells a user who asks for help, or who seems to expect something else.
#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {
namespace {

using Guidance = EndToEnd;

TEST_F(Guidance, SaysThatAnOutputNamedLikeAReportIsAProfile) {
  for (const std::string format : {"svg", "folded", "pprof"}) {
    const std::string path = dir_ / ("out." + format);
    EXPECT_THAT(run(record({"-o", path}) + puppet({"a=20"}), as_user()).err,
                HasSubstr("gyre report --format " + format));
    EXPECT_EQ(read_profile(path).processes.size(), 1);
  }
  EXPECT_THAT(run(puppet({"a=20"}), preloaded({"GYRE_OUTPUT=out.svg"})).err,
              is_one_line_with({"out.svg", "JSON"}));
}

TEST_F(Guidance, HelpTakesACommandsName) {
  for (const Strings& command : {Strings{}, Strings{"record"}, Strings{"heap", "summary"}}) {
    const Strings gyre = {record().front()};
    EXPECT_EQ(output_of(gyre + Strings{"help"} + command), output_of(gyre + command + Strings{"--help"}));
  }
}

}  // namespace
}  // namespace gyre::test
