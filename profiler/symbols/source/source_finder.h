#pragma once

#include <ctime>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::symbols {

class ObjectFile;

struct SourceFile {
  std::string path;  // where it was found
  std::string text;  // valid UTF-8, with no byte-order mark
  bool is_newer;     // than the profile, so its lines may have moved

  // Without their ends, be those LF or CRLF. Line 1 comes first.
  std::vector<std::string_view> lines() const;
};

// Finds and reads the files that a profile names, given the directories of --source-dir.
//
// Names such as src/lib.rs recur in a program's dependencies, so a file of the same name is not enough. Each
// directory stands for the one recorded directory that it is most like, and is the first choice only for the
// files under that. The others are read where they were recorded, or failing that from a namesake that is not
// another of the sources.
class SourceFinder {
 public:
  // `sources` are all that the profile names, and `recorded` is when it began, or 0 if that is not known.
  // Throws an Error if one of the directories is none.
  SourceFinder(std::set<std::string> sources, std::vector<std::string> directories, time_t recorded);

  // Where to read one of the sources. Empty if it is nowhere.
  std::string locate(const std::string& source) const;
  // A profile can name anything, so this throws an Error unless it finds a regular text file with the name of
  // source code.
  SourceFile read(const std::string& source) const;
  // The very executable or library that was profiled. Null if it is gone or has been rebuilt.
  std::shared_ptr<ObjectFile> open_binary(const std::string& path, const std::string& build_id) const;

 private:
  std::set<std::string> sources_;
  std::vector<std::string> directories_;
  std::vector<std::string> roots_;  // for each directory, the recorded one that it stands for
  time_t recorded_;
};

}  // namespace gyre::symbols
