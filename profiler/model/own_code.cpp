#include "profiler/model/own_code.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

namespace gyre::model {
namespace {

// "ns::Map<int>::at(int) const" gives "ns::Map::at". Brackets that begin a part of the name stay, as in Go's
// "main.(*Cache).Get" and Python's "<module>".
std::string bare_name(std::string_view name) {
  std::string bare;
  int depth = 0;
  for (const char byte : name) {
    const bool follows_word = !bare.empty() && bare.back() != '.' && bare.back() != ':';
    if ((byte == '<' || byte == '(') && (depth > 0 || follows_word)) ++depth;
    if (depth == 0) bare += byte;
    if ((byte == '>' || byte == ')') && depth > 0) --depth;
  }
  if (bare.ends_with(" const")) bare.resize(bare.rfind(' '));
  return bare;
}

// Whether the pattern matches the text, or what follows any of the separators in it.
bool matches_an_end(const std::string& pattern, const std::string& text, const char* separators) {
  for (size_t start = 0; start < text.size();) {
    if (pattern == &text[start] || fnmatch(pattern.c_str(), &text[start], 0) == 0) return true;
    start = std::min(text.find_first_of(separators, start), text.size()) + 1;
  }
  return false;
}

}  // namespace

bool is_named_by(const Function& function, const std::string& pattern) {
  const bool names_folder = pattern.find('/') != std::string::npos;
  const std::string_view file = function.file.substr(names_folder ? 0 : function.file.rfind('/') + 1);
  return matches_an_end(pattern, std::string(function.name), "") ||
         matches_an_end(pattern, bare_name(function.name), ":./") ||
         matches_an_end(pattern, std::string(function.library), "/") ||
         matches_an_end(pattern, std::string(file), "/");
}

std::string place_in_code(const Function& function, uint32_t line, bool marks_stand_in) {
  if (function.origin().empty()) return function.name.starts_with('[') ? "no stack" : "";
  const std::string place =
      line == 0 || function.file.empty()
          ? std::string(function.origin())
          : fmt::format("{}:{}", function.file.substr(function.file.rfind('/') + 1), line);
  return marks_stand_in ? place + ", not yours" : place;
}

void OwnCode::find_installations() {
  const auto look_at = [&](std::string_view path) {
    std::string directory = installation_of(path);
    if (!directory.empty() && std::ranges::count(installations_, directory) == 0)
      installations_.push_back(std::move(directory));
  };
  while (libraries_seen_ < profile_.libraries.size()) look_at(profile_.libraries[libraries_seen_++].path);
  while (functions_seen_ < profile_.functions.size()) look_at(profile_.functions[functions_seen_++].file);
}

const OwnCode::FrameTraits& OwnCode::traits_of(uint32_t frame) {
  if (frame < traits_.size()) return traits_[frame];
  find_installations();
  // A function has a frame for each of its addresses, and those differ in nothing that matters here.
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, FrameTraits> known;
  while (traits_.size() < profile_.frames.size()) {
    const Frame& next = profile_.frames[traits_.size()];
    const auto [entry, is_new] = known.try_emplace({next.function, next.library, next.category});
    FrameTraits& traits = entry->second;
    if (is_new) {
      const Function& function = profile_.functions[next.function];
      const auto names_it = [&](const std::string& pattern) { return is_named_by(function, pattern); };
      if (std::ranges::any_of(rules_.hide, names_it)) {
        traits.provenance = Provenance::kHidden;
      } else if (!rules_.folds_libraries || std::ranges::any_of(rules_.keep, names_it)) {
        traits.provenance = Provenance::kOwn;
      } else {
        traits.provenance = provenance_of(profile_, next, installations_);
        if (traits.provenance == Provenance::kSystem) traits.libc_role = libc_role_of(function.name);
        traits.is_unplaced = function.file.empty() && !function.library.empty();
        // Rust's compiler generates a `main` that calls this.
        traits.starts_program = function.name.starts_with("std::rt::lang_start");
      }
    }
    traits_.push_back(traits);
  }
  return traits_[frame];
}

const OwnCode::Verdict& OwnCode::judge(uint32_t stack) {
  while (verdicts_.size() <= stack) {
    const auto index = static_cast<uint32_t>(verdicts_.size());
    const uint32_t prefix = profile_.stacks[index].prefix;
    const FrameTraits traits = traits_of(profile_.stacks[index].frame);
    Verdict verdict{index, traits.provenance, traits.libc_role == LibcRole::kSelfContained};
    if (prefix != kNone) {
      const Verdict& caller = verdicts_[prefix];
      if (caller.is_inside_libc && traits.is_unplaced &&
          profile_.leaf(prefix).library == profile_.leaf(index).library) {
        verdict.provenance = Provenance::kSystem;
        // A signal's handler runs on top of whatever the signal has interrupted.
        verdict.is_inside_libc = profile_.functions[profile_.leaf(index).function].name != "__restore_rt";
      }
      if (!traits.starts_program && verdict.provenance < verdicts_[caller.innermost].provenance)
        verdict.innermost = caller.innermost;
    }
    verdicts_.push_back(verdict);
  }
  return verdicts_[stack];
}

}  // namespace gyre::model
