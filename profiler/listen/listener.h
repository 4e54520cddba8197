#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace gyre::listen {

enum class ProfileKind : uint8_t { kCpu, kHeap };

// Serves /debug/pprof/ as a Go program does, from threads of its own that block every signal.
class Listener {
 public:
  static constexpr int kMaxSeconds = 300;
  static constexpr size_t kMaxClients = 16;

  // Returns a gzip pprof profile of a time range on CLOCK_MONOTONIC. The range is over by then, and for
  // the heap it begins at 0. It is called from the listener's threads, by one at a time, and never waits
  // for a client. The text of an exception goes to the client.
  using Source = std::function<std::string(ProfileKind kind, int64_t from_ns, int64_t to_ns)>;

  // `address` is PORT or :PORT, which mean loopback, or HOST:PORT. Port 0 is any free one.
  // Throws an Error if it cannot listen there.
  Listener(const std::string& address, Source source);
  // Turns away the clients that are waiting. It waits only for a call of the source that has begun.
  ~Listener();

  // "http://127.0.0.1:6060"
  std::string url() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace gyre::listen
