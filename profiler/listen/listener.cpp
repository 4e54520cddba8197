#include "profiler/listen/listener.h"

#include <fmt/format.h>

#include <mutex>

#include "platform/number.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/host_name.h"
#include "profiler/listen/http_server.h"

namespace gyre::listen {
namespace {

using clock::kSecond;

constexpr int kDefaultSeconds = 30;
constexpr HttpServer::Limits kLimits{
    .clients = Listener::kMaxClients, .body_bytes = 16 << 10, .response_time = 60 * kSecond};

constexpr const char* kText = "text/plain; charset=utf-8";
constexpr const char* kIndex =
    "/debug/pprof/profile?seconds=N  CPU profile of the next N seconds (30 by default)\n"
    "/debug/pprof/heap               sampled allocations, and the blocks that are live\n"
    "/debug/pprof/allocs             the same\n";

// `go tool pprof` shows the text of an error that has this header.
Response refusal(int status, const std::string& why) {
  return {status, {{"X-Go-Pprof", "1"}, {"Content-Type", kText}}, why + "\n"};
}

// 0 if it is not valid.
int seconds_of(const Exchange& request) {
  const auto text = request.parameter("seconds");
  const int seconds = text ? parse_number<int>(*text).value_or(0) : kDefaultSeconds;
  return seconds > 0 && seconds <= Listener::kMaxSeconds ? seconds : 0;
}

}  // namespace

class Listener::Server {
 public:
  Server(const std::string& address, Source source)
      : source_(std::move(source)),
        http_(listen_on(address), kLimits, [this](Exchange& request) { return route(request); }) {}

  std::string url() const { return fmt::format("http://{}:{}", http_.socket().host, http_.socket().port); }

 private:
  Response route(const Exchange& request) {
    if (is_loopback(http_.socket().host) && !is_loopback(request.header("Host").value_or("localhost")))
      return refusal(403, "gyre listens on loopback: ask for localhost or 127.0.0.1");
    if (request.method() != "GET") {
      Response response = refusal(405, "gyre answers only GET");
      response.headers.emplace_back("Allow", "GET");
      return response;
    }
    const std::string path = request.path();
    if (path == "/debug/pprof/profile") return cpu_profile(request);
    if (path == "/debug/pprof/heap" || path == "/debug/pprof/allocs") return heap_profile(request);
    if (path == "/" || path == "/debug/pprof" || path == "/debug/pprof/")
      return {200, {{"Content-Type", kText}}, kIndex};
    return refusal(404, "gyre has no such profile: see /debug/pprof/");
  }

  Response cpu_profile(const Exchange& request) {
    const int seconds = seconds_of(request);
    if (seconds == 0)
      return refusal(400, fmt::format("seconds must be a whole number from 1 to {}", kMaxSeconds));
    const int64_t from = clock::now();
    const int64_t to = from + seconds * kSecond;
    if (!request.sleep_until(to)) return refusal(503, "profiling ended before the time was over");
    return profile(ProfileKind::kCpu, from, to);
  }

  Response heap_profile(const Exchange& request) {
    if (request.parameter("seconds"))
      return refusal(400, "the heap profile takes no seconds: fetch two, and compare them with -base");
    return profile(ProfileKind::kHeap, 0, clock::now());
  }

  Response profile(ProfileKind kind, int64_t from, int64_t to) {
    const std::lock_guard lock(source_mutex_);
    if (http_.is_stopping()) return refusal(503, "profiling has ended");
    try {
      return {200,
              {{"Content-Type", "application/octet-stream"},
               {"Content-Disposition", "attachment; filename=\"profile.pb.gz\""}},
              source_(kind, from, to)};
    } catch (const std::exception& error) {
      return refusal(500, error.what());
    }
  }

  Source source_;
  std::mutex source_mutex_;
  HttpServer http_;  // last, since its threads use the others
};

Listener::Listener(const std::string& address, Source source)
    : server_(std::make_unique<Server>(address, std::move(source))) {}

Listener::~Listener() = default;

std::string Listener::url() const { return server_->url(); }

}  // namespace gyre::listen
