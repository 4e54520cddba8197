#pragma once

#include "profiler/report/tree/outline.h"

namespace gyre::report {

// How a box differs from the other run of a comparison.
struct BoxChange {
  double strength;  // from -1, shrank most, to 1, grew most
  std::string text;
};

struct FlameGraph {
  const CallTree& tree;
  const Values& self;
  Scale scale;
  std::string title;
  std::string subtitle;
  bool inverted = false;
  std::optional<double> min_percent = {};
  // If set, it chooses the colours, in place of the categories.
  std::function<BoxChange(const OutlineRow&)> change = {};
};

// CSS colours. A box has its category's hue, in a shade that tells it from its neighbours.
std::string box_color(const model::Category& category, std::string_view function);
std::string legend_color(const model::Category& category);
std::string_view legend_name(const model::Category& category);

// One SVG file that needs nothing else. Its script adds zoom and search to a picture that is whole without.
void write_flame_graph(const FlameGraph& graph, const Sink& sink);

}  // namespace gyre::report
