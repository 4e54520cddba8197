#include "profiler/symbols/base/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "platform/system/memory_reserve.h"

namespace gyre::symbols {
namespace {

constexpr size_t kLarge = 128 << 10;

}  // namespace

Bytes::Bytes(size_t size) {
  if (size < kLarge) {
    data_ = static_cast<char*>(std::calloc(size + 1, 1));
  } else if (size < SIZE_MAX && reserve_pages(size + 1)) {
    madvise(data_, size, MADV_HUGEPAGE);  // page faults cost more than the reading does
  }
  if (data_ != nullptr) size_ = size;
}

Bytes Bytes::map(int file, uint64_t offset, size_t size) {
  const size_t page = getpagesize();
  const size_t slack = offset % page;
  Bytes bytes;
  if (!bytes.reserve_pages(slack + size + page) ||
      mmap(bytes.data_, slack + size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, offset - slack) ==
          MAP_FAILED) {
    return {};
  }
  bytes.data_ += slack;
  bytes.size_ = size;
  return bytes;
}

bool Bytes::reserve_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    memory_reserve::note_failure();
    return false;
  }
  data_ = static_cast<char*>(pages);
  pages_ = {data_, size};
  return true;
}

Bytes& Bytes::operator=(Bytes&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(pages_, other.pages_);
  return *this;
}

Bytes::~Bytes() {
  if (pages_.empty()) {
    std::free(data_);
  } else {
    munmap(pages_.data(), pages_.size());
  }
}

}  // namespace gyre::symbols
