#include "profiler/heap/views/selection.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fnmatch.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/text.h"

namespace gyre::heap {
namespace {

constexpr size_t kMostListed = 20;

template <class Test>
std::vector<uint32_t> classes_where(const Classes& classes, Test test) {
  std::vector<uint32_t> found;
  for (const uint32_t index : Indices{0, classes.size()}) {
    if (test(classes.name(index))) found.push_back(index);
  }
  std::ranges::stable_sort(found, std::greater(),
                           [&](uint32_t index) { return classes.instances(index).size(); });
  return found;
}

std::string list_of(const Classes& classes, const std::vector<uint32_t>& found) {
  std::string list;
  for (const uint32_t index : std::span(found).first(std::min(found.size(), kMostListed)))
    list += fmt::format("{}'{}' ({})", list.empty() ? "" : ", ", printable(classes.name(index)),
                        classes.instances(index).size());
  return found.size() > kMostListed ? fmt::format("{}, and {} more", list, found.size() - kMostListed) : list;
}

std::vector<uint32_t> nodes_named(const Snapshot& snapshot, const std::string& name) {
  std::vector<uint32_t> named;
  for (const uint32_t node : snapshot.graph.nodes()) {
    if (snapshot.graph.name_of(node) != name || snapshot.classes.of(node) == kNone) continue;
    if (!is_named_by_contents(snapshot.graph.type_of(node))) named.push_back(node);
  }
  return named;
}

// Brackets are part of many names, so they have no meaning in a pattern.
std::vector<uint32_t> classes_matching(const Classes& classes, const std::string& wanted) {
  const std::string pattern = absl::StrReplaceAll(wanted, {{"[", "\\["}, {"\\", "\\\\"}});
  return classes_where(
      classes, [&](const std::string& name) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
}

std::vector<uint32_t> classes_with_part(const Classes& classes, const std::string& part) {
  const auto is_last_name = [&](const std::string& name) {
    return (name.ends_with("::" + part) || name.ends_with("." + part)) &&
           !absl::StrContains(name, " held by ");
  };
  std::vector<uint32_t> found = classes_where(classes, is_last_name);
  if (found.empty())
    found = classes_where(classes, [&](const std::string& name) { return absl::StrContains(name, part); });
  if (found.size() > 1)
    fail("'{}' is in the names of {} classes; give one of them, or a pattern with *: {}", printable(part),
         found.size(), list_of(classes, found));
  return found;
}

}  // namespace

Selection select_objects(const Snapshot& snapshot, const std::string& wanted) {
  const Classes& classes = snapshot.classes;
  if (const uint32_t index = classes.find(wanted); index != kNone)
    return {wanted, {classes.instances(index).begin(), classes.instances(index).end()}};
  if (auto named = nodes_named(snapshot, wanted); !named.empty()) return {wanted, std::move(named)};
  const bool is_pattern = wanted.find_first_of("*?") != std::string::npos;
  const std::vector<uint32_t> found =
      is_pattern ? classes_matching(classes, wanted) : classes_with_part(classes, wanted);
  if (found.empty()) fail("no object is of the class '{}'", printable(wanted));
  Selection selection{found.size() == 1 ? classes.name(found[0]) : wanted, {}, list_of(classes, found)};
  for (const uint32_t index : found)
    selection.objects.insert(selection.objects.end(), classes.instances(index).begin(),
                             classes.instances(index).end());
  return selection;
}

}  // namespace gyre::heap
