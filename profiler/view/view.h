#pragma once

#include <string>
#include <vector>

namespace gyre::view {

struct ViewOptions {
  int port = 0;  // 0 takes any free one
  bool open_browser = true;
  std::string viewer = "https://profiler.firefox.com";
  std::vector<std::string> source_directories = {};
};

// Serves a profile, opens the viewer on it or says how to, and returns on SIGINT, SIGTERM or SIGHUP.
// Any other thread must have those signals blocked. Throws an Error if the file is not a profile.
void view_profile(const std::string& path, const ViewOptions& options = {});

}  // namespace gyre::view
