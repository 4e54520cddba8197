#pragma once

#include <string>
#include <utility>

namespace gyre::collector {

// Counts a recording's files. One that is written again, as when children outlive the first process, counts
// once.
class FileTally {
 public:
  // `error` is empty on success.
  void add(const std::string& path, const std::string& error) {
    if (std::exchange(last_path_, path) != path) last_was_written_ = last_has_failed_ = false;
    const bool has_failed = !error.empty();
    failed_ += int{has_failed} - int{std::exchange(last_has_failed_, has_failed)};
    if (!has_failed && !std::exchange(last_was_written_, true)) ++written_;
    if (has_failed) last_error_ = error;
  }

  int written() const { return written_; }
  int failed() const { return failed_; }
  int failed_besides(const std::string& path) const {
    return failed_ - int{last_has_failed_ && path == last_path_};
  }
  bool last_has_failed() const { return last_has_failed_; }
  // That of the last file that failed, which may be an earlier one.
  const std::string& last_error() const { return last_error_; }

 private:
  int written_ = 0;
  int failed_ = 0;
  std::string last_error_;
  std::string last_path_;
  bool last_was_written_ = false;
  bool last_has_failed_ = false;
};

}  // namespace gyre::collector
