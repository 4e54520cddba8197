#include "profiler/collector/sources/library_inbox.h"

#include <sys/stat.h>

#include <cstring>

#include "platform/error.h"
#include "platform/io/unix_socket.h"
#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::collector {
namespace {

// Descriptors in flight count against a limit that the user's own programs share, so the queue is short.
constexpr int kBacklog = 256;
constexpr size_t kMostWaitingFiles = 64;
constexpr size_t kMostKept = 512;
constexpr int64_t kKeptFor = 5 * clock::kSecond;

}  // namespace

std::string path_of(const UniqueFd& file) {
  std::string path = symbols::read_link(symbols::path_of_descriptor(file.get()));
  proc::remove_deleted_mark(path);
  return path;
}

void LibraryInbox::listen(const buffer::Invitation& invitation) {
  secret_ = invitation.secret;
  socket_ = socket_beside(invitation.first_pid);
  const buffer::CollectorAddress address = buffer::LibraryOffer::address(invitation);
  if (bind(socket_.get(), address.get(), address.size) != 0 || ::listen(socket_.get(), kBacklog) != 0)
    fail_errno("cannot open the collector's socket for libraries");
}

void LibraryInbox::poll() {
  const int64_t now = clock::now();
  std::erase_if(clients_, [&](const UniqueFd& client) { return receive(client); });
  for (int count = 0; count <= kBacklog; ++count) {
    UniqueFd client = accept_client(socket_.get());
    if (!client) break;
    if (!receive(client)) clients_.push_back(std::move(client));
    if (clients_.size() > kMostWaitingFiles) clients_.pop_front();
  }
  const size_t before = kept_.size();
  while (kept_.size() > kMostKept || (!kept_.empty() && kept_.front().first < now - kKeptFor))
    kept_.pop_front();
  if (kept_.size() == before) return;
  const auto is_closed = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(by_fingerprint_, is_closed);
  std::erase_if(by_inode_, is_closed);
}

// False if the client has not sent yet.
bool LibraryInbox::receive(const UniqueFd& client) {
  std::optional<Message> message = receive_message(client.get());
  if (!message) return false;
  buffer::LibraryOffer offer;
  if (message->bytes.size() != sizeof offer || message->descriptors.size() != 1) return true;
  std::memcpy(&offer, message->bytes.data(), sizeof offer);
  struct stat status {};
  if (offer.secret != secret_ || fstat(message->descriptors[0].get(), &status) != 0 ||
      !S_ISREG(status.st_mode))
    return true;
  std::weak_ptr<UniqueFd>& known = by_inode_[{status.st_ino, status.st_dev}];
  SharedFile file = known.lock();
  if (file == nullptr) known = file = std::make_shared<UniqueFd>(std::move(message->descriptors[0]));
  by_fingerprint_[offer.fingerprint] = file;
  keep(std::move(file));
  senders_.push_back(peer_credentials(client.get()).pid);
  return true;
}

void LibraryInbox::keep(SharedFile file) { kept_.emplace_back(clock::now(), std::move(file)); }

SharedFile LibraryInbox::find(uint64_t fingerprint) const {
  const auto known = by_fingerprint_.find(fingerprint);
  return known == by_fingerprint_.end() ? nullptr : known->second.lock();
}

// The path stands in for the device, about which stat and /proc disagree on btrfs and overlayfs.
SharedFile LibraryInbox::find(const proc::Mapping& mapping) const {
  for (auto known = by_inode_.lower_bound({mapping.inode, 0});
       known != by_inode_.end() && known->first.first == mapping.inode; ++known) {
    if (SharedFile file = known->second.lock(); file != nullptr && path_of(*file) == mapping.path)
      return file;
  }
  return nullptr;
}

}  // namespace gyre::collector
