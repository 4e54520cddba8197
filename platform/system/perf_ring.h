#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "platform/unique_fd.h"

namespace gyre {

// A `cpu` of -1 follows the thread everywhere. On failure errno says why.
UniqueFd open_perf_event(const perf_event_attr& attributes, pid_t tid, int cpu);

// The ring in which the kernel queues a perf event's records. The kernel never overwrites what is unread: it
// drops new records, and later writes a PERF_RECORD_LOST with their number. The mapping keeps the event alive
// after its descriptor is closed.
class PerfRing {
 public:
  // `bytes` is a power of two, and at least a page. It counts as locked memory, with one page more. Null if
  // that has run out.
  static std::unique_ptr<PerfRing> map(const UniqueFd& event, size_t bytes);
  PerfRing(const PerfRing&) = delete;
  ~PerfRing();

  // The oldest unread record, with its header, or nothing. It stays valid until `pop`.
  std::span<const char> front();
  void pop();

  size_t unread_bytes() const;
  size_t capacity() const { return page_->data_size; }

 private:
  explicit PerfRing(perf_event_mmap_page* page) : page_(page) {}

  perf_event_mmap_page* const page_;
  std::span<const char> front_;
  std::vector<char> joined_;  // a copy of a record that wraps around the ring's end
};

}  // namespace gyre
