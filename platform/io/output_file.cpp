#include "platform/io/output_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "platform/error.h"

namespace gyre {

std::string output_name(const std::string& path) { return path == "-" ? "the standard output" : path; }

OutputFile::OutputFile(const std::string& path) : OutputFile(path, path.ends_with(".gz")) {}

OutputFile::OutputFile(const std::string& path, bool compresses) : path_(output_name(path)) {
  UniqueFd file;
  struct stat existing {};
  if (path == "-") {
    file.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    file.reset(open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  } else {
    std::error_code unresolved;
    if (std::filesystem::is_symlink(path_, unresolved))
      target_ = std::filesystem::weakly_canonical(path_, unresolved);
    if (target_.empty()) target_ = path_;
    temporary_ = std::filesystem::path(target_).replace_filename(".gyre-XXXXXX");
    file.reset(mkostemp(temporary_.data(), O_CLOEXEC));
    if (file) fchmod(file.get(), 0600);  // whatever the umask
  }
  open_stream(std::move(file), compresses);
}

OutputFile::OutputFile(UniqueFd file, std::string name) : path_(std::move(name)) {
  open_stream(std::move(file), path_.ends_with(".gz"));
}

void OutputFile::open_stream(UniqueFd file, bool compresses) {
  if (!file) fail_errno("cannot write {}", path_);
  // The fastest level, since the program may be waiting to exit; "T" writes the bytes as they are.
  descriptor_ = file.release();
  stream_ = gzdopen(descriptor_, compresses ? "wb1" : "wbT");
  if (stream_ == nullptr) throw std::bad_alloc();
  gzbuffer(stream_, 1 << 16);
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) gzclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (gzfwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail_errno("cannot write {}", path_);
}

void OutputFile::commit() {
  if (gzclose(std::exchange(stream_, nullptr)) != Z_OK) fail_errno("cannot write {}", path_);
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_errno("cannot write {}", path_);
  temporary_.clear();
}

void write_elsewhere(const std::string& path, const std::function<void(int)>& write) {
  OutputFile file(path, /*compresses=*/false);
  if (!file.temporary_.empty()) {
    write(file.descriptor_);
    return file.commit();
  }
  const UniqueFd memory = write_to_memory(path, [](OutputFile&) {});
  write(memory.get());
  std::vector<char> chunk(1 << 16);
  for (ssize_t count = 0, offset = 0; (count = pread(memory.get(), chunk.data(), chunk.size(), offset)) != 0;
       offset += count) {
    if (count < 0) fail_errno("cannot write {}", path);
    file.write({chunk.data(), static_cast<size_t>(count)});
  }
  file.commit();
}

UniqueFd write_to_memory(const std::string& name, const std::function<void(OutputFile&)>& write) {
  UniqueFd memory(memfd_create("output", MFD_CLOEXEC));
  if (!memory) fail_errno("cannot make room for {}", name);
  OutputFile file(UniqueFd(dup(memory.get())), name);
  write(file);
  file.commit();
  return memory;
}

}  // namespace gyre
