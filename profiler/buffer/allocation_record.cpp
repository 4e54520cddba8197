#include "profiler/buffer/allocation_record.h"

namespace gyre::buffer {

bool AllocationRecord::map(int file, uint64_t distance) {
  const size_t log_bytes = is_dense(distance) ? kLargestLog : kLargestLog / 16;
  char* memory = sys::map(nullptr, kHeaderBytes + log_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file);
  if (memory == nullptr) return false;
  sys::call(SYS_madvise, memory, kHeaderBytes + log_bytes, MADV_DONTDUMP);
  header_ = reinterpret_cast<AllocationHeader*>(memory);
  log_ = {header_->log, {reinterpret_cast<std::atomic<uint64_t>*>(memory + kHeaderBytes), log_bytes / 8}};
  return blocks.share(file, kBlocksAt) && sites.share(file, kSitesAt) &&
         entries.share(file, kSitesAt + Sites::kBytes);
}

void AllocationRecord::unmap() const {
  for_each_mapping([](char* start, size_t size) { sys::call(SYS_munmap, start, size); });
}

}  // namespace gyre::buffer
