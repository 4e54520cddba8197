// Debian's own programs, stripped and without frame pointers, and runtimes that use signals themselves.
#include "tests/end_to_end/end_to_end.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

class RealProgram : public EndToEnd, public testing::WithParamInterface<std::string> {
 protected:
  // The job has to print the same with gyre as without.
  Profile profile_job() const {
    output_of({"cp", "-r", source_path("tests/end_to_end/jobs"), programs_.path()});
    const Strings job = {programs_ / "jobs/run.sh", GetParam()};
    RunOptions options = as_user({std::string("PATH=") + std::getenv("PATH")});
    const std::string plain = output_of(job, options);
    const RunResult result =
        run(job + Strings{"env", installation_.preload(), "GYRE_OUTPUT=" + output()}, options);
    EXPECT_THAT(result, testing::FieldsAre(0, 0, false, plain, ""));
    await_no_collector();  // Go leaves by a bare system call, and so does not wait for the file
    return read_profile(output());
  }
};

// A main thread begins in the loader or at _start, which calls __libc_start_main. Any other begins in clone.
bool reaches_root(const Sample& sample) {
  const std::vector<Frame>& frames = sample.stack->frames;
  return frames[0].library == "libc.so.6" || frames[0].library.starts_with("ld-linux") ||
         (frames.size() > 1 && frames[1].name.starts_with("__libc_start_main"));
}

std::string name_of(const testing::TestParamInfo<std::string>& info) {
  return info.param.substr(0, info.param.find('-'));
}

using NativeProgram = RealProgram;

TEST_P(NativeProgram, HasWholeStacks) {
  const Samples running = profile_job().samples().running();
  const Samples samples =
      running.where([](const Sample& sample) { return sample.stack->find("[not sampled]") == nullptr; });
  EXPECT_GT(samples.count(), std::max(200.0, 0.9 * running.count()));
  EXPECT_GE(samples.where(reaches_root).count(), 0.99 * samples.count());
}

INSTANTIATE_TEST_SUITE_P(Debian, NativeProgram,
                         testing::Values("perl", "python3", "xz", "sqlite3", "redis-server", "x264", "gmp"),
                         name_of);

using Runtime = RealProgram;

TEST_P(Runtime, RunsCorrectlyAndIsSampled) {
  const Profile profile = profile_job();
  EXPECT_GT(profile.samples().running().ms(), 100);
  if (GetParam() == "cgo") {
    EXPECT_GT(ms_in(profile, "work_in_c"), 50);
    EXPECT_GT(ms_in(profile, "main.workInGo"), 50);
  }
}

INSTANTIATE_TEST_SUITE_P(Languages, Runtime, testing::Values("node", "go", "cgo"), name_of);

using Sanitizers = EndToEnd;

TEST_F(Sanitizers, FindNothingOfGyres) {
  const std::string source = programs_.write("threads.c", R"(
    #include <pthread.h>
    static void* work(void* unused) { for (volatile long i = 0; i < 20000000; i++) continue; return unused; }
    int main(void) {
      pthread_t threads[4];
      for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
      for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    })");
  for (const std::string sanitizer : {"address", "thread"}) {
    SCOPED_TRACE(sanitizer);
    output_of({"cc", "-fsanitize=" + sanitizer, source, "-o", programs_ / sanitizer});
    EXPECT_GT(ms_in(profile_of({programs_ / sanitizer}), "work"), 0);
  }
}

}  // namespace
}  // namespace gyre::test
