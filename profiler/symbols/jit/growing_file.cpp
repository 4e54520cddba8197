#include "profiler/symbols/jit/growing_file.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>

#include "platform/signal_safe/clock.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::symbols {
namespace {

constexpr uint64_t kChunkSize = 4 << 20;  // also the longest record
constexpr uint64_t kMaxBytesPerRead = 256 << 20;
constexpr uint64_t kTailSize = 256;

}  // namespace

void GrowingFile::open(const std::string& path, std::span<const uid_t> owners) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  if (file_ && status.st_ino == status_.st_ino && status.st_dev == status_.st_dev) return;
  UniqueFd file = open_regular_file(path, O_NOFOLLOW);
  if (!file || fstat(file.get(), &status) != 0) return;
  if (status.st_nlink != 1 || std::ranges::count(owners, status.st_uid) == 0) return;
  file_ = std::move(file);
  status_ = status;
  offset_ = seen_size_ = written_by() < start_time_ ? status.st_size : 0;
  seen_tail_ = bytes_before(seen_size_);
}

// Files are stamped by a clock that lags by a tick, or by two on a busy machine.
int64_t GrowingFile::written_by() const {
  const timespec modified = {std::clamp<time_t>(status_.st_mtim.tv_sec, 0, UINT32_MAX),
                             status_.st_mtim.tv_nsec};
  return clock::from_timespec(modified) - clock::epoch() + 2 * clock::tick();
}

std::string GrowingFile::bytes_before(uint64_t offset) const {
  std::string bytes(std::min(offset, kTailSize), '\0');
  return read_at(file_.get(), offset - bytes.size(), bytes) ? bytes : "";
}

void GrowingFile::read(const Consumer& consume) {
  if (!file_ || fstat(file_.get(), &status_) != 0) return;
  if (bytes_before(seen_size_) != seen_tail_) {
    offset_ = seen_size_ = 0;
    seen_tail_.clear();
  }
  const uint64_t size = std::min<uint64_t>(status_.st_size, seen_size_ + kMaxBytesPerRead);
  if (size <= seen_size_) return;
  seen_size_ = size;
  seen_tail_ = bytes_before(size);
  std::string chunk;
  while (offset_ < size) {
    chunk.resize(std::min(kChunkSize, size - offset_));
    if (!read_at(file_.get(), offset_, chunk)) return;
    const uint64_t consumed = consume(chunk, offset_);
    if (consumed == 0 && chunk.size() < kChunkSize) return;  // the rest has yet to be written
    offset_ += consumed == 0 ? kChunkSize : consumed;
  }
}

}  // namespace gyre::symbols
