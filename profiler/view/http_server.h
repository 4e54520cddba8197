#pragma once

#include <memory>
#include <string>
#include <thread>

#include "profiler/view/symbol_server.h"

namespace httplib {
class Server;
}

namespace gyre::view {

// Serves a profile and its symbols on loopback, from threads of its own, for as long as it exists.
//
// Any local user and any web page can reach a loopback port. So every path begins with a secret, a
// request that a page makes must come from the viewer's origin, and `Host` must name loopback, which
// it does not when a page has pointed its own domain there.
class HttpServer {
 public:
  // Port 0 takes any free one. Throws an Error if it cannot listen.
  HttpServer(const std::string& profile_json, SymbolServer& symbols, const std::string& viewer_origin,
             int port);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const { return port_; }
  std::string symbols_url() const;
  std::string profile_url() const;

 private:
  const std::string prefix_;
  const std::unique_ptr<httplib::Server> server_;
  int port_;
  std::thread listener_;
};

}  // namespace gyre::view
