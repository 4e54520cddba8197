#pragma once

#include <string>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {

// A profile as Firefox Profiler's own code reads it: a session of npm's profiler-cli.
class FirefoxProfiler {
 public:
  // Loads a file or a loopback URL, and throws if it does not load. With no `symbol_server`, which must be
  // on loopback too, any request for symbols is refused.
  explicit FirefoxProfiler(const std::string& profile,
                           const std::string& symbol_server = "http://127.0.0.1:1");
  ~FirefoxProfiler();

  // What a command prints, such as {"thread", "samples", "--json"}. Throws if it fails.
  std::string query(const Strings& arguments) const;

  // Selects the first thread of that name for the `thread` commands. A main thread is "GeckoMain".
  void select_thread(const std::string& name) const;

 private:
  void stop() const;

  TempDir session_;
  RunOptions options_;
};

}  // namespace gyre::test
