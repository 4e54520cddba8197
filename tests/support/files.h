#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gyre::test {

// A new directory, removed with all that it holds. The unprivileged user may write to it too.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  // Each returns the path of the new file.
  std::string write(const std::string& name, std::string_view bytes) const;
  std::string copy(const std::string& file) const;

  // The names of its entries, sorted.
  std::vector<std::string> list() const;

 private:
  std::string path_;
};

// A file's bytes, decompressed if it is gzip.
std::string read_file(const std::string& path);

bool exists(const std::string& path);

}  // namespace gyre::test
