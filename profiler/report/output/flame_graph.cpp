#include "profiler/report/output/flame_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "platform/text.h"

namespace gyre::report {
namespace {

constexpr double kSmallestBoxPercent = 0.02;
constexpr int kRowHeight = 18;
constexpr int kHeaderHeight = 96;
// A taller graph would open with its root below the window, so it hangs from its root instead.
constexpr uint32_t kMostRisingLevels = 28;

constexpr std::string_view kSvgStyle =
#include "embedded/svg.css.inc"
    ;
constexpr std::string_view kSvgScript =
#include "embedded/svg.js.inc"
    ;

// Each box is an inner <svg>, which clips its text at any width of the window.
constexpr std::string_view kHead = R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" font-family="sans-serif" font-size="12">
<title>{title}</title>
<style>
{style}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="1%" y="22" font-size="16" font-weight="bold">{title}</text>
<text x="1%" y="42" fill="#555">{subtitle}</text>
<svg id="legend" x="1%" y="52" height="16">{legend}</svg>
<text id="details" x="1%" y="86">{direction} Click a box to zoom. Esc zooms out.</text>
<foreignObject x="79%" y="4" width="20%" height="28">
<input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search" aria-label="Search" style="width: 100%; box-sizing: border-box"/>
</foreignObject>
<text id="matched" x="99%" y="42" text-anchor="end" fill="#555"/>
<svg id="boxes" x="1%" y="{header}" width="98%" tabindex="0">
)";

std::string escaped(std::string_view text) {
  std::string xml;
  for (const char byte : printable(text)) {
    if (byte == '<' || byte == '>' || byte == '&' || byte == '"') {
      xml += fmt::format("&#{};", int{byte});
      continue;
    }
    xml += byte;
    if (xml.ends_with("\xef\xbf\xbe") || xml.ends_with("\xef\xbf\xbf"))
      xml.back() = '\xbd';  // not allowed in XML
  }
  return xml;
}

// The hues are those of Firefox Profiler's categories.
std::string color_at(const model::Category& category, size_t lightness) {
  // In the order of FrameKind. A category of no known kind gets a hue from its name.
  static constexpr size_t kHues[] = {0, 48, 28, 4, 205, 115, 265, 48, 165};
  static_assert(std::size(kHues) == static_cast<size_t>(model::FrameKind::kScript) + 1);
  if (category.name.empty() || category.name == model::kKindNames[0])
    return fmt::format("hsl(0,0%,{}%)", lightness + 10);
  const size_t hue = category.kind == model::FrameKind::kOther
                         ? std::hash<std::string_view>()(category.name) % 360
                         : kHues[static_cast<size_t>(category.kind)];
  return fmt::format("hsl({},{}%,{}%)", hue, hue > 90 && hue < 180 ? 55 : 85, lightness);  // greens glare
}

std::string change_color(double strength) {
  if (strength == 0) return "hsl(0,0%,90%)";
  return fmt::format("hsl({},90%,{:.0f}%)", strength > 0 ? 4 : 215, 86 - 24 * std::abs(strength));
}

struct Box {
  std::string label;
  std::string color;
  std::string figures;
  uint32_t level;
  double start, size;
};

Box box_of(const FlameGraph& graph, const OutlineRow& row, double start, double whole) {
  const model::Function& function = graph.tree.function(row.function);
  Box box{.label = label_of(graph.tree, row),
          .color = box_color(graph.tree.category(row.function), function.name),
          .figures = fmt::format("{}, {}", graph.scale.format(row.total), format_percent(row.total, whole)),
          .level = row.depth + 1,
          .start = start,
          .size = row.total};
  if (graph.change) {
    const BoxChange change = graph.change(row);
    box.color = change_color(change.strength);
    box.figures += ", " + change.text;
  }
  if (!function.origin().empty()) box.figures += fmt::format(", in {}", function.origin());
  return box;
}

std::string legend_of(const CallTree& tree, const std::vector<OutlineRow>& rows) {
  constexpr size_t kLetterWidth = 7;
  std::map<std::string_view, const model::Category*> categories;
  for (const OutlineRow& row : rows) {
    const model::Category& category = tree.category(row.function);
    categories.emplace(legend_name(category), &category);
  }
  std::string legend;
  for (size_t x = 0; const auto& [name, category] : categories) {
    legend += fmt::format(R"(<rect x="{}" y="2" width="12" height="12" rx="2" fill="{}"/>)"
                          R"(<text x="{}" y="12" fill="#555">{}</text>)",
                          x, legend_color(*category), x + 16, escaped(name));
    x += 30 + kLetterWidth * name.size();
  }
  return legend;
}

}  // namespace

std::string box_color(const model::Category& category, std::string_view function) {
  return color_at(category, 66 + std::hash<std::string_view>()(function) % 13);
}

std::string legend_color(const model::Category& category) { return color_at(category, 70); }

std::string_view legend_name(const model::Category& category) {
  return category.name.empty() ? model::kKindNames[0] : category.name;
}

void write_flame_graph(const FlameGraph& graph, const Sink& sink) {
  const double whole = std::reduce(graph.self.begin(), graph.self.end());
  const double min_total = whole * graph.min_percent.value_or(kSmallestBoxPercent) / 100;
  const auto rows =
      outline(graph.tree, graph.self, {.inverted = graph.inverted, .by_name = true, .min_total = min_total});
  const uint32_t top_level = rows.empty() ? 0 : std::ranges::max(rows, {}, &OutlineRow::depth).depth + 1;
  const bool grows_up = !graph.inverted && top_level <= kMostRisingLevels;
  sink(fmt::format(kHead, fmt::arg("height", kHeaderHeight + (top_level + 1) * kRowHeight + 10),
                   fmt::arg("header", kHeaderHeight), fmt::arg("title", escaped(graph.title)),
                   fmt::arg("subtitle", escaped(graph.subtitle)), fmt::arg("style", kSvgStyle),
                   fmt::arg("legend", graph.change ? "" : legend_of(graph.tree, rows)),
                   fmt::arg("direction", grows_up         ? "Callees are above their callers."
                                         : graph.inverted ? "Callers are below their callees."
                                                          : "Callees are below their callers.")));
  const auto write_box = [&](const Box& box) {
    const double percent = whole > 0 ? 100 / whole : 0;
    sink(fmt::format(
        R"(<svg x="{:.6f}%" y="{}" width="{:.6f}%" height="{}" data-level="{}"><title>{} ({})</title>)"
        R"(<rect width="100%" height="100%" fill="{}"/><text x="4" y="13">{}</text></svg>)"
        "\n",
        box.start * percent, (grows_up ? top_level - box.level : box.level) * kRowHeight, box.size * percent,
        kRowHeight, box.level, escaped(box.label), escaped(box.figures), box.color, escaped(box.label)));
  };
  write_box({"all", legend_color({model::FrameKind::kOther}), graph.scale.format(whole), 0, 0, whole});
  Values next_start(top_level + 1);  // at each depth
  for (const OutlineRow& row : rows) {
    const double start = next_start[row.depth + 1] = next_start[row.depth];
    next_start[row.depth] += row.total;
    write_box(box_of(graph, row, start, whole));
  }
  sink(fmt::format("</svg>\n<script><![CDATA[\n'use strict';\n{}]]></script>\n</svg>\n", kSvgScript));
}

}  // namespace gyre::report
