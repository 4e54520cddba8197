#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

struct gzFile_s;

namespace gyre {

// Reads a file, plain or gzip. Every failure, a cut or damaged gzip stream included, throws an
// Error that names the file.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Fills `buffer`, unless the file ends first. Returns the number of bytes read.
  size_t read(std::span<char> buffer);
  const std::string& path() const { return path_; }
  // For a Progress: bytes as they are stored, before any decompression. The size of a pipe is 0.
  uint64_t stored_offset() const;
  uint64_t stored_size() const;

 private:
  std::string path_;
  gzFile_s* stream_;
};

}  // namespace gyre
