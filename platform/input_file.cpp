#include "platform/input_file.h"

#include <sys/stat.h>
#include <zlib.h>

#include "platform/error.h"

namespace gyre {

InputFile::InputFile(std::string path) : path_(std::move(path)), stream_(gzopen(path_.c_str(), "rbe")) {
  if (stream_ == nullptr) fail_errno("cannot read {}", path_);
  gzbuffer(stream_, 1 << 17);
}

InputFile::~InputFile() { gzclose(stream_); }

size_t InputFile::read(std::span<char> buffer) {
  const size_t count = gzfread(buffer.data(), 1, buffer.size(), stream_);
  int code = Z_OK;
  gzerror(stream_, &code);
  if (code == Z_ERRNO) fail_errno("cannot read {}", path_);
  if (code == Z_BUF_ERROR) fail("{} is truncated: its gzip stream ends early", path_);
  if (code != Z_OK) fail("{} is damaged: its gzip stream is not valid", path_);
  return count;
}

uint64_t InputFile::stored_offset() const { return gzoffset(stream_); }

uint64_t InputFile::stored_size() const {
  struct stat status {};
  return stat(path_.c_str(), &status) == 0 ? status.st_size : 0;
}

}  // namespace gyre
