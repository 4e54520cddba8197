#include "platform/io/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>

#include "platform/error.h"

namespace gyre {

std::string input_name(const std::string& path) { return path == "-" ? "the standard input" : path; }

// zlib's own gzread cannot tell how much of a pipe it has read, which the limit on expansion needs.
InputFile::InputFile(const std::string& path)
    : name_(input_name(path)),
      file_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                        : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) fail_errno("cannot read {}", name_);
  if (!at_gzip_member()) return;
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
}

InputFile::~InputFile() {
  if (inflater_) inflateEnd(inflater_.get());
}

// Fetches until `count` bytes are pending. False if the file ends first.
bool InputFile::has_pending(size_t count) {
  while (pending_.size() < count) {
    const size_t kept = pending_.size();
    std::ranges::copy(pending_, stored_.begin());
    const ssize_t added = TEMP_FAILURE_RETRY(::read(file_.get(), &stored_[kept], stored_.size() - kept));
    if (added < 0) fail_errno("cannot read {}", name_);
    pending_ = std::span(stored_).first(kept + added);
    bytes_fetched_ += added;
    if (added == 0) return false;
  }
  return true;
}

bool InputFile::at_gzip_member() { return has_pending(2) && pending_[0] == '\x1f' && pending_[1] == '\x8b'; }

size_t InputFile::read(std::span<char> buffer) {
  size_t count = 0;
  while (count < buffer.size() && !ended_)
    count += inflater_ ? inflate_some(buffer.subspan(count)) : copy_some(buffer.subspan(count));
  return count;
}

size_t InputFile::copy_some(std::span<char> buffer) {
  ended_ = !has_pending(1);
  const size_t count = std::min(buffer.size(), pending_.size());
  std::copy_n(pending_.begin(), count, buffer.begin());
  pending_ = pending_.subspan(count);
  return count;
}

size_t InputFile::inflate_some(std::span<char> buffer) {
  if (!has_pending(1)) fail("{} is truncated: its gzip stream ends early", name_);
  const size_t room = std::min<size_t>(buffer.size(), UINT32_MAX);
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<Bytef*>(pending_.data());
  stream.avail_in = pending_.size();
  stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
  stream.avail_out = room;
  const int status = inflate(&stream, Z_NO_FLUSH);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  if (status != Z_OK && status != Z_STREAM_END) fail("{} is damaged: its gzip stream is not valid", name_);
  pending_ = pending_.last(stream.avail_in);
  const size_t count = room - stream.avail_out;
  bytes_inflated_ += count;
  if (bytes_inflated_ > std::max(kFreeExpansion, kMaxExpansion * stored_offset())) {
    fail("{} is past the limit on gzip's expansion, {} times beyond {} MiB; unpack it if it is to be trusted",
         name_, kMaxExpansion, kFreeExpansion >> 20);
  }
  if (status == Z_STREAM_END) {
    // As in gzip itself, another member may follow, and any other trailing bytes are ignored.
    ended_ = !at_gzip_member();
    inflateReset(&stream);
  }
  return count;
}

uint64_t InputFile::stored_size() const {
  struct stat status {};
  return fstat(file_.get(), &status) == 0 ? status.st_size : 0;
}

}  // namespace gyre
