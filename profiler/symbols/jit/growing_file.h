#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "platform/unique_fd.h"

namespace gyre::symbols {

// A file that a process appends to, in a directory where anyone may have put anything.
class GrowingFile {
 public:
  // Gets the bytes not yet consumed and their offset in the file, and returns how many it consumes.
  // The offset is 0 again after the file has been started afresh.
  using Consumer = std::function<uint64_t(std::string_view bytes, uint64_t offset)>;

  // Whatever was written before `start_time` (CLOCK_MONOTONIC) is skipped.
  explicit GrowingFile(int64_t start_time) : start_time_(start_time) {}

  // Turns to the file at `path`, if there is a regular one that belongs to one of `owners` and is not
  // a link. Otherwise it stays with the file that it has.
  void open(const std::string& path, std::span<const uid_t> owners);
  bool is_open() const { return static_cast<bool>(file_); }

  // A consumer may skip ahead by returning more than it was given.
  void read(const Consumer& consume);
  // During `read`: no byte was written later than this (CLOCK_MONOTONIC).
  int64_t written_by() const;

 private:
  std::string bytes_before(uint64_t offset) const;

  int64_t start_time_;
  UniqueFd file_;
  struct stat status_ {};
  uint64_t offset_ = 0;
  uint64_t seen_size_ = 0;
  std::string seen_tail_;  // the bytes before seen_size_, to tell growth from a rewrite
};

}  // namespace gyre::symbols
