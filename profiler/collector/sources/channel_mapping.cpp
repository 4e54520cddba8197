#include "profiler/collector/sources/channel_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/system/memory_reserve.h"

namespace gyre::collector {
namespace {

using buffer::Channel;

// The front's mapping reaches into the back. mremap can then map the back again, with no descriptor kept.
constexpr size_t kBytesAlwaysMapped = Channel::kFrontBytes + Channel::kLargestPage;
constexpr int64_t kTimeToRelease = 250 * clock::kMillisecond;

char* map_front(const UniqueFd& file, size_t ring_bytes) {
  if (!is_sealed_at(file, Channel::size_for(ring_bytes))) fail("it sent no sealed buffer of the agreed size");
  void* front = mmap(nullptr, kBytesAlwaysMapped, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (front == MAP_FAILED) fail_errno("cannot map its buffer");
  return static_cast<char*>(front);
}

}  // namespace

bool is_sealed_at(const UniqueFd& file, size_t size) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file.get(), &status) == 0 &&
         static_cast<size_t>(status.st_size) == size;
}

ChannelMapping::ChannelMapping(const UniqueFd& file, size_t ring_bytes, Whole& whole)
    : ring_bytes_(ring_bytes),
      whole_(whole),
      front_(map_front(file, ring_bytes)),
      channel_(front_, nullptr, ring_bytes) {}

ChannelMapping::~ChannelMapping() {
  unmap_back();
  munmap(front_, kBytesAlwaysMapped);
}

bool ChannelMapping::map_back() {
  void* back = mremap(front_ + Channel::kFrontBytes, 0, back_bytes(), MREMAP_MAYMOVE);
  if (back == MAP_FAILED) return false;
  back_ = static_cast<char*>(back);
  channel_ = {front_, back_, ring_bytes_};
  whole_.insert(this);
  return true;
}

void ChannelMapping::unmap_back() {
  if (back_ == nullptr) return;
  munmap(std::exchange(back_, nullptr), back_bytes());
  channel_ = {front_, nullptr, ring_bytes_};
  whole_.erase(this);
}

// Where address space is short, the processes take turns.
const Channel& ChannelMapping::whole() {
  is_used_ = true;
  while (back_ == nullptr && !map_back()) {
    if (!whole_.empty()) {
      (*whole_.begin())->unmap_back();
    } else if (!memory_reserve::give_up()) {
      throw std::bad_alloc();
    }
  }
  return channel_;
}

// The last one stays, so that the history cannot take the room that the next needs.
void ChannelMapping::release_if_unused(int64_t now) {
  if (std::exchange(is_used_, false)) last_use_ = now;
  if (now > last_use_ + kTimeToRelease && whole_.size() > 1) unmap_back();
}

}  // namespace gyre::collector
