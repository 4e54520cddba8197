// The product is built in layers: no module, and no folder, includes itself by way of others.
#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "tests/support/files.h"
#include "tests/support/paths.h"

namespace gyre::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;
using Graph = std::map<std::string, Names>;

// A module is a header and the source file of the same name.
std::string module_of(fs::path file) { return file.replace_extension(); }
std::string folder_of(fs::path file) { return file.remove_filename(); }

Graph includes_between(std::string (*node_of)(fs::path)) {
  const std::string directive = "#include \"";
  Graph graph;
  for (const std::string top : {"json", "platform", "profiler"}) {
    for (const auto& entry : fs::recursive_directory_iterator(source_path(top))) {
      const fs::path& file = entry.path();
      if (file.extension() != ".cpp" && file.extension() != ".h") continue;
      // Each CPU's files are included as "platform/cpu/NAME".
      static const std::regex cpus_folder("^platform/cpu/[a-z_]+[0-9][a-z0-9_]*/");
      const fs::path name = std::regex_replace((top / file.lexically_relative(source_path(top))).string(),
                                               cpus_folder, "platform/cpu/");
      const std::string from = node_of(name);
      std::istringstream lines(read_file(file));
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with(directive)) continue;
        line.erase(0, directive.size());
        if (const std::string to = node_of(line.substr(0, line.find('"'))); to != from)
          graph[from].insert(to);
      }
    }
  }
  return graph;
}

// Each group of nodes that can all reach one another.
std::set<Names> cycles_in(const Graph& graph) {
  Graph reached = graph;
  for (const auto& [via, onward] : reached) {
    for (auto& [from, targets] : reached) {
      if (from != via && targets.contains(via)) targets.insert(onward.begin(), onward.end());
    }
  }
  std::set<Names> cycles;
  for (const auto& [from, targets] : reached) {
    Names cycle;
    for (const std::string& to : targets) {
      if (reached.contains(to) && reached.at(to).contains(from)) cycle.insert(to);
    }
    if (!cycle.empty()) cycles.insert(cycle);
  }
  return cycles;
}

TEST(IncludeCycles, AreFoundWhateverTheirLength) {
  const Graph graph = {{"a", {"c"}}, {"b", {"a", "d"}}, {"c", {"b"}},
                       {"d", {"e"}}, {"e", {"d", "f"}}, {"g", {"a"}}};
  EXPECT_THAT(cycles_in(graph), testing::ElementsAre(Names{"a", "b", "c"}, Names{"d", "e"}));
}

TEST(IncludeCycles, NoneBetweenModules) {
  const Graph graph = includes_between(module_of);
  EXPECT_THAT(graph.at("profiler/buffer/channel"), testing::Contains("profiler/buffer/ledger"));
  EXPECT_THAT(cycles_in(graph), testing::IsEmpty());
}

TEST(IncludeCycles, NoneBetweenFolders) {
  const Graph graph = includes_between(folder_of);
  EXPECT_THAT(graph.at("profiler/agent/connection/"), testing::Contains("profiler/buffer/"));
  EXPECT_THAT(cycles_in(graph), testing::IsEmpty());
}

}  // namespace
}  // namespace gyre::test
