#include "profiler/formats/gecko/frame_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "json/gecko_location.h"

namespace gyre::gecko {

std::string FrameTable::location(const model::Function& function) {
  if (function.library.empty()) return label_location(function.name);
  if (function.file.empty()) return function_location(function.name, function.library);
  return function_location(function.name, function.library, function.line, process_.source(function.file));
}

// Firefox Profiler takes "f (in lib)" for the label "f" if it has met that label before.
void FrameTable::put_functions_before_labels() {
  if (profile_.categories.end() ==
      std::ranges::find(profile_.categories, model::FrameKind::kLabel, &model::Category::kind))
    return;
  for (const model::Stack& stack : profile_.stacks) {
    if (profile_.categories[stack.category].kind != model::FrameKind::kLabel) row_of(stack.frame);
  }
}

uint32_t FrameTable::row_of(uint32_t index) {
  const auto [known, is_new] = row_of_frame_.try_emplace(index);
  if (!is_new) return known->second;
  const model::Frame& frame = profile_.frames[index];
  const model::Category& category = profile_.categories[frame.category];
  return known->second = rows_.intern(
             {.location = string(location(profile_.functions[frame.function])),
              .line = frame.line,
              .category = file_.category(category),
              .address = frame.offset == 0 ? 0 : process_.address_of(frame.library) + frame.offset,
              .inline_depth = frame.inline_depth,
              .is_label = category.kind == model::FrameKind::kLabel});
}

uint32_t FrameTable::marker_name(std::string_view name) {
  constexpr uint32_t kMostNamesKept = 100'000;
  if (const auto index = find(name)) return *index;
  if (names_kept_ == kMostNamesKept) return strings_.size() + names_not_kept_++;
  ++names_kept_;
  return string(name);
}

void FrameTable::write(Writer& json, const std::function<void(const VisitName&)>& visit_marker_names) const {
  json.key("stringTable").array([&] {
    for (const std::string_view text : strings_.values()) json.value(text);
    if (names_not_kept_ == 0) return;
    visit_marker_names([&](std::string_view name) {
      if (!find(name)) json.value(name);
    });
  });
  json.key("frameTable")
      .table({"location", "relevantForJS", "innerWindowID", "line", "column", "category", "subcategory",
              "gyreAddress", "gyreInlineDepth"},
             [&] {
               for (const Row& row : rows_.values()) {
                 const auto address =
                     row.address == 0 ? std::nullopt : std::optional(fmt::format("{:#x}", row.address));
                 json.row(row.location, row.is_label, nullptr,
                          row.line == 0 ? std::nullopt : std::optional(row.line), nullptr, row.category.first,
                          row.category.second, address, row.inline_depth);
               }
             });
}

}  // namespace gyre::gecko
