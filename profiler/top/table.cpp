#include "profiler/top/table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "platform/text.h"
#include "profiler/model/process_label.h"
#include "profiler/model/waits.h"
#include "profiler/report/views/own_tables.h"

namespace gyre::top {
namespace {

using model::kNone;
using report::Column;
using report::Weight;

constexpr size_t kLongestCommand = 60;

const report::Metric& metric_of(Measure measure) {
  static constexpr report::Metric kMetrics[] = {report::kCpu, report::kWall, report::kLive,
                                                report::kAllocated};
  return kMetrics[static_cast<size_t>(measure)];
}

std::string_view title_of(Measure measure) {
  constexpr std::string_view kTitles[] = {"CPU time", "Waits", "Live memory", "Allocated memory"};
  return kTitles[static_cast<size_t>(measure)];
}

Item item_of(const model::Function& function) {
  return {std::string(function.name), std::string(function.origin())};
}

class TableMaker {
 public:
  TableMaker(const model::Profile& profile, const report::Folding& folding, const View& view)
      : profile_(profile),
        folding_(view.is_own ? &folding : nullptr),
        view_(view),
        selection_(profile, {.threads = view.thread && !view.lists_threads ? std::vector{view.thread->origin}
                                                                           : std::vector<std::string>()}),
        scale_(selection_.scale(metric_of(view.measure))),
        weights_(weigh()),
        total_(total_value(weights_)) {}

  Table make() {
    table_.summary = summary();
    if (view_.lists_threads) {
      add_threads();
    } else {
      view_.callees.empty() ? add_functions() : add_callers();
      if (view_.thread)
        table_.title += fmt::format(", in thread {} ({})", view_.thread->name, view_.thread->origin);
    }
    if (!view_.search.empty()) table_.title += fmt::format(", matching '{}'", view_.search);
    return std::move(table_);
  }

 private:
  std::vector<Weight> weigh() const {
    if (view_.measure != Measure::kWaits) return selection_.weigh(metric_of(view_.measure));
    std::vector<Weight> waits = report::weigh_waits(selection_);
    std::erase_if(waits, [&](const Weight& wait) { return model::is_idle(profile_, wait.stack); });
    return waits;
  }

  std::string summary() const {
    if (metric_of(view_.measure).is_memory() && !selection_.has_allocations())
      return "No allocations have been recorded: memory needs --alloc on";
    const double duration = selection_.duration();
    std::string text = scale_.format(total_);
    if (view_.measure != Measure::kLive) text += " in the last " + report::format_time(duration);
    if (view_.measure == Measure::kCpu && duration > 0)
      text += fmt::format(", or {:.0f}% of a core", 100 * scale_.milliseconds(total_) / duration);
    std::string program =
        profile_.processes.empty() ? "" : label_of(profile_.processes.front(), kLongestCommand);
    if (profile_.processes.size() > 1) program += fmt::format(" and {} more", profile_.processes.size() - 1);
    return fmt::format("{}: {}", program, text);
  }

  void add_row(Item item, std::vector<std::string> cells, bool is_dim = false) {
    const std::string wanted = absl::AsciiStrToLower(view_.search);
    const auto matches = [&](const std::string& text) {
      return absl::AsciiStrToLower(text).find(wanted) != text.npos;
    };
    if (!matches(item.name) && !matches(cells.back())) return;
    table_.items.push_back(std::move(item));
    table_.rows.push_back({std::move(cells), is_dim ? report::Style::kDim : report::Style::kPlain});
  }

  void add_functions() {
    table_.title = folding_ != nullptr ? report::own_title(*folding_, title_of(view_.measure))
                                       : fmt::format("{} in all code", title_of(view_.measure));
    table_.columns = {
        {"Self"}, {"%"}, {"Total"}, {"%"}, {"Function", Column::kName}, {"Mostly at", Column::kPlace}};
    for (const report::RankedFunction& entry : rank_functions(profile_, weights_, folding_)) {
      add_row(
          item_of(*entry.function),
          {scale_.format(entry.self), report::format_percent(entry.self, total_), scale_.format(entry.total),
           report::format_percent(entry.total, total_), std::string(entry.function->name), entry.place()},
          entry.is_stand_in);
    }
  }

  // The stack that calls the view's callees: kNone if they are its outermost frames, and empty if it lacks
  // them.
  std::optional<uint32_t> caller_in(uint32_t stack) const {
    const auto is_at = [&](uint32_t place, const Item& callee) {
      if (place == kNone) return false;
      const model::Function& function = profile_.functions[profile_.leaf(place).function];
      return function.name == callee.name && function.origin() == callee.origin;
    };
    for (; stack != kNone; stack = profile_.stacks[stack].prefix) {
      uint32_t place = stack;
      auto callee = view_.callees.begin();
      for (; callee != view_.callees.end() && is_at(place, *callee); ++callee)
        place = profile_.stacks[place].prefix;
      if (callee == view_.callees.end()) return place;
    }
    return std::nullopt;
  }

  template <class Key>
  static std::vector<std::pair<Key, double>> largest_first(const std::map<Key, double>& sums) {
    std::vector<std::pair<Key, double>> entries(sums.begin(), sums.end());
    std::ranges::stable_sort(entries, std::greater(), &std::pair<Key, double>::second);
    return entries;
  }

  void add_callers() {
    table_.title = fmt::format("{} by the callers of {}", title_of(view_.measure), view_.callees.back().name);
    if (view_.callees.size() > 1) table_.title += ", on the way to " + view_.callees.front().name;
    table_.columns = {{"Total"}, {"%"}, {"Caller", Column::kName}, {"At", Column::kPlace}};
    std::map<std::pair<uint32_t, uint32_t>, double> sums;  // by function and line
    for (const Weight& weight : weights_) {
      const auto caller = caller_in(folding_ != nullptr ? folding_->of(weight.stack) : weight.stack);
      if (caller && *caller != kNone)
        sums[{profile_.leaf(*caller).function, profile_.leaf(*caller).line}] += weight.value;
    }
    for (const auto& [site, value] : largest_first(sums)) {
      const model::Function& function = profile_.functions[site.first];
      add_row(item_of(function),
              {scale_.format(value), report::format_percent(value, total_), std::string(function.name),
               model::place_in_code(function, site.second, false)});
    }
  }

  void add_threads() {
    table_.title = fmt::format("{} by thread", title_of(view_.measure));
    table_.columns = {{"Total"}, {"%"}, {"Id"}, {"Thread", Column::kText}, {"Process", Column::kText}};
    std::map<uint32_t, double> sums;
    for (const Weight& weight : weights_) sums[weight.thread] += weight.value;
    for (const auto& [index, value] : largest_first(sums)) {
      const model::Thread& thread = profile_.threads[index];
      const Item item{std::string(thread.name), std::string(thread.tid)};
      add_row(item, {scale_.format(value), report::format_percent(value, total_), item.origin, item.name,
                     label_of(profile_.process(thread), kLongestCommand)});
    }
  }

  const model::Profile& profile_;
  const report::Folding* folding_;
  const View& view_;
  const report::Selection selection_;
  const report::Scale scale_;
  const std::vector<Weight> weights_;
  const double total_;
  Table table_;
};

}  // namespace

Table Snapshot::table(const View& view) const { return TableMaker(profile_, folding_, view).make(); }

std::vector<std::string> lay_out(const Table& table, size_t width, size_t first_row, size_t most_rows) {
  if (table.columns.empty()) return {};
  const auto rows = std::span(table.rows).subspan(std::min(first_row, table.rows.size()));
  std::string text;
  report::Page({.width = width}, [&](std::string_view bytes) {
    text += bytes;
  }).table(table.columns, {rows.begin(), rows.begin() + std::min(most_rows, rows.size())});
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

}  // namespace gyre::top
