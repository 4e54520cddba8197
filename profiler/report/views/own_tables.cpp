#include "profiler/report/views/own_tables.h"

#include <fmt/core.h>

#include <algorithm>

#include "profiler/model/interner.h"
#include "profiler/model/waits.h"
#include "profiler/report/source/line_weights.h"

namespace gyre::report {
namespace {

// For each function, the line with the most self, or else the most total.
std::vector<uint32_t> hottest_lines(const Profile& profile, const std::vector<Weight>& weights) {
  model::Interner<std::pair<uint32_t, uint32_t>> places;
  std::vector<uint32_t> place_of_frame;
  place_of_frame.reserve(profile.frames.size());
  for (const model::Frame& frame : profile.frames)
    place_of_frame.push_back(frame.line == 0 ? kNone : places.intern({frame.function, frame.line}));
  const std::vector<SelfAndTotal> sums = weigh_places(profile, weights, place_of_frame, places.size());
  std::vector<uint32_t> lines(profile.functions.size());
  std::vector<SelfAndTotal> most(profile.functions.size());
  for (uint32_t place = 0; place < places.size(); ++place) {
    const auto [function, line] = places[place];
    if (sums[place] <= most[function]) continue;
    most[function] = sums[place];
    lines[function] = line;
  }
  return lines;
}

}  // namespace

std::vector<RankedFunction> rank_functions(const Profile& profile, std::vector<Weight> weights,
                                           const Folding* folding, bool by_total) {
  std::vector<Weight> own_weights;
  for (Weight& weight : weights) {
    if (folding != nullptr) weight.stack = folding->of(weight.stack);
    if (folding != nullptr && folding->has_own_frame(weight.stack)) own_weights.push_back(weight);
  }
  const std::vector<SelfAndTotal> sums = weigh_functions(profile, weights);
  const std::vector<SelfAndTotal> own_sums =
      folding != nullptr ? weigh_functions(profile, own_weights) : sums;
  const std::vector<uint32_t> lines = hottest_lines(profile, weights);
  std::vector<RankedFunction> functions;
  for (size_t i = 0; i < sums.size(); ++i) {
    const bool is_stand_in = own_sums[i].total == 0 && folding != nullptr && folding->has_own_code();
    if ((is_stand_in ? sums[i].self : sums[i].total) > 0 && !profile.functions[i].is_subject())
      functions.push_back({&profile.functions[i], sums[i].self, sums[i].total, lines[i], is_stand_in});
  }
  std::ranges::stable_sort(functions, {}, [&](const RankedFunction& entry) {
    return std::tuple(by_total ? -entry.total : 0, -entry.self, -entry.total, entry.function->name);
  });
  return functions;
}

std::string own_title(const Folding& folding, std::string_view measure) {
  return fmt::format("{}{} in {}", static_cast<char>(std::toupper(measure.front())), measure.substr(1),
                     folding.has_own_code() ? "your code, with the libraries that it calls"
                                            : "installed code, as none is yours");
}

std::vector<Weight> weigh_waits(const Selection& selection) {
  std::vector<Weight> weights = selection.weigh(kWall);
  std::erase_if(weights, [&](const Weight& weight) {
    return selection.profile().category(weight.stack).kind != model::FrameKind::kWait;
  });
  return weights;
}

void write_own_functions(Page& page, const Selection& selection, const Folding& folding, const Metric& metric,
                         bool by_total, size_t most_rows) {
  const std::vector<Weight> weights = selection.weigh(metric);
  const std::vector<RankedFunction> functions =
      rank_functions(selection.profile(), weights, &folding, by_total);
  const Scale scale = selection.scale(metric);
  const double total = total_value(weights);
  std::vector<Row> rows;
  for (const RankedFunction& entry : std::span(functions).first(std::min(most_rows, functions.size()))) {
    rows.push_back({{scale.format(entry.self), format_percent(entry.self, total), scale.format(entry.total),
                     std::string(entry.function->name), entry.place()},
                    entry.is_stand_in ? Style::kDim : Style::kPlain});
  }
  if (rows.empty()) return;
  page.heading(counted_title(own_title(folding, metric.title), rows.size(), functions.size()));
  page.table({{"Self"}, {"%"}, {"Total"}, {"Function", Column::kName}, {"Mostly at", Column::kPlace}},
             std::move(rows));
}

void write_own_waits(Page& page, const Selection& selection, const Folding& folding, size_t most_rows) {
  const Profile& profile = selection.profile();
  using Wait = std::tuple<std::string_view, uint32_t, uint32_t, bool>;  // kind, function, line, is_stand_in
  std::map<Wait, double> sums;
  for (const Weight& weight : weigh_waits(selection)) {
    if (model::is_idle(profile, weight.stack)) continue;
    const model::Frame& frame = profile.leaf(folding.of(weight.stack));
    sums[{kind_of_wait(profile, weight.stack), frame.function, frame.line,
          folding.has_own_code() && !folding.has_own_frame(weight.stack)}] += weight.value / 1e6;
  }
  std::vector<std::pair<Wait, double>> waits(sums.begin(), sums.end());
  std::ranges::stable_sort(waits, std::greater(), &std::pair<Wait, double>::second);
  std::vector<Row> rows;
  for (const auto& [wait, milliseconds] : std::span(waits).first(std::min(most_rows, waits.size()))) {
    const auto [kind, index, line, is_stand_in] = wait;
    const model::Function& function = profile.functions[index];
    rows.push_back({{format_time(milliseconds), std::string(kind), std::string(function.name),
                     model::place_in_code(function, line, is_stand_in)},
                    is_stand_in ? Style::kDim : Style::kPlain});
  }
  if (rows.empty()) return;
  page.heading(counted_title(folding.has_own_code() ? "Waits in your code, summed over the threads"
                                                    : "Waits, summed over the threads",
                             rows.size(), waits.size()));
  page.table({{"Time"}, {"For", Column::kText}, {"Function", Column::kName}, {"At", Column::kPlace}},
             std::move(rows));
}

}  // namespace gyre::report
