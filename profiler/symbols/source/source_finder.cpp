#include "profiler/symbols/source/source_finder.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <map>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/object_file.h"

namespace gyre::symbols {
namespace {

constexpr off_t kMaxSourceSize = 64 << 20;

// Of what compiles to native code.
constexpr std::string_view kExtensions =
    " c h i cc cp cpp cxx c++ hh hp hpp hxx h++ ii cppm ixx inc inl ipp icc tcc tpp txx def tbl gen in x xs"
    " s sx asm nasm cu cuh cl hip ispc m mm y yy ypp l ll lex re rl gperf td pyx pxd pxi py rs go zig d di"
    " nim swift vala odin v cr f for ftn f77 f90 f95 f03 f08 adb ads pas pp cob cbl cpy hs lhs ml mli mll"
    " mly jl ";

bool has_source_name(const std::string& path, std::string_view text) {
  const std::string name = absl::AsciiStrToLower(path.substr(path.rfind('/') + 1));
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) {  // as <vector>, or a command that is written in Python
    const std::string_view first_line = text.substr(0, text.find('\n'));
    return path.find("/include/") != std::string::npos ||
           (first_line.starts_with("#!") && first_line.find("python") != std::string_view::npos);
  }
  return dot > 0 && name.find(' ', dot) == std::string::npos &&
         kExtensions.find(" " + name.substr(dot + 1) + " ") != std::string_view::npos;
}

bool is_regular(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

// A recorded path, split so that its `end` names a `file` under one of the directories.
struct Match {
  std::string root;
  std::string end;
  std::string file;
  size_t directory;
};

// The longest end comes first.
std::vector<Match> matches_of(const std::string& path, const std::vector<std::string>& directories) {
  std::vector<Match> matches;
  for (size_t start = 0; start < path.size() && path.size() < PATH_MAX; ++start) {
    if (path[start] == '/' || (start > 0 && path[start - 1] != '/')) continue;
    for (size_t directory = 0; directory < directories.size(); ++directory) {
      const std::string end = path.substr(start);
      Match match = {path.substr(0, start), end, std::filesystem::path(directories[directory]) / end,
                     directory};
      if (is_regular(match.file)) matches.push_back(std::move(match));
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
      likeness.files_found_only_here += is_regular(source) ? 0 : 1;
    }
  }
  const auto best = std::ranges::max_element(roots, {}, [](const auto& root) { return root.second; });
  return best == roots.end() ? "" : best->first;
}

std::shared_ptr<ObjectFile> open_unchanged(const std::string& path, const std::string& build_id,
                                           time_t recorded) {
  UniqueFd file = open_regular_file(path);
  struct stat status {};
  if (build_id.empty() && (fstat(file.get(), &status) != 0 || status.st_mtime > recorded)) return nullptr;
  auto binary = file ? ObjectFile::open(std::move(file), path) : ObjectFile::vdso();
  return binary && binary->build_id() == build_id ? binary : nullptr;
}

}  // namespace

std::vector<std::string_view> SourceFile::lines() const {
  std::vector<std::string_view> all;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    all.push_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
  }
  return all;
}

SourceFinder::SourceFinder(std::set<std::string> sources, std::vector<std::string> directories,
                           time_t recorded)
    : sources_(std::move(sources)), directories_(std::move(directories)), recorded_(recorded) {
  for (const std::string& directory : directories_) {
    struct stat status {};
    if (stat((directory + "/.").c_str(), &status) != 0) fail_errno("--source-dir {}", printable(directory));
    roots_.push_back(root_of(directory, sources_));
  }
}

std::string SourceFinder::locate(const std::string& source) const {
  std::string namesake;
  for (const Match& match : matches_of(source, directories_)) {
    const std::string& root = roots_[match.directory];
    if (match.root == root) return match.file;
    if (namesake.empty() && !sources_.contains(root + match.end)) namesake = match.file;
  }
  return is_regular(source) ? source : namesake;
}

SourceFile SourceFinder::read(const std::string& source) const {
  if (!sources_.contains(source)) fail("the profile does not name that file");
  const std::string path = locate(source);
  if (path.empty()) fail("{} is not on this machine; --source-dir tells gyre where to look", source);
  const UniqueFd file = open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail("{} cannot be read", path);
  constexpr off_t kLongestFirstLine = 256;
  std::string bytes(std::min(status.st_size, kLongestFirstLine), '\0');
  // It is the name at the end of any links that counts.
  if (!has_source_name(read_link(path_of_descriptor(file.get())), read_at(file.get(), 0, bytes) ? bytes : ""))
    fail("{} does not have the name of a source file", path);
  if (status.st_size > kMaxSourceSize) fail("{} is larger than {} MB", path, kMaxSourceSize >> 20);
  bytes.resize(status.st_size);
  if (!read_at(file.get(), 0, bytes) || bytes.find('\0') != std::string::npos)
    fail("{} cannot be read as text", path);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return {path, valid_utf8(bytes), recorded_ != 0 && status.st_mtime > recorded_};
}

std::shared_ptr<ObjectFile> SourceFinder::open_binary(const std::string& path,
                                                      const std::string& build_id) const {
  // Only a build id can tell that a file somewhere else is the same.
  if (!build_id.empty()) {
    for (const Match& match : matches_of(path, directories_)) {
      if (auto binary = open_unchanged(match.file, build_id, recorded_)) return binary;
    }
  }
  return open_unchanged(path, build_id, recorded_);
}

}  // namespace gyre::symbols
