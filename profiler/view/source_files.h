// Finding and reading the files that a profile names, given the directories of --source-dir.
#pragma once

#include <ctime>
#include <set>
#include <string>
#include <vector>

namespace gyre::view {

// The regular files under `directories` that have an end of `path` as their path, the longest end first.
std::vector<std::string> namesakes(const std::string& path, const std::vector<std::string>& directories);

// Where to read `path`, which is one of the profile's `sources`. Empty if it is nowhere.
//
// Names such as src/lib.rs recur in a program's dependencies, so a namesake is not enough. Each directory
// stands for the one recorded directory that it is most like, and is the first choice only for the files
// under that. The others are read where they were recorded, or failing that from a namesake that is not
// another of the sources.
std::string locate_source(const std::string& path, const std::set<std::string>& sources,
                          const std::vector<std::string>& directories);

struct SourceFile {
  std::string text;  // valid UTF-8
  time_t modified;
};

// A profile can name anything, so this throws an Error unless it is a regular text file with the name of
// source code.
SourceFile read_source_file(const std::string& path);

}  // namespace gyre::view
