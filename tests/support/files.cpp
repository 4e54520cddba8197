#include "tests/support/files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "platform/error.h"
#include "platform/io/input_file.h"
#include "tests/support/process.h"

namespace gyre::test {

namespace fs = std::filesystem;

// Not under TMPDIR: the path must be short enough for a socket, and within another user's reach.
TempDir::TempDir() : path_("/tmp/gyre-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail_errno("cannot make {}", path_);
  if (geteuid() == 0 && chown(path_.c_str(), kNobody, kNobody) != 0) fail_errno("cannot give away {}", path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view bytes) const {
  std::string path = *this / name;
  fs::create_directories(fs::path(path).parent_path());
  if (!(std::ofstream(path) << bytes << std::flush)) fail_errno("cannot write {}", path);
  return path;
}

std::string TempDir::copy(const std::string& file) const {
  std::string path = *this / fs::path(file).filename();
  fs::copy_file(file, path);
  return path;
}

std::vector<std::string> TempDir::list() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(path_)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string read_file(const std::string& path) {
  InputFile file(path);
  std::string bytes;
  char chunk[1 << 16];
  while (const size_t count = file.read(chunk)) bytes.append(chunk, count);
  return bytes;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace gyre::test
