#include "tests/support/firefox_profiler.h"

#include <cstdlib>

#include "platform/error.h"
#include "tests/support/paths.h"

namespace gyre::test {

FirefoxProfiler::FirefoxProfiler(const std::string& profile, const std::string& symbol_server)
    : options_{.env = {"PROFILER_CLI_SESSION_DIR=" + session_ / "session",
                       "PATH=" + source_path("node_modules/.bin:") + std::getenv("PATH")},
               .timeout_seconds = 120} {
  try {
    query({"load", profile, "--symbol-server", symbol_server});
  } catch (const Error& error) {
    // The client gives its daemon half a second to start, which a loaded machine does not manage.
    const bool late = std::string_view(error.what()).find("did not become ready") != std::string_view::npos;
    const auto loaded = [&] { return run({"profiler-cli", "profile", "info"}, options_).status == 0; };
    if (late && eventually(loaded, options_.timeout_seconds)) return;
    stop();
    throw;
  }
}

FirefoxProfiler::~FirefoxProfiler() { stop(); }

void FirefoxProfiler::stop() const { run({"profiler-cli", "stop", "--all"}, options_); }

std::string FirefoxProfiler::query(const Strings& arguments) const {
  Strings argv = {"profiler-cli"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return output_of(argv, options_);
}

void FirefoxProfiler::select_thread(const std::string& name) const {
  // A thread's line reads "t-1: worker [tid 4101] - 24.000ms".
  const std::string threads = query({"profile", "info", "--all"});
  const size_t end = threads.find(": " + name + " [tid ");
  if (end == std::string::npos) fail("Firefox Profiler shows no thread named {}:\n{}", name, threads);
  const size_t start = threads.rfind("t-", end);
  query({"thread", "select", threads.substr(start, end - start)});
}

}  // namespace gyre::test
