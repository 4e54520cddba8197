#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "platform/io/unix_socket.h"
#include "profiler/buffer/invitation.h"

namespace gyre::collector {

// The collector's socket. It lets in the collector's own user and root; and processes of any user that
// know the invitation's secret, since a server may change its user and then fork. Those can only join.
class Entrance {
 public:
  using Client = std::shared_ptr<UniqueFd>;
  struct Handlers {
    std::function<void(pid_t, const buffer::Hello&, std::vector<UniqueFd>)> join;
    std::function<void(const std::string& request, std::vector<UniqueFd>, const Client&)> serve;
  };
  static constexpr int kBatchSize = 256;
  static constexpr int kBatchesInQueue = SOMAXCONN / kBatchSize + 1;

  Entrance(const buffer::Invitation& invitation, Handlers handlers);

  // Takes in a batch of those that have called, and drops connections that stay silent. Returns whether more
  // may be waiting.
  bool admit(int64_t now);
  bool is_empty() const { return waiting_.empty(); }
  int descriptor() const { return socket_.get(); }

 private:
  struct Waiting {
    Client client;
    int64_t since;
  };

  // False if the client has not spoken yet.
  bool hear(const Client& client);

  std::array<uint64_t, 2> secret_;
  Handlers handlers_;
  UniqueFd socket_;
  std::deque<Waiting> waiting_;
};

}  // namespace gyre::collector
