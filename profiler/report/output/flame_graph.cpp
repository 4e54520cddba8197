#include "profiler/report/output/flame_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "platform/text.h"

namespace gyre::report {
namespace {

constexpr double kSmallestBoxPercent = 0.02;
constexpr int kRowHeight = 18;
constexpr int kHeaderHeight = 78;

constexpr std::string_view kScript =
#include "flame_graph.js.inc"
    ;

// Each box is an inner <svg>, which clips its text at any width of the window.
constexpr std::string_view kHead = R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" font-family="sans-serif" font-size="12">
<title>{title}</title>
<style>
#boxes svg {{ cursor: pointer }}
#boxes rect {{ stroke: white; stroke-width: 1px }}
#boxes text {{ pointer-events: none }}
#boxes svg:hover rect {{ stroke: black }}
#boxes .caller {{ opacity: 0.55 }}
#boxes .match rect {{ fill: #e36bf0 }}
#boxes .hidden {{ display: none }}
</style>
<rect width="100%" height="100%" fill="white"/>
<text x="1%" y="22" font-size="16" font-weight="bold">{title}</text>
<text x="1%" y="42" fill="#555">{subtitle}</text>
<text id="details" x="1%" y="64">Click a box to zoom. Esc zooms out.</text>
<foreignObject x="79%" y="4" width="20%" height="28">
<input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search" aria-label="Search" style="width: 100%; box-sizing: border-box"/>
</foreignObject>
<text id="matched" x="99%" y="42" text-anchor="end" fill="#555"/>
<svg id="boxes" x="1%" y="{header}" width="98%">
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

// The hues of Firefox Profiler's categories, in a shade that tells neighbours apart.
std::string category_color(const model::Category& category, std::string_view name) {
  // In the order of FrameKind. A category of no known kind gets a hue from its name.
  static constexpr size_t kHues[] = {0, 48, 28, 4, 205, 115, 265, 48};
  const size_t shade = 66 + std::hash<std::string_view>()(name) % 13;
  if (category.name.empty() || category.name == model::kKindNames[0])
    return fmt::format("hsl(0,0%,{}%)", shade + 10);
  const size_t hue = category.kind == model::FrameKind::kOther
                         ? std::hash<std::string_view>()(category.name) % 360
                         : kHues[static_cast<size_t>(category.kind)];
  return fmt::format("hsl({},85%,{}%)", hue, shade);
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
          .color = category_color(graph.tree.category(row.function), function.name),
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

}  // namespace

void write_flame_graph(const FlameGraph& graph, const Sink& sink) {
  const double whole = std::reduce(graph.self.begin(), graph.self.end());
  const double min_total = whole * graph.min_percent.value_or(kSmallestBoxPercent) / 100;
  const auto rows =
      outline(graph.tree, graph.self, {.inverted = graph.inverted, .by_name = true, .min_total = min_total});
  const uint32_t top_level = rows.empty() ? 0 : std::ranges::max(rows, {}, &OutlineRow::depth).depth + 1;
  sink(fmt::format(kHead, fmt::arg("height", kHeaderHeight + (top_level + 1) * kRowHeight + 10),
                   fmt::arg("header", kHeaderHeight), fmt::arg("title", escaped(graph.title)),
                   fmt::arg("subtitle", escaped(graph.subtitle))));
  const auto write_box = [&](const Box& box) {
    const double percent = whole > 0 ? 100 / whole : 0;
    sink(fmt::format(
        R"(<svg x="{:.6f}%" y="{}" width="{:.6f}%" height="{}" data-level="{}"><title>{} ({})</title>)"
        R"(<rect width="100%" height="100%" fill="{}"/><text x="4" y="13">{}</text></svg>)"
        "\n",
        box.start * percent, (graph.inverted ? box.level : top_level - box.level) * kRowHeight,
        box.size * percent, kRowHeight, box.level, escaped(box.label), escaped(box.figures), box.color,
        escaped(box.label)));
  };
  write_box({"all", category_color({model::FrameKind::kOther}, ""), graph.scale.format(whole), 0, 0, whole});
  Values next_start(top_level + 1);  // at each depth
  for (const OutlineRow& row : rows) {
    const double start = next_start[row.depth + 1] = next_start[row.depth];
    next_start[row.depth] += row.total;
    write_box(box_of(graph, row, start, whole));
  }
  sink(fmt::format("</svg>\n<script><![CDATA[\n{}]]></script>\n</svg>\n", kScript));
}

}  // namespace gyre::report
