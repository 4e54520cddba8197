#pragma once

#include <fmt/format.h>

#include "profiler/listen/listener.h"
#include "tests/support/files.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {

// The workload `service` under libgyre.so, with a listener on loopback.
class Service {
 public:
  explicit Service(Strings settings) : process_({workload_path("service")}, options(std::move(settings))) {
    ask("nothing");
  }

  void ask(const std::string& line) {
    process_.write(line + "\n");
    process_.await_out(fmt::format("done {}\n", ++lines_));
  }

  std::string gyre(const std::string& command, const Strings& flags = {}) const {
    Strings words{gyre_path(), command, std::to_string(process_.pid())};
    words.insert(words.end(), flags.begin(), flags.end());
    return output_of(words);
  }

  // Returns the path of the answer.
  std::string scrape(const std::string& what) const {
    std::string path = dir / "scrape.pb.gz";
    output_of({"curl", "--silent", "--fail", "--noproxy", "*", "-o", path, url_ + "/debug/pprof/" + what});
    return path;
  }

  const TempDir dir;

 private:
  RunOptions options(Strings settings) const {
    settings.insert(settings.end(), {"LD_PRELOAD=" + libgyre_path(), "GYRE_OUTPUT=" + dir / "%n.pb.gz",
                                     "GYRE_LISTEN=" + url_.substr(url_.rfind(':'))});
    return {.env = settings, .timeout_seconds = 150};
  }

  const std::string url_ = listen::Listener("0", nullptr).url();  // a free port
  Process process_;
  int lines_ = 0;
};

}  // namespace gyre::test
