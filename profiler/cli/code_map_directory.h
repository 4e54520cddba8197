#pragma once

#include <string>

namespace gyre::cli {

// gyre cannot read .NET's frames, but .NET can write a jitdump file. If the program is one of .NET's and the
// user has not chosen otherwise, this sets the variables for that, and owns the directory that the file goes
// to.
class CodeMapDirectory {
 public:
  explicit CodeMapDirectory(const std::string& program);
  CodeMapDirectory(const CodeMapDirectory&) = delete;
  CodeMapDirectory& operator=(const CodeMapDirectory&) = delete;
  ~CodeMapDirectory();

 private:
  std::string path_;  // empty if there is none
};

}  // namespace gyre::cli
