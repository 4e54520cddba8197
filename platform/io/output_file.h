#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "platform/unique_fd.h"

struct gzFile_s;

namespace gyre {

// What messages call an output: its path, or "the standard output" for "-".
std::string output_name(const std::string& path);

// A file that appears whole or not at all, with mode 0600, and compressed if its name ends in ".gz".
// Until `commit`, an older file of the same name is untouched. A device or a pipe is written in place.
// So is the standard output, whose path is "-"; it is not compressed, and stays open after `commit`.
// Every failure throws an Error that names the file.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  // Writes in place to a file that is open already.
  OutputFile(UniqueFd file, std::string name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  friend void write_elsewhere(const std::string& path, const std::function<void(int descriptor)>& write);

  OutputFile(const std::string& path, bool compresses);
  void open_stream(UniqueFd file, bool compresses);

  std::string path_;
  std::string target_;     // path_ with links followed
  std::string temporary_;  // empty when writing in place, and once committed
  int descriptor_ = -1;    // owned by the stream
  gzFile_s* stream_ = nullptr;
};

// Makes a file as OutputFile does, but its bytes come from another process, to which `write` passes the
// descriptor. That is always of a regular file, so a slow reader of a pipe cannot hold up the other process.
void write_elsewhere(const std::string& path, const std::function<void(int descriptor)>& write);

// A file without a path, to hand to another process. `name` is for errors.
UniqueFd write_to_memory(const std::string& name, const std::function<void(OutputFile&)>& write);

}  // namespace gyre
