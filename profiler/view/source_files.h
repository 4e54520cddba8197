#pragma once

#include <ctime>
#include <string>

namespace gyre::view {

struct SourceFile {
  std::string text;  // valid UTF-8
  time_t modified;
};

// A profile can name anything, so this throws an Error unless it is a regular text file with the name of
// source code.
SourceFile read_source_file(const std::string& path);

}  // namespace gyre::view
