// The GIL, the names of Python's threads, and its memory.
#include <fmt/format.h>

#include <csignal>
#include <ranges>
#include <sstream>

#include "tests/python/fixture.h"
#include "tests/support/json.h"

namespace gyre::test {
namespace {

using testing::UnorderedElementsAre;

using PythonThreads = Python;

TEST_F(PythonThreads, WaitForTheGilAndItsHolder) {
  const RunResult result = run(record() + script("threads.py", {"contends"}), as_user({"PYTHON_GIL=1"}));
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, HasSubstr("s of waits for GIL\n"));
  const Strings report = {gyre_path(), "report", output(), "--thread", "victim"};
  const std::string text = output_of(report);
  SCOPED_TRACE(text);
  EXPECT_THAT(text, testing::ContainsRegex("waiter +victim +[^ ]*needs_gil\n"));
  EXPECT_THAT(text, testing::ContainsRegex("holder +hog +native_burn\n"));

  const auto json = parse_json(output_of(report + Strings{"--json"}));
  const Json& lock = json["locks"][0];
  ASSERT_STREQ(lock["name"].GetString(), "GIL");
  const auto held_in = [&](const std::string& function) {
    double sum = 0;
    for (const Json& holder : lock["holders"].GetArray())
      sum += text_of(holder["stack"]).find(function) != std::string::npos ? holder["ms"].GetDouble() : 0;
    return sum;
  };
  std::istringstream truth(result.out);
  for (const char* function : {"holds_running", "holds_asleep"}) {
    double ms = 0;
    truth >> ms;
    EXPECT_NEAR(held_in(function), ms, ms / 2) << function;
  }
  EXPECT_LT(held_in("lets_go"), lock["ms"].GetDouble() / 5);
  const Samples waits = read_profile(output()).thread("victim").samples.under("GIL");
  ASSERT_GT(waits.ms(), 300);
  EXPECT_EQ(waits.rows.front().stack->leaf().subcategory, "GIL");
}

TEST_F(PythonThreads, TellLocksFromConditionsAndJoins) {
  const Profile profile = profile_of(script("threads.py", {"waits"}));
  const auto ms_for = [&](const std::string& thread_name, const std::string& subject) {
    double ms = 0;
    for (const ThreadTrack& thread : profile.processes.at(0).threads)
      ms += thread.name.starts_with(thread_name) ? thread.samples.under(subject).ms() : 0;
    return ms;
  };
  const auto lock_in = [&](const std::string& function, const std::string& text) {
    return fmt::format("lock first waited for in {} at threads.py:{}", function, line_of("threads.py", text));
  };
  EXPECT_GT(ms_for("locker", lock_in("takes_turns", "with lock:")), 100);
  EXPECT_GT(ms_for("recursive", lock_in("takes_turns_again", "the second kind")), 100);
  EXPECT_GT(ms_for("consumer", "idle: condition variable"), 300);
  EXPECT_GT(ms_for("executor", "idle: condition variable"), 300);
  EXPECT_GT(ms_for("lonely", "condition variable"), 600);
  EXPECT_GT(ms_for("python3", "thread slow"), 150);
  EXPECT_THAT(output_of({gyre_path(), "report", output(), "--thread", "locker"}),
              testing::ContainsRegex("holder +locker[^\n]* takes_turns\n"));
}

TEST_F(PythonThreads, KeepTheirNamesWhenTheyHaveEnded) {
  const Profile profile = profile_of(script("threads.py", {"names"}));
  EXPECT_THAT(
      profile.thread_names(),
      UnorderedElementsAre("python3", "longer than the kernel allows", "größe 线程", "without the GIL",
                           "asleep", "renamed", "with a dictionary", "few attributes", "many attributes"));
  EXPECT_THAT(profile.process_names(), ElementsAre("python3"));
  EXPECT_GT(profile.thread("renamed").samples.under("renames_itself").count(), 0);
}

TEST_F(PythonThreads, ArePickedByTheirNamesInEachAttach) {
  Process server(script("threads.py", {"serves"}), as_user());
  server.await_out("ready");
  for (int attach = 0; attach < 2; ++attach) {
    output_of({installation_.gyre(), "record", "-p", std::to_string(server.pid()), "-d", "700ms", "--threads",
               "pool-*", "-o", output()},
              as_user());
    const Profile profile = read_profile(output());
    EXPECT_THAT(profile.thread_names(), UnorderedElementsAre("python3", "pool-idle", "pool-busy"));
    EXPECT_GT(profile.thread("pool-busy").samples.running().under("burn").count(), 0);
  }
  EXPECT_EQ(server.finish().status, 0);
}

class PythonMemory : public Python {
 protected:
  // Runs memory.py, and returns the bytes of its small objects.
  double record_memory(const Strings& command, const Strings& variables = {}) {
    const double small = std::stod(output_of(record({"--alloc", "on"}) + command, as_user(variables)));
    profile_ = read_profile(output());
    return small;
  }

  // The bytes that the line of memory.py with this text has allocated, less those freed if `is_live`.
  double bytes_of(const std::string& text, bool is_live = true) const {
    const int line = line_of("memory.py", text);
    std::map<std::string, double> live;
    double allocated = 0;
    for (const Marker& marker : profile_.markers()) {
      if (marker.name != "Native allocation") continue;
      const double size = std::stod(marker.fields.at("size"));
      const auto is_on_line = [&](const Frame& frame) {
        return frame.library == "memory.py" && frame.line == line;
      };
      if (size < 0) {
        live.erase(marker.fields.at("memoryAddress"));
      } else if (marker.stack && std::ranges::any_of(marker.stack->frames, is_on_line)) {
        allocated += live[marker.fields.at("memoryAddress")] = size;
      }
    }
    double sum = 0;
    for (const auto& [address, size] : live) sum += size;
    return is_live ? sum : allocated;
  }

  Profile profile_;
};

TEST_F(PythonMemory, IsByLineAlsoForSmallObjects) {
  const double small = record_memory(script("memory.py"));
  const auto is_note_of_loss = HasSubstr("not recorded");
  if (is_free_threaded()) {
    EXPECT_THAT(profile_.notes, Contains(is_note_of_loss));
    return;
  }
  EXPECT_THAT(profile_.notes, Not(Contains(is_note_of_loss)));
  EXPECT_NEAR(bytes_of("3_000_000"), 3e6, 6e5);
  EXPECT_NEAR(bytes_of("5_000_000"), 5e6, 6e5);
  EXPECT_NEAR(bytes_of("small objects that stay"), small, small / 10);
  EXPECT_GT(bytes_of("dropped = ", false), 25e6);
  EXPECT_LT(bytes_of("dropped = "), 5e6);
}

TEST_F(PythonMemory, IncludesSmallObjectsInALibraryThatIsOpenedLate) {
  const double small =
      record_memory({program("tests/python/embed"), shared_library(), programs_ / "memory.py"},
                    {"PYTHONHOME=" + evaluate("sys.prefix")});
  if (is_free_threaded()) {
    EXPECT_THAT(profile_.notes, Contains(HasSubstr("not recorded")));
  } else {
    EXPECT_NEAR(bytes_of("small objects that stay"), small, small / 10);
  }
}

// These use Debian's packages, so scripts/test-pythons leaves them out.
using DebianPython = PythonMemory;

TEST_F(DebianPython, HasAllOfGunicornProfiledByOneAttach) {
  const std::string socket = dir_ / "socket";
  Process server({"/usr/bin/gunicorn", "--workers=2", "--bind=unix:" + socket, "--chdir=" + programs_.path(),
                  "web:application"},
                 as_user());
  const Strings curl = {"curl", "--silent", "--fail", "--noproxy", "*", "--unix-socket", socket};
  ASSERT_TRUE(eventually([&] { return run(curl + Strings{"http://localhost/"}).out == "ok\n"; }));
  const Process load(curl + Strings{"--parallel", "--parallel-immediate", "--parallel-max", "4",
                                    "http://localhost/[1-100000]"});
  output_of({installation_.gyre(), "record", "-p", std::to_string(server.pid()), "-d", "1s", "-o", output()},
            as_user());
  EXPECT_EQ(output_of(curl + Strings{"http://localhost/"}), "ok\n");
  server.signal(SIGTERM);
  const RunResult result = server.finish();
  EXPECT_EQ(result.status, 0) << result;

  const Profile profile = read_profile(output());
  ASSERT_EQ(profile.processes.size(), 3);
  EXPECT_GT(with_path(profile.processes[0].samples(), ".*Arbiter.run Arbiter.sleep").ms(), 500);
  for (const auto& worker : profile.processes | std::views::drop(1)) {
    const Samples running = worker.samples().running();
    EXPECT_GT(with_path(running, ".*SyncWorker.handle_request application burn").count(),
              running.count() / 2);
  }
}

TEST_F(DebianPython, HasNumpysArraysByLine) {
  record_memory(script("memory.py", {"numpy"}));
  EXPECT_NEAR(bytes_of("numpy.ones"), 8e6, 12e5);
  EXPECT_NEAR(bytes_of("numpy.zeros"), 16e6, 12e5);
}

}  // namespace
}  // namespace gyre::test
