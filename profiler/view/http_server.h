#pragma once

#include <functional>

#include "profiler/view/symbol_server.h"

namespace gyre::view {

constexpr const char* kProfilePath = "/profile.json";

// Serves symbols at a `url` on loopback, and the profile at kProfilePath below it, from threads of its own
// until `meanwhile` returns. Port 0 takes any free one. Throws an Error if it cannot listen.
//
// Any local user and any web page can reach a loopback port. So every path begins with a secret, a
// request that a page makes must come from the viewer's origin, and `Host` must name loopback, which
// it does not when a page has pointed its own domain there.
void serve(const std::string& profile_json, SymbolServer& symbols, const std::string& viewer_origin, int port,
           const std::function<void(int port, const std::string& url)>& meanwhile);

}  // namespace gyre::view
