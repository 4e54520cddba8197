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
  void open_stream(UniqueFd file);

  std::string path_;
  std::string target_;     // path_ with links followed
  std::string temporary_;  // empty when writing in place, and once committed
  gzFile_s* stream_ = nullptr;
};

// A file without a path, to hand to another process. `name` is for errors.
UniqueFd write_to_memory(const std::string& name, const std::function<void(OutputFile&)>& write);

}  // namespace gyre
