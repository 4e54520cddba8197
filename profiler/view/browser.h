#pragma once

#include <string>

namespace gyre::view {

// Starts $BROWSER or, where there is a display, the desktop's browser. False if neither can be started.
bool open_in_browser(const std::string& url);

std::string file_url(const std::string& absolute_path);

bool is_over_ssh();

// The command that makes a loopback port of this machine reachable from the one the user sits at.
std::string tunnel_command(int port);

}  // namespace gyre::view
