#include "profiler/view/source_files.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <map>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::view {
namespace {

constexpr off_t kMaxSize = 64 << 20;

// Of what compiles to native code.
constexpr std::string_view kExtensions =
    " c h i cc cp cpp cxx c++ hh hp hpp hxx h++ ii cppm ixx inc inl ipp icc tcc tpp txx def tbl gen in x xs"
    " s sx asm nasm cu cuh cl hip ispc m mm y yy ypp l ll lex re rl gperf td pyx pxd pxi py rs go zig d di "
    "nim"
    " swift vala odin v cr f for ftn f77 f90 f95 f03 f08 adb ads pas pp cob cbl cpy hs lhs ml mli mll mly "
    "jl ";

bool has_source_name(const std::string& path) {
  const std::string name = absl::AsciiStrToLower(path.substr(path.rfind('/') + 1));
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return path.find("/include/") != std::string::npos;  // as <vector> is
  return dot > 0 && name.find(' ', dot) == std::string::npos &&
         kExtensions.find(" " + name.substr(dot + 1) + " ") != std::string_view::npos;
}

bool is_file(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

// A recorded path, split so that its `end` names a file under `directory`.
struct Match {
  std::string root;
  std::string end;
  std::string directory;

  std::string file() const { return std::filesystem::path(directory) / end; }
};

std::vector<Match> matches_of(const std::string& path, const std::vector<std::string>& directories) {
  std::vector<Match> matches;
  for (size_t start = 0; start < path.size() && path.size() < PATH_MAX; ++start) {
    if (path[start] == '/' || (start > 0 && path[start - 1] != '/')) continue;
    for (const std::string& directory : directories) {
      Match match = {path.substr(0, start), path.substr(start), directory};
      if (is_file(match.file())) matches.push_back(std::move(match));
    }
  }
  return matches;
}

// Compared in this order.
struct Likeness {
  bool has_same_name = false;
  size_t shared_path_parts = 0;
  size_t files_found_only_here = 0;

  auto operator<=>(const Likeness&) const = default;
};

// The recorded directory, with its last slash, that `directory` is a copy of.
std::string root_of(const std::string& directory, const std::set<std::string>& sources) {
  std::error_code absent;
  const std::string name = std::filesystem::canonical(directory, absent).filename();
  std::map<std::string, Likeness> roots;
  for (const std::string& source : sources) {
    for (const Match& match : matches_of(source, {directory})) {
      Likeness& likeness = roots[match.root];
      likeness.has_same_name = ("/" + match.root).ends_with("/" + name + "/");
      likeness.shared_path_parts += 1 + std::ranges::count(match.end, '/');
      likeness.files_found_only_here += is_file(source) ? 0 : 1;
    }
  }
  const auto best = std::ranges::max_element(roots, {}, [](const auto& root) { return root.second; });
  return best == roots.end() ? "" : best->first;
}

}  // namespace

std::vector<std::string> namesakes(const std::string& path, const std::vector<std::string>& directories) {
  std::vector<std::string> files;
  for (const Match& match : matches_of(path, directories)) files.push_back(match.file());
  return files;
}

std::string locate_source(const std::string& path, const std::set<std::string>& sources,
                          const std::vector<std::string>& directories) {
  std::string namesake;
  for (const Match& match : matches_of(path, directories)) {
    const std::string root = root_of(match.directory, sources);
    if (match.root == root) return match.file();
    if (namesake.empty() && !sources.contains(root + match.end)) namesake = match.file();
  }
  return is_file(path) ? path : namesake;
}

SourceFile read_source_file(const std::string& path) {
  const UniqueFd file = symbols::open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail("{} cannot be read", path);
  // It is the name at the end of any links that counts.
  if (!has_source_name(symbols::read_link(symbols::path_of_descriptor(file.get())))) {
    fail("{} does not have the name of a source file", path);
  }
  if (status.st_size > kMaxSize) fail("{} is larger than {} MB", path, kMaxSize >> 20);
  std::string bytes(status.st_size, '\0');
  if (!symbols::read_at(file.get(), 0, bytes) || bytes.find('\0') != std::string::npos) {
    fail("{} cannot be read as text", path);
  }
  return {valid_utf8(bytes), status.st_mtime};
}

}  // namespace gyre::view
