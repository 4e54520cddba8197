#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "platform/unique_fd.h"

struct z_stream_s;

namespace gyre {

// What messages call an input: its path, or "the standard input" for "-".
std::string input_name(const std::string& path);

// Reads a file, plain or gzip. The path "-" is the standard input. Every failure, a cut or damaged gzip
// stream included, throws an Error that names the file.
class InputFile {
 public:
  // A gzip stream may expand to kFreeExpansion bytes, or to kMaxExpansion times the compressed bytes read
  // so far if that is more. Deflate reaches 1032 times, so a small file could otherwise take hours to read.
  static constexpr uint64_t kFreeExpansion = 256 << 20;
  static constexpr uint64_t kMaxExpansion = 200;

  explicit InputFile(const std::string& path);
  ~InputFile();

  // Fills `buffer`, unless the file ends first. Returns the number of bytes read.
  size_t read(std::span<char> buffer);
  const std::string& name() const { return name_; }
  // The position and size in the file as stored, before decompression, for a Progress. A pipe's size is 0.
  uint64_t stored_offset() const { return bytes_fetched_ - pending_.size(); }
  uint64_t stored_size() const;

 private:
  bool has_pending(size_t count);
  bool at_gzip_member();
  size_t copy_some(std::span<char> buffer);
  size_t inflate_some(std::span<char> buffer);

  std::string name_;
  UniqueFd file_;
  std::vector<char> stored_ = std::vector<char>(1 << 17);
  std::span<char> pending_;  // the part of stored_ that has been fetched and not yet used
  uint64_t bytes_fetched_ = 0;
  uint64_t bytes_inflated_ = 0;
  std::unique_ptr<z_stream_s> inflater_;  // null for a plain file
  bool ended_ = false;
};

}  // namespace gyre
