#include "profiler/report/diff/diff.h"

#include <algorithm>
#include <span>

#include "platform/error.h"
#include "profiler/report/output/flame_graph.h"
#include "profiler/report/views/report.h"

namespace gyre::report {
namespace {

constexpr size_t kUsualRows = 15;
constexpr size_t kUsualMinorRows = 5;
constexpr size_t kStacksInJson = 1000;

const std::string& path_of(const Selection& selection) { return selection.files().front()->path; }

void write_change(JsonOutput& json, const Change& change) {
  json.number("before", change.before);
  json.number("after", change.after);
  json.number("change", change.points);
  json.number("error", change.error);
  json.number("threshold", change.threshold);
  json.boolean("significant", change.significant());
}

}  // namespace

const Change& FunctionChange::leading() const {
  if (self.significant() != total.significant()) return self.significant() ? self : total;
  return 2 * std::abs(self.points) >= std::abs(total.points) ? self : total;
}

Diff::Diff(const Selection& before, const Selection& after, ComparisonOptions options)
    : before_(before),
      after_(after),
      comparison_(before, after, options),
      before_scale_(before.scale(options.metric)),
      after_scale_(after.scale(options.metric)) {
  if (!options.metric.is_memory() && (comparison_.before_total() == 0 || comparison_.after_total() == 0)) {
    fail("{} has no {} to compare", path_of(comparison_.before_total() == 0 ? before : after),
         options.metric.title);
  }
  find_function_changes();
  if (options.metric.is_memory()) find_stack_changes();
}

void Diff::find_function_changes() {
  const CallTree& tree = comparison_.tree();
  const auto self = comparison_.changes([&](const Values& values) { return tree.function_self(values); });
  const auto total = comparison_.changes(
      [&](const Values& values) { return tree.function_total(tree.total_values(values)); });
  for (uint32_t function = 0; function < total.size(); ++function)
    functions_.push_back({function, self[function], total[function]});
  mark_followers();
  std::erase_if(functions_, [&](const FunctionChange& entry) {
    // What was waited for is no function, and its name can have an id or a port that differs in each run.
    return (entry.total.before == 0 && entry.total.after == 0) || tree.function(entry.function).is_subject();
  });
  // When one function grows, the shares of all others shrink. Its time tells it from them.
  std::ranges::stable_sort(functions_, {}, [&](const FunctionChange& entry) {
    const Change& change = entry.leading();
    const double size =
        std::abs(change.points) + 100 * std::abs(change.after - change.before) / comparison_.base();
    return std::tuple(!change.significant(), entry.follows_callee, -size, &change != &entry.self);
  });
}

void Diff::mark_followers() {
  constexpr double kMost = 0.8;
  const CallTree& tree = comparison_.tree();
  const Values of_nodes = tree.total_values(comparison_.self_points());
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, double> of_calls;
  for (size_t node = CallTree::kRoot + 1; node < of_nodes.size(); ++node) {
    const uint32_t caller = tree.nodes()[tree.nodes()[node].parent].function;
    const uint32_t callee = tree.nodes()[node].function;
    if (caller != kNone && caller != callee && functions_[callee].total.significant())
      of_calls[{caller, callee}] += of_nodes[node];
  }
  for (const auto& [call, points] : of_calls) {
    FunctionChange& caller = functions_[call.first];
    if (!caller.total.significant() || caller.self.significant()) continue;
    caller.follows_callee |= points / caller.total.points > kMost &&
                             functions_[call.second].total.points / caller.total.points > kMost;
  }
}

void Diff::find_stack_changes() {
  const std::vector<Change> changes = comparison_.changes(std::identity());
  for (uint32_t node = 0; node < changes.size(); ++node) {
    if (changes[node].significant()) stacks_.emplace_back(node, changes[node]);
  }
  std::ranges::stable_sort(stacks_, {}, [](const auto& entry) { return -std::abs(entry.second.points); });
}

std::pair<double, std::string_view> Diff::largest_growth() const {
  std::pair<double, std::string_view> largest;
  for (const FunctionChange& entry : functions_) {
    for (const Change& change : {entry.self, entry.total}) {
      if (change.significant() && change.points > largest.first)
        largest = {change.points, comparison_.tree().function(entry.function).name};
    }
  }
  return largest;
}

std::string Diff::describe_totals() const {
  const double before = comparison_.before_total();
  const double after = comparison_.after_total();
  return fmt::format("Total {}: {} before, {} after{}", comparison_.options().metric.title,
                     before_scale_.format(before), after_scale_.format(after),
                     before > 0 ? fmt::format(" ({:+.1f}%)", 100 * (after / before - 1)) : "");
}

std::string Diff::format_points(double points, bool with_sign) const {
  const std::string_view sign = !with_sign ? "±" : points < 0 ? "-" : "+";
  if (!comparison_.options().absolute) return fmt::format("{}{:.1f}", sign, std::abs(points));
  return fmt::format("{}{}", sign, before_scale_.format(std::abs(points) / 100 * comparison_.base()));
}

Row Diff::figures_of(const Change& change) const {
  Row row{{format_points(change.points, true), format_points(change.error, false),
           before_scale_.format(change.before), after_scale_.format(change.after)},
          change.points > 0 ? Style::kRed : Style::kGreen};
  if (!comparison_.options().absolute) {
    row.cells[2] += fmt::format(" {:>6}", format_percent(change.before, comparison_.before_total()));
    row.cells[3] += fmt::format(" {:>6}", format_percent(change.after, comparison_.after_total()));
  }
  return row;
}

void Diff::write_functions(Page& page, bool followers, size_t top) const {
  std::vector<Row> rows;
  size_t count = 0;
  for (const FunctionChange& entry : functions_) {
    if (!entry.leading().significant() || entry.follows_callee != followers || ++count > top) continue;
    rows.push_back(figures_of(entry.leading()));
    rows.back().cells.emplace_back(&entry.leading() == &entry.self ? "self" : "total");
    rows.back().cells.emplace_back(comparison_.tree().function(entry.function).name);
  }
  if (rows.empty()) return;
  const std::string title =
      followers ? "Callers that changed with them"
                : fmt::format("Functions whose {} changed", comparison_.options().metric.title);
  page.heading(count > top ? fmt::format("{} ({} of {})", title, top, count) : title);
  page.table({{comparison_.options().absolute ? "Change" : "Points"},
              {"Error"},
              {"Before"},
              {"After"},
              {"Of", Column::kText},
              {"Function", Column::kName}},
             std::move(rows));
}

void Diff::write_no_change(Page& page) const {
  page.heading(fmt::format("No change in {} beyond the noise", comparison_.options().metric.title));
  double noise = 0;
  for (const FunctionChange& entry : functions_)
    noise = std::max({noise, entry.self.threshold, entry.total.threshold});
  page.paragraph(fmt::format("In these runs the noise of a function is up to {}{}.",
                             format_points(noise, false), comparison_.options().absolute ? "" : " points"));
}

void Diff::write_text(Page& page, std::optional<size_t> top) const {
  const ComparisonOptions& options = comparison_.options();
  if (functions_.empty() || !functions_.front().leading().significant()) write_no_change(page);
  write_functions(page, /*followers=*/false, top.value_or(kUsualRows));
  write_functions(page, /*followers=*/true, top.value_or(kUsualMinorRows));
  if (!stacks_.empty()) {
    std::vector<Row> rows;
    for (size_t i = 0; i < std::min(stacks_.size(), top.value_or(kUsualMinorRows)); ++i) {
      add_stack_rows(rows, figures_of(stacks_[i].second), comparison_.tree().names_to_root(stacks_[i].first));
    }
    page.heading("Stacks that changed");
    page.table({{"Change"}, {"Error"}, {"Before"}, {"After"}, {"Stack", Column::kName}}, std::move(rows));
  }
  page.heading(describe_totals());
  if (!options.absolute &&
      std::abs(comparison_.after_total() / comparison_.before_total() - 1) > options.drift_percent / 100) {
    page.paragraph(
        "Shares of the total were compared. If both runs did the same work, --absolute compares times.");
  }
}

void Diff::write_json(JsonOutput& json, std::optional<size_t> top) const {
  const CallTree& tree = comparison_.tree();
  json.text("metric", comparison_.options().metric.name);
  json.text("unit", unit_name(comparison_.options().metric.unit));
  json.boolean("absolute", comparison_.options().absolute);
  json.number("before", comparison_.before_total());
  json.number("after", comparison_.after_total());
  json.number("largest_growth", largest_growth().first);
  const auto changed = std::ranges::count_if(
      functions_, [](const FunctionChange& entry) { return entry.leading().significant(); });
  json.objects("changes", std::span(functions_).first(std::min<size_t>(changed, top.value_or(SIZE_MAX))),
               [&](const FunctionChange& entry) {
                 json.function(tree.function(entry.function));
                 json.text("of", &entry.leading() == &entry.self ? "self" : "total");
                 write_change(json, entry.leading());
                 json.boolean("follows_callee", entry.follows_callee);
               });
  json.objects("functions", std::span(functions_).first(std::min(functions_.size(), top.value_or(SIZE_MAX))),
               [&](const FunctionChange& entry) {
                 json.function(tree.function(entry.function));
                 json.object("self", [&] { write_change(json, entry.self); });
                 json.object("total", [&] { write_change(json, entry.total); });
               });
  if (!comparison_.options().metric.is_memory()) return;
  json.objects("stacks", std::span(stacks_).first(std::min(stacks_.size(), top.value_or(kStacksInJson))),
               [&](const auto& entry) {
                 write_change(json, entry.second);
                 json.texts("stack", tree.names_to_root(entry.first));
               });
}

void Diff::write_svg(std::optional<double> min_percent, const Sink& sink) const {
  const CallTree& tree = comparison_.tree();
  const auto changes = comparison_.changes([&](const Values& values) { return tree.total_values(values); });
  double largest = 0;
  for (const Change& change : changes)
    largest = std::max(largest, change.significant() ? std::abs(change.points) : 0);
  write_flame_graph(
      {.tree = tree,
       .self = comparison_.after_self(),
       .scale = after_scale_,
       .title = fmt::format("{} against {}", path_of(after_), path_of(before_)),
       .subtitle = describe_totals() +
                   ". Widths are those after. Red grew, blue shrank, and grey is within the noise.",
       .min_percent = min_percent,
       .change = [&](const OutlineRow& row) -> BoxChange {
         const Change& change = changes[row.node];
         return {
             change.significant() ? change.points / largest : 0,
             fmt::format("{} {}{}", format_points(change.points, true), format_points(change.error, false),
                         comparison_.options().absolute ? "" : " points")};
       }},
      sink);
}

}  // namespace gyre::report
