#include "profiler/view/moved_files.h"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <map>

namespace gyre::view {
namespace {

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

}  // namespace gyre::view
