#include "profiler/listen/http_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <future>
#include <list>

#include "platform/error.h"
#include "platform/signal_safe/signal_mask.h"

namespace gyre::listen {
namespace {

constexpr std::string_view kBusy =
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 17\r\nConnection: close\r\n\r\n"
    "too many clients\n";

}  // namespace

HttpServer::HttpServer(ListeningSocket socket, Limits limits, Handler handler)
    : socket_(std::move(socket)),
      limits_(limits),
      handler_(std::move(handler)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) fail_errno("cannot listen on {}:{}", socket_.host, socket_.port);
  const ScopedSignalBlock inherited;
  acceptor_ = std::thread([this] { accept_clients(); });
}

HttpServer::~HttpServer() {
  is_stopping_ = true;
  eventfd_write(stop_.get(), 1);
  acceptor_.join();
}

void HttpServer::accept_clients() {
  std::list<std::future<void>> clients;  // each waits for its thread when it is destroyed
  pollfd waits[] = {{stop_.get(), POLLIN, 0}, {socket_.fd.get(), POLLIN, 0}};
  while (poll(waits, std::size(waits), -1), !is_stopping_) {
    UniqueFd client(accept4(socket_.fd.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    clients.remove_if(
        [](const auto& done) { return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    if (!client) {
      poll(waits, 1, 100);  // out of descriptors, most likely: do not spin
    } else if (clients.size() >= limits_.clients) {
      send(client.get(), kBusy.data(), kBusy.size(), MSG_NOSIGNAL);
      shutdown(client.get(), SHUT_WR);
    } else {
      try {
        clients.push_back(std::async(std::launch::async, &HttpServer::serve, this, std::move(client)));
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
        // There is no thread for this client, so it is dropped.
      }
    }
  }
}

void HttpServer::serve(UniqueFd client) {
  Exchange exchange(std::move(client), stop_.get(), limits_.body_bytes);
  Response response;
  try {
    exchange.read_head();
    response = handler_(exchange);
  } catch (const Exchange::BadRequest& refusal) {
    response = {refusal.status};
  } catch (const std::exception& error) {
    response = {500, {{"Content-Type", "text/plain; charset=utf-8"}}, error.what()};
  }
  exchange.respond(response, limits_.response_time);
}

}  // namespace gyre::listen
