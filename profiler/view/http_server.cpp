#include "profiler/view/http_server.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <httplib.h>
#include <sys/random.h>

#include "platform/error.h"
#include "platform/system/host_name.h"

namespace gyre::view {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

constexpr const char* kLoopback = "127.0.0.1";
// With a charset, the library does not compress it, which on loopback only takes time.
constexpr const char* kJson = "application/json; charset=utf-8";
constexpr size_t kMaxRequestSize = 64 << 20;

std::string new_secret() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) fail_errno("cannot get random bytes");
  return absl::BytesToHexString(bytes);
}

// Takes the same time wherever the first difference is.
bool starts_with_secret(const std::string& path, const std::string& prefix) {
  if (path.size() < prefix.size()) return false;
  unsigned differences = 0;
  for (size_t i = 0; i < prefix.size(); ++i) differences |= path[i] ^ prefix[i];
  return differences == 0;
}

Handled admit(const Request& request, Response& response, const std::string& prefix,
              const std::string& origin) {
  const bool foreign = request.has_header("Origin") && request.get_header_value("Origin") != origin;
  if (foreign || !is_loopback(request.get_header_value("Host")) ||
      !starts_with_secret(request.path, prefix)) {
    response.status = 403;
    return Handled::Handled;
  }
  response.set_header("Access-Control-Allow-Origin", origin);
  response.set_header("Cache-Control", "no-store");
  response.set_header("X-Content-Type-Options", "nosniff");
  if (request.method != "OPTIONS") return Handled::Unhandled;
  response.status = 204;
  response.set_header("Access-Control-Allow-Methods", "GET, POST");
  // Which headers the viewer adds depends on its version and on the browser: Firefox asks for User-Agent.
  response.set_header("Access-Control-Allow-Headers",
                      request.get_header_value("Access-Control-Request-Headers"));
  response.set_header("Access-Control-Allow-Private-Network", "true");
  return Handled::Handled;
}

httplib::Server::Handler answer_with(SymbolServer& symbols,
                                     std::string (SymbolServer::*method)(const std::string&)) {
  return [&symbols, method](const Request& request, Response& response) {
    try {
      response.set_content((symbols.*method)(request.body), kJson);
    } catch (const Error& error) {
      response.set_content(error_reply(error.what()), kJson);  // the viewer reads it only with status 200
    }
  };
}

}  // namespace

void serve(const std::string& profile_json, SymbolServer& symbols, const std::string& viewer_origin, int port,
           const std::function<void(int, const std::string&)>& meanwhile) {
  const std::string prefix = "/" + new_secret();
  httplib::Server server;
  server.set_pre_routing_handler([&](const Request& request, Response& response) {
    return admit(request, response, prefix, viewer_origin);
  });
  server.Get(prefix + "/profile\\.json", [&profile_json](const Request& /*request*/, Response& response) {
    response.set_content_provider(
        profile_json.size(), kJson, [&](size_t offset, size_t size, httplib::DataSink& sink) {
          return offset < profile_json.size() &&
                 sink.write(profile_json.data() + offset, std::min(size, profile_json.size() - offset));
        });
  });
  server.Post(prefix + "/symbolicate/v5", answer_with(symbols, &SymbolServer::symbolicate));
  server.Post(prefix + "/source/v1", answer_with(symbols, &SymbolServer::source));
  server.Post(prefix + "/asm/v1", answer_with(symbols, &SymbolServer::assembly));
  server.set_payload_max_length(kMaxRequestSize);
  // The unread body of a refused request must not be taken for the next request.
  server.set_keep_alive_max_count(1);
  server.set_keep_alive_timeout(1);
  server.set_write_timeout(60);  // a large profile through a slow tunnel
  // The library's default, SO_REUSEPORT, would let two servers share a port and each other's requests.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });

  const int bound = port == 0 ? server.bind_to_any_port(kLoopback) : port;
  if (port == 0 ? bound < 0 : !server.bind_to_port(kLoopback, port)) {
    fail_errno("cannot listen on {}:{}", kLoopback, port);
  }
  const std::jthread listener([&] { server.listen_after_bind(); });
  while (!server.is_running()) std::this_thread::yield();  // until then, `stop` would do nothing
  const absl::Cleanup stop = [&] { server.stop(); };
  meanwhile(bound, fmt::format("http://{}:{}{}", kLoopback, bound, prefix));
}

}  // namespace gyre::view
