#pragma once

#include <ctime>
#include <string>
#include <vector>

namespace gyre::view {

struct SourceFile {
  std::string text;  // valid UTF-8
  time_t modified;
};

// Reads a file that a profile names: from one of `directories` by as much of the end of its path as is
// there, or else from the path itself. A profile can name anything, so this throws an Error unless it
// is a regular text file with the name of source code.
SourceFile read_source_file(const std::string& path, const std::vector<std::string>& directories);

}  // namespace gyre::view
