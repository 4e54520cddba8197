#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "profiler/listen/http_exchange.h"
#include "profiler/listen/socket.h"

namespace gyre::listen {

// Serves each client from a thread of its own, which blocks every signal. So a slow client delays no other.
class HttpServer {
 public:
  struct Limits {
    size_t clients;  // at a time; any more are told to come back
    size_t body_bytes;
    int64_t response_time;
  };
  // Is called when the head of a request has been read. The text of an exception goes to the client.
  using Handler = std::function<Response(Exchange&)>;

  HttpServer(ListeningSocket socket, Limits limits, Handler handler);
  // Ends every wait for a client, and then waits for the handlers that are running.
  ~HttpServer();

  const ListeningSocket& socket() const { return socket_; }
  bool is_stopping() const { return is_stopping_; }

 private:
  void accept_clients();
  void serve(UniqueFd client);

  const ListeningSocket socket_;
  const Limits limits_;
  const Handler handler_;
  UniqueFd stop_;
  std::atomic<bool> is_stopping_ = false;
  std::thread acceptor_;
};

}  // namespace gyre::listen
