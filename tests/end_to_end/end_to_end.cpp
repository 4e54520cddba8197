#include "tests/end_to_end/end_to_end.h"

#include <glob.h>

#include <algorithm>
#include <csignal>

#include "platform/error.h"
#include "tests/support/paths.h"

namespace gyre::test {

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

testing::Matcher<std::string> is_one_line_with(const Strings& parts) {
  std::vector<testing::Matcher<std::string>> all = {testing::MatchesRegex("[^\n]+\n")};
  for (const std::string& part : parts) all.emplace_back(HasSubstr(part));
  return testing::AllOfArray(all);
}

void EndToEnd::TearDown() {
  await_no_collector();
  for (const pid_t collector : collectors()) kill(collector, SIGKILL);
}

std::string EndToEnd::program(const std::string& built) const {
  const std::string copy = programs_ / built.substr(built.rfind('/') + 1);
  return exists(copy) ? copy : programs_.copy(build_path(built));
}

Strings EndToEnd::puppet(const Strings& steps) const { return Strings{program("workloads/puppet")} + steps; }

Strings EndToEnd::record(const Strings& flags) const {
  return Strings{installation_.gyre(), "record", "-o", output()} + flags + Strings{"--"};
}

RunOptions EndToEnd::as_user(const Strings& variables) const {
  return {.env = Strings{"PATH=/usr/bin:/bin", "HOME=" + programs_.path()} + variables,
          .cwd = dir_.path(),
          .unprivileged = true};
}

RunOptions EndToEnd::preloaded(const Strings& variables) const {
  return as_user(Strings{installation_.preload(), "GYRE_OUTPUT=" + output()} + variables);
}

Profile EndToEnd::profile_of(const Strings& command, const Strings& variables) const {
  const RunResult result = run(command, preloaded(variables));
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.err, "");
  return read_profile(output());
}

Profile EndToEnd::recording_of(const Strings& command, const Strings& flags, const Strings& launcher) const {
  const RunResult result = run(launcher + record(flags) + command, as_user());
  EXPECT_EQ(result.status, 0) << result;
  return read_profile(output());
}

Profile EndToEnd::attach_to(const std::vector<Process*>& processes, const Strings& flags,
                            const Strings& launcher) const {
  std::string pids;
  for (const Process* process : processes) {
    process->await_out("ready");
    pids += (pids.empty() ? "" : ",") + std::to_string(process->pid());
  }
  Process recorder(launcher + Strings{installation_.gyre(), "record", "-o", output(), "-p", pids} + flags,
                   as_user());
  recorder.await_err("attached");
  for (Process* process : processes) EXPECT_EQ(process->finish().status, 0);
  const RunResult result = recorder.finish();
  EXPECT_EQ(result.status, 0) << result;
  return read_profile(output());
}

int EndToEnd::line_of(const std::string& name, const std::string& text) const {
  const std::string source = read_file(programs_ / name);
  const size_t place = source.find(text);
  EXPECT_NE(place, std::string::npos) << text;
  return 1 + static_cast<int>(std::ranges::count(source.substr(0, place), '\n'));
}

std::vector<pid_t> EndToEnd::collectors() const {
  std::vector<pid_t> pids;
  glob_t found{};
  glob("/proc/[0-9]*", 0, nullptr, &found);
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    const std::string directory = found.gl_pathv[i];
    char target[PATH_MAX] = "";
    if (readlink((directory + "/exe").c_str(), target, sizeof target - 1) > 0 &&
        installation_.gyre() == target)
      pids.push_back(std::stoi(directory.substr(std::strlen("/proc/"))));
  }
  globfree(&found);
  return pids;
}

pid_t EndToEnd::the_collector() const {
  std::vector<pid_t> pids;
  if (!eventually([&] { return (pids = collectors()).size() == 1; }))
    fail("there are {} collectors", pids.size());
  return pids[0];
}

pid_t EndToEnd::collector_of(const Process& process, const std::string& word) const {
  process.await_out(word);
  const std::string status = output_of({installation_.gyre(), "status", std::to_string(process.pid())});
  return std::stoi(status.substr(status.rfind(' ')));
}

void EndToEnd::await_no_collector() const {
  EXPECT_TRUE(eventually([&] { return collectors().empty(); })) << "a collector was left behind";
}

}  // namespace gyre::test
