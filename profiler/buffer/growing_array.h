#pragma once

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cstdint>

#include "platform/signal_safe/syscall.h"

namespace gyre::buffer {

// A lock-free array of zeroed elements that never move. It is mapped on demand, in chunks that double in
// size, so that it counts little more than what is in use against RLIMIT_AS or mlockall.
//
// The memory is private unless `share` is called. Then it is a range of a sparse file. The descriptor need
// not stay open: mremap makes each new chunk as a longer duplicate of the first chunk's mapping.
template <class T, size_t kCapacity>
class GrowingArray {
 public:
  static constexpr size_t kBytes = kCapacity * sizeof(T);

  bool share(int file, size_t offset) {
    is_shared_ = true;
    char* first = sys::map(nullptr, kFirstBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (first != nullptr) sys::call(SYS_madvise, first, kFirstBytes, MADV_DONTDUMP);
    origins_[0] = sys::to_word(first);
    return first != nullptr;
  }

  // Maps the element's chunk if necessary. False if `index` is past the capacity, or the kernel refuses.
  bool reach(size_t index) {
    return index < kCapacity &&
           (origins_[chunk_of(index)].load(std::memory_order_acquire) != 0 || map_chunk(chunk_of(index)));
  }

  // The element must have been reached. In a shared array, all earlier elements precede it contiguously in
  // the same mapping.
  T& operator[](size_t index) const {
    const uintptr_t origin = origins_[chunk_of(index)].load(std::memory_order_acquire);
    return *reinterpret_cast<T*>(origin + index * sizeof(T));
  }

  template <class Visit>
  void for_each_mapping(Visit visit) const {
    for (size_t chunk = 0; chunk < kChunks; ++chunk) {
      if (const uintptr_t origin = origins_[chunk])
        visit(reinterpret_cast<char*>(origin + start_of(chunk)), end_of(chunk) - start_of(chunk));
    }
  }

 private:
  static constexpr size_t kFirstBytes = 64 << 10;
  static constexpr size_t kChunks = std::bit_width(kBytes / kFirstBytes);
  static_assert(std::has_single_bit(kBytes));

  static size_t chunk_of(size_t index) { return std::bit_width(index * sizeof(T) / kFirstBytes); }
  static size_t end_of(size_t chunk) { return kFirstBytes << chunk; }
  size_t start_of(size_t chunk) const { return is_shared_ || chunk == 0 ? 0 : end_of(chunk - 1); }

  [[gnu::noinline]] bool map_chunk(size_t chunk) {
    const size_t size = end_of(chunk) - start_of(chunk);
    const long mapping = is_shared_ ? sys::call(SYS_mremap, origins_[0].load(), 0, size, MREMAP_MAYMOVE)
                                    : sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping < 0) return false;
    uintptr_t none = 0;
    if (!origins_[chunk].compare_exchange_strong(none, mapping - start_of(chunk)))
      sys::call(SYS_munmap, mapping, size);
    return true;
  }

  std::atomic<uintptr_t> origins_[kChunks] = {};  // for each chunk, the address that element 0 would have
  bool is_shared_ = false;
};

}  // namespace gyre::buffer
