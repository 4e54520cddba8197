#include "profiler/collector/entrance.h"

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "profiler/control/protocol.h"

namespace gyre::collector {
namespace {

constexpr size_t kMostWaiting = 128;
constexpr int64_t kLongestWait = 5 * clock::kSecond;

}  // namespace

Entrance::Entrance(const buffer::Invitation& invitation, Handlers handlers)
    : secret_(invitation.secret),
      handlers_(std::move(handlers)),
      socket_(socket_beside(invitation.first_pid)) {
  if (!socket_) fail_errno("cannot make a Unix socket for the collector");
  const buffer::CollectorAddress address(buffer::channel_name(invitation.name));
  if (bind(socket_.get(), address.get(), address.size) != 0 || ::listen(socket_.get(), SOMAXCONN) != 0) {
    fail_errno("cannot open the collector's socket");
  }
}

bool Entrance::admit(int64_t now) {
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    return hear(waiting.client) || now - waiting.since > kLongestWait;
  });
  for (int count = 0; count < kBatchSize; ++count) {
    UniqueFd accepted = accept_client(socket_.get());
    if (!accepted) return false;
    const Client client = std::make_shared<UniqueFd>(std::move(accepted));
    if (hear(client)) continue;
    waiting_.push_back({client, now});
    if (waiting_.size() > kMostWaiting) waiting_.pop_front();
  }
  return true;
}

bool Entrance::hear(const Client& client) {
  std::optional<Message> message = receive_message(client->get());
  if (!message) return false;
  const ucred peer = peer_credentials(client->get());
  if (buffer::Hello hello; message->bytes.size() == sizeof hello &&
                           std::memcmp(message->bytes.data(), &hello.magic, sizeof hello.magic) == 0) {
    std::memcpy(&hello, message->bytes.data(), sizeof hello);
    if (hello.secret == secret_ && peer.pid > 0)
      handlers_.join(peer.pid, hello, std::move(message->descriptors));
  } else if (peer.uid == geteuid() || peer.uid == 0) {
    handlers_.serve(message->bytes, std::move(message->descriptors), client);
  } else {
    send_message(client->get(), fmt::format("{}the recording belongs to another user", control::kFailed));
  }
  return true;
}

}  // namespace gyre::collector
