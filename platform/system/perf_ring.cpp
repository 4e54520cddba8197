#include "platform/system/perf_ring.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

namespace gyre {

UniqueFd open_perf_event(const perf_event_attr& attributes, pid_t tid, int cpu) {
  perf_event_attr sized = attributes;
  sized.size = sizeof sized;
  return UniqueFd(static_cast<int>(syscall(SYS_perf_event_open, &sized, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

std::unique_ptr<PerfRing> PerfRing::map(const UniqueFd& event, size_t bytes) {
  bytes = std::max<size_t>(bytes, getpagesize());
  void* page = mmap(nullptr, getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (page == MAP_FAILED) return nullptr;
  return std::unique_ptr<PerfRing>(new PerfRing(static_cast<perf_event_mmap_page*>(page)));
}

PerfRing::~PerfRing() { munmap(page_, page_->data_offset + page_->data_size); }

size_t PerfRing::unread_bytes() const {
  return std::atomic_ref(page_->data_head).load(std::memory_order_acquire) - page_->data_tail;
}

std::span<const char> PerfRing::front() {
  if (!front_.empty() || unread_bytes() == 0) return front_;
  const char* data = reinterpret_cast<const char*>(page_) + page_->data_offset;
  const size_t start = page_->data_tail % capacity();
  // Records are aligned to the size of a header, so a header never wraps.
  const size_t size = reinterpret_cast<const perf_event_header*>(data + start)->size;
  if (start + size <= capacity()) return front_ = {data + start, size};
  joined_.assign(data + start, data + capacity());
  joined_.insert(joined_.end(), data, data + (start + size - capacity()));
  return front_ = joined_;
}

void PerfRing::pop() {
  std::atomic_ref(page_->data_tail).store(page_->data_tail + front().size(), std::memory_order_release);
  front_ = {};
}

}  // namespace gyre
