// cpp-httplib parses and answers the requests. The connections are kept here, since its own loop queues
// clients without limit, and cannot be stopped while one of them is slow.
#include "profiler/listen/listener.h"

#include <httplib.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>
#include <future>
#include <list>

#include "platform/error.h"
#include "platform/number.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/host_name.h"
#include "profiler/listen/socket.h"

namespace gyre::listen {
namespace {

using clock::kSecond;

constexpr int kDefaultSeconds = 30;
constexpr int64_t kRequestTime = 5 * kSecond;
constexpr int64_t kResponseTime = 60 * kSecond;
constexpr size_t kMaxRequestBytes = 16 << 10;

constexpr std::string_view kBusy =
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 17\r\nConnection: close\r\n\r\n"
    "too many clients\n";

constexpr const char* kIndex =
    "/debug/pprof/profile?seconds=N  CPU profile of the next N seconds (30 by default)\n"
    "/debug/pprof/heap               sampled allocations, and the blocks that are live\n"
    "/debug/pprof/allocs             the same\n";

// One client. Each of its waits ends at a deadline, or when the listener stops.
class Connection : public httplib::Stream {
 public:
  Connection(UniqueFd socket, int stop) : socket_(std::move(socket)), stop_(stop) {}

  // False if the client left or the listener stopped first.
  bool sleep_until(int64_t time) const { return await(POLLRDHUP, time) == Outcome::kTimedOut; }
  void begin_response() { deadline_ = clock::now() + kResponseTime; }

  bool is_readable() const override { return await(POLLIN, deadline_) == Outcome::kReady; }
  bool is_writable() const override { return await(POLLOUT, deadline_) == Outcome::kReady; }
  ssize_t read(char* bytes, size_t size) override {
    received_ += size;
    return received_ <= kMaxRequestBytes && is_readable() ? recv(socket(), bytes, size, 0) : -1;
  }
  ssize_t write(const char* bytes, size_t size) override {
    return is_writable() ? send(socket(), bytes, size, MSG_NOSIGNAL) : -1;
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_.get(); }

 private:
  enum class Outcome : uint8_t { kReady, kStopped, kTimedOut };

  Outcome await(short events, int64_t deadline) const {
    pollfd waits[] = {{socket(), events, 0}, {stop_, POLLIN, 0}};
    const timespec timeout = clock::to_timespec(std::max<int64_t>(deadline - clock::now(), 0));
    if (ppoll(waits, std::size(waits), &timeout, nullptr) == 0) return Outcome::kTimedOut;
    return waits[0].revents != 0 ? Outcome::kReady : Outcome::kStopped;
  }

  UniqueFd socket_;
  int stop_;
  int64_t deadline_ = clock::now() + kRequestTime;
  size_t received_ = 0;
};

// That of the calling thread: httplib tells a handler nothing of it.
thread_local Connection* connection = nullptr;

// httplib's constructor ignores SIGPIPE for the whole process, which a program started later would inherit.
struct SavedSigpipe {
  SavedSigpipe() { sigaction(SIGPIPE, nullptr, &action); }
  void restore() const { sigaction(SIGPIPE, &action, nullptr); }
  struct sigaction action {};
};

// `go tool pprof` shows the text of an error that has this header.
void refuse(httplib::Response& response, int status, const std::string& why) {
  response.status = status;
  response.set_header("X-Go-Pprof", "1");
  response.set_content(why + "\n", "text/plain; charset=utf-8");
}

// 0 if it is not valid.
int seconds_of(const httplib::Request& request) {
  if (!request.has_param("seconds")) return kDefaultSeconds;
  const int seconds = parse_number<int>(request.get_param_value("seconds")).value_or(0);
  return seconds > 0 && seconds <= Listener::kMaxSeconds ? seconds : 0;
}

}  // namespace

class Listener::Server : SavedSigpipe, httplib::Server {
 public:
  Server(const std::string& address, Source source) : source_(std::move(source)) {
    restore();
    socket_ = listen_on(address);
    if (!stop_) fail_errno("cannot listen on {}", address);
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      route(request, response);
      connection->begin_response();
      return HandlerResponse::Handled;
    });
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    acceptor_ = std::thread([this] { accept_clients(); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  ~Server() override {
    stopping_ = true;
    eventfd_write(stop_.get(), 1);
    acceptor_.join();
  }

  std::string url() const { return fmt::format("http://{}:{}", socket_.host, socket_.port); }

 private:
  void accept_clients() {
    std::list<std::future<void>> clients;  // each waits for its thread when it is destroyed
    pollfd waits[] = {{stop_.get(), POLLIN, 0}, {socket_.fd.get(), POLLIN, 0}};
    while (poll(waits, std::size(waits), -1), !stopping_) {
      UniqueFd client(accept4(socket_.fd.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      clients.remove_if([](const auto& done) {
        return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (!client) {
        poll(waits, 1, 100);  // out of descriptors, most likely: do not spin
      } else if (clients.size() >= kMaxClients) {
        send(client.get(), kBusy.data(), kBusy.size(), MSG_NOSIGNAL);
        shutdown(client.get(), SHUT_WR);
      } else {
        try {
          clients.push_back(std::async(std::launch::async, &Server::serve, this, std::move(client)));
        } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): no thread for this client, so
                                              // it is dropped
        }
      }
    }
  }

  void serve(UniqueFd client) {
    Connection own(std::move(client), stop_.get());
    connection = &own;
    bool closed = false;
    process_request(own, /*close_connection=*/true, closed, nullptr);
    connection = nullptr;
  }

  void route(const httplib::Request& request, httplib::Response& response) {
    if (is_loopback(socket_.host) && request.has_header("Host") &&
        !is_loopback(request.get_header_value("Host"))) {
      refuse(response, 403, "gyre listens on loopback: ask for localhost or 127.0.0.1");
    } else if (request.method != "GET") {
      refuse(response, 405, "gyre answers only GET");
      response.set_header("Allow", "GET");
    } else if (request.path == "/debug/pprof/profile") {
      serve_cpu(request, response);
    } else if (request.path == "/debug/pprof/heap" || request.path == "/debug/pprof/allocs") {
      serve_heap(request, response);
    } else if (request.path == "/" || request.path == "/debug/pprof" || request.path == "/debug/pprof/") {
      response.set_content(kIndex, "text/plain; charset=utf-8");
    } else {
      refuse(response, 404, "gyre has no such profile: see /debug/pprof/");
    }
  }

  void serve_cpu(const httplib::Request& request, httplib::Response& response) {
    const int seconds = seconds_of(request);
    if (seconds == 0)
      return refuse(response, 400, fmt::format("seconds must be a whole number from 1 to {}", kMaxSeconds));
    const int64_t from = clock::now();
    const int64_t to = from + seconds * kSecond;
    if (!connection->sleep_until(to))
      return refuse(response, 503, "profiling ended before the time was over");
    send_profile(ProfileKind::kCpu, from, to, response);
  }

  void serve_heap(const httplib::Request& request, httplib::Response& response) {
    if (request.has_param("seconds"))
      return refuse(response, 400,
                    "the heap profile takes no seconds: fetch two, and compare them with -base");
    send_profile(ProfileKind::kHeap, 0, clock::now(), response);
  }

  void send_profile(ProfileKind kind, int64_t from, int64_t to, httplib::Response& response) {
    const std::lock_guard lock(source_mutex_);
    if (stopping_) return refuse(response, 503, "profiling has ended");
    try {
      response.body = source_(kind, from, to);
      response.set_header("Content-Type", "application/octet-stream");
      response.set_header("Content-Disposition", "attachment; filename=\"profile.pb.gz\"");
    } catch (const std::exception& error) {
      refuse(response, 500, error.what());
    }
  }

  Source source_;
  std::mutex source_mutex_;
  ListeningSocket socket_;
  UniqueFd stop_{eventfd(0, EFD_CLOEXEC)};
  std::atomic<bool> stopping_ = false;
  std::thread acceptor_;
};

Listener::Listener(const std::string& address, Source source)
    : server_(std::make_unique<Server>(address, std::move(source))) {}

Listener::~Listener() = default;

std::string Listener::url() const { return server_->url(); }

}  // namespace gyre::listen
