#include "profiler/symbols/bytes.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <utility>

namespace gyre::symbols {
namespace {

constexpr size_t kLarge = 128 << 10;

}  // namespace

Bytes::Bytes(size_t size) {
  if (size < kLarge) {
    data_ = static_cast<char*>(std::calloc(size + 1, 1));
  } else if (size < SIZE_MAX) {
    void* pages = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return;
    madvise(pages, size, MADV_HUGEPAGE);  // page faults cost more than the reading does
    data_ = static_cast<char*>(pages);
  }
  if (data_ != nullptr) size_ = size;
}

Bytes& Bytes::operator=(Bytes&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Bytes::~Bytes() {
  if (size_ < kLarge) {
    std::free(data_);
  } else {
    munmap(data_, size_ + 1);
  }
}

}  // namespace gyre::symbols
