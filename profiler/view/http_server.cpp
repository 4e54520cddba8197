#include "profiler/view/http_server.h"

#include <absl/strings/escaping.h>
#include <sys/random.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/host_name.h"
#include "profiler/listen/http_server.h"

namespace gyre::view {
namespace {

using listen::Exchange;
using listen::Response;

// The time is for a large profile through a slow tunnel.
constexpr listen::HttpServer::Limits kServerLimits{
    .clients = 256, .body_bytes = 64 << 20, .response_time = 3600 * clock::kSecond};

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

Response json_response(std::string body) {
  return {200, {{"Content-Type", "application/json; charset=utf-8"}}, std::move(body)};
}

// Which headers the viewer adds depends on its version and on the browser: Firefox asks for User-Agent.
Response answer_preflight(const Exchange& request) {
  return {204,
          {{"Access-Control-Allow-Methods", "GET, POST"},
           {"Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers").value_or("")},
           {"Access-Control-Allow-Private-Network", "true"}}};
}

// `path` is what follows the secret.
Response answer_admitted(Exchange& request, const std::string& path, const std::string& profile_json,
                         SymbolServer& symbols) {
  const std::string method = request.method();
  if (method == "OPTIONS") return answer_preflight(request);
  if (path == kProfilePath && (method == "GET" || method == "HEAD")) {
    Response response = json_response("");
    response.lasting_body = profile_json;
    return response;
  }
  if (method != "POST") return {404};
  try {
    if (path == "/symbolicate/v5") return json_response(symbols.symbolicate(request.read_body()));
    if (path == "/source/v1") return json_response(symbols.source(request.read_body()));
    if (path == "/asm/v1") return json_response(symbols.assembly(request.read_body()));
  } catch (const Error& error) {
    return json_response(error_reply(error.what()));  // the viewer reads it only with status 200
  }
  return {404};
}

}  // namespace

void serve(const std::string& profile_json, SymbolServer& symbols, const std::string& viewer_origin, int port,
           const std::function<void(int, const std::string&)>& meanwhile) {
  const std::string prefix = "/" + new_secret();
  const auto answer = [&](Exchange& request) -> Response {
    if (request.header("Origin").value_or(viewer_origin) != viewer_origin ||
        !is_loopback(request.header("Host").value_or("")) || !starts_with_secret(request.path(), prefix)) {
      return {403};
    }
    Response response = answer_admitted(request, request.path().substr(prefix.size()), profile_json, symbols);
    response.headers.emplace_back("Access-Control-Allow-Origin", viewer_origin);
    response.headers.emplace_back("Cache-Control", "no-store");
    response.headers.emplace_back("X-Content-Type-Options", "nosniff");
    return response;
  };
  const listen::HttpServer server(listen::listen_on(fmt::format("127.0.0.1:{}", port)), kServerLimits,
                                  answer);
  const listen::ListeningSocket& socket = server.socket();
  meanwhile(std::stoi(socket.port), fmt::format("http://{}:{}{}", socket.host, socket.port, prefix));
}

}  // namespace gyre::view
