#include "profiler/report/html/source_excerpts.h"

#include <algorithm>
#include <set>

#include "platform/error.h"
#include "profiler/report/source/line_weights.h"

namespace gyre::report {
namespace {

constexpr size_t kMostSourceBytes = 4 << 20;
constexpr size_t kLongestSourceLine = 400;
constexpr size_t kLinesAround = 8;
// An excerpt goes back to the start of its function, if that is this near.
constexpr size_t kLinesBackToStart = 150;

using WeighedLines = LineWeights::mapped_type;

struct Excerpt {
  size_t first, last;
};

std::vector<Excerpt> excerpts_around(const WeighedLines& lines, const std::set<uint32_t>& function_starts,
                                     size_t line_count) {
  std::vector<Excerpt> excerpts;
  for (const auto& [line, weight] : lines) {
    if (line > line_count) break;
    const auto later = function_starts.upper_bound(line);
    const bool is_near_start =
        later != function_starts.begin() && line - *std::prev(later) < kLinesBackToStart;
    const size_t start = is_near_start ? *std::prev(later) : line;
    if (excerpts.empty() || start > excerpts.back().last + 2 * kLinesAround)
      excerpts.push_back({std::max(start, kLinesAround + 1) - kLinesAround, 0});
    excerpts.back().last = std::min(line + kLinesAround, line_count);
  }
  return excerpts;
}

// Returns the size of the text.
size_t write_excerpts(JsonOutput& json, const symbols::SourceFile& file, const WeighedLines& weighed,
                      const std::set<uint32_t>& function_starts) {
  const std::vector<std::string_view> lines = file.lines();
  size_t bytes = 0;
  json.boolean("isNewer", file.is_newer);
  json.objects("excerpts", excerpts_around(weighed, function_starts, lines.size()),
               [&](const Excerpt& excerpt) {
                 std::vector<std::string_view> shown;
                 for (size_t line = excerpt.first; line <= excerpt.last; ++line)
                   bytes += shown.emplace_back(lines[line - 1].substr(0, kLongestSourceLine)).size();
                 json.integer("first", excerpt.first);
                 json.texts("lines", shown);
               });
  return bytes;
}

}  // namespace

void write_source_excerpts(JsonOutput& json, const Profile& profile, const std::vector<Weight>& weights,
                           const symbols::SourceFinder& finder) {
  std::map<std::string_view, std::set<uint32_t>> function_starts;
  for (const model::Function& function : profile.functions) {
    if (function.line != 0) function_starts[function.file].insert(function.line);
  }
  const LineWeights files = weigh_lines(profile, weights);
  std::multimap<double, std::string_view, std::greater<>> heaviest_first;
  for (const auto& [path, lines] : files) {
    double heaviest = 0;
    for (const auto& [line, weight] : lines) heaviest = std::max(heaviest, weight.total);
    heaviest_first.emplace(heaviest, path);
  }
  size_t bytes = 0;
  json.objects("sources", heaviest_first, [&](const auto& entry) {
    const std::string_view path = entry.second;
    json.text("path", path);
    if (bytes >= kMostSourceBytes)
      return json.text("error", "the page has no room for it; `gyre annotate` shows any function");
    try {
      bytes += write_excerpts(json, finder.read(std::string(path)), files.at(path), function_starts[path]);
    } catch (const Error& error) {
      json.text("error", error.what());
    }
  });
}

}  // namespace gyre::report
