#include "profiler/report/views/summary.h"

#include <algorithm>
#include <set>

#include "profiler/model/waits.h"
#include "profiler/report/tree/call_tree.h"
#include "profiler/report/views/own_tables.h"

namespace gyre::report {
namespace {

std::vector<FunctionSummary> summarize_functions(const Profile& profile, const std::vector<Weight>& weights,
                                                 bool by_total) {
  const CallTree tree(profile, {}, {&weights});
  Values of_nodes = tree.self_values(weights);
  const Values self = tree.function_self(of_nodes);
  const Values total = tree.function_total(tree.total_values(std::move(of_nodes)));
  std::vector<FunctionSummary> functions;
  for (size_t i = 0; i < total.size(); ++i) {
    if (total[i] > 0 && !profile.functions[i].is_subject())
      functions.push_back({&profile.functions[i], self[i], total[i]});
  }
  std::ranges::stable_sort(functions, {}, [&](const FunctionSummary& entry) {
    return std::tuple(by_total ? -entry.total : 0, -entry.self, -entry.total, entry.function->name);
  });
  return functions;
}

std::vector<LineSummary> summarize_lines(const Profile& profile, const std::vector<Weight>& weights) {
  std::map<std::pair<uint32_t, uint32_t>, double> sums;
  for (const Weight& weight : weights) {
    const model::Frame& leaf = profile.leaf(weight.stack);
    if (leaf.line != 0 && !profile.functions[leaf.function].file.empty())
      sums[{leaf.function, leaf.line}] += weight.value;
  }
  std::vector<LineSummary> lines;
  lines.reserve(sums.size());
  for (const auto& [place, value] : sums)
    lines.push_back({&profile.functions[place.first], place.second, value});
  std::ranges::stable_sort(lines, std::greater(), &LineSummary::self);
  return lines;
}

std::vector<ThreadSummary> summarize_threads(const Profile& profile, const std::vector<Weight>& weights) {
  Values sums(profile.threads.size());
  for (const Weight& weight : weights) sums[weight.thread] += weight.value;
  std::vector<ThreadSummary> threads;
  for (size_t i = 0; i < sums.size(); ++i) {
    if (sums[i] > 0) threads.push_back({&profile.threads[i], &profile.process(profile.threads[i]), sums[i]});
  }
  std::ranges::stable_sort(threads, std::greater(), &ThreadSummary::value);
  return threads;
}

// The nearest to the user's own, or if there is only the system's code, the function that made the call.
uint32_t caller_of_wait(const Profile& profile, model::OwnCode& own, uint32_t stack) {
  const uint32_t innermost = own.innermost(stack);
  if (own.provenance(innermost) > model::Provenance::kSystem) return profile.leaf(innermost).function;
  const uint32_t subject = model::subject_of(profile, stack);
  const uint32_t prefix = profile.stacks[subject == kNone ? stack : subject].prefix;
  return prefix == kNone ? kNone : profile.leaf(prefix).function;
}

std::vector<WaitSummary> summarize_waits(const Selection& selection, const model::OwnRules& rules) {
  const Profile& profile = selection.profile();
  if (std::ranges::count(profile.categories, model::FrameKind::kWait, &model::Category::kind) == 0) return {};
  model::OwnCode own(profile, rules);
  std::map<std::pair<std::array<std::string_view, 5>, bool>, double> sums;
  for (const Weight& weight : weigh_waits(selection)) {
    const uint32_t caller = caller_of_wait(profile, own, weight.stack);
    const uint32_t subject = model::subject_of(profile, weight.stack);
    sums[{{profile.threads[weight.thread].name, kind_of_wait(profile, weight.stack),
           profile.functions[profile.leaf(weight.stack).function].name,
           caller == kNone ? "" : profile.functions[caller].name,
           subject == kNone ? "" : profile.functions[profile.leaf(subject).function].name},
          model::is_idle(profile, weight.stack)}] += weight.value / 1e6;
  }
  std::vector<WaitSummary> waits;
  waits.reserve(sums.size());
  for (const auto& [key, time] : sums) {
    const auto& [names, is_idle] = key;
    waits.push_back({names[0], names[1], names[2], names[3], names[4], is_idle, time});
  }
  std::ranges::stable_sort(waits, std::greater(), &WaitSummary::milliseconds);
  return waits;
}

// With no memory metric chosen, a stack ranks by its largest share of the three, so that a leak shows too.
double rank_of(const MemoryUse& use, const MemoryUse& whole, const Metric& metric) {
  double rank = 0;
  for (size_t i = 0; i < use.size(); ++i) {
    if (kMemoryMetrics[i].source == metric.source)
      return metric.unit == Unit::kBytes ? use[i].bytes : use[i].count;
    if (whole[i].bytes > 0) rank = std::max(rank, use[i].bytes / whole[i].bytes);
  }
  return rank;
}

void summarize_memory(const Selection& selection, const SummaryOptions& options, Summary& summary) {
  const std::array sets{selection.weigh(kAllocated), selection.weigh(kLive), selection.weigh(kPeak)};
  const CallTree tree(selection.profile(), {}, {sets.data(), &sets[1], &sets[2]});
  using Site = std::pair<uint32_t, uint32_t>;  // a node and a line
  std::map<Site, MemoryUse> by_site;
  for (size_t i = 0; i < sets.size(); ++i) {
    summary.memory[i] = {total_value(sets[i]), total_count(sets[i])};
    for (const Weight& weight : sets[i]) {
      const uint32_t line = options.memory_by_line ? selection.profile().leaf(weight.stack).line : 0;
      Blocks& blocks = by_site[{tree.node_of(weight.thread, weight.stack), line}][i];
      blocks.bytes += weight.value;
      blocks.count += weight.count;
    }
  }
  std::vector<std::pair<double, Site>> ranked;
  ranked.reserve(by_site.size());
  for (const auto& [site, use] : by_site)
    ranked.emplace_back(-rank_of(use, summary.memory, options.metric), site);
  std::ranges::sort(ranked);
  for (const auto& [rank, site] : ranked) {
    if (rank == 0 || summary.memory_stacks.size() == options.memory_stacks) break;
    const auto [node, line] = site;
    summary.memory_stacks.push_back(
        {tree.names_to_root(node), by_site[site],
         line == 0 ? "" : model::place_in_code(tree.function(tree.nodes()[node].function), line, false)});
  }
}

}  // namespace

Summary summarize(const Selection& selection, const SummaryOptions& options) {
  const auto folded_by = [&](const Folding* folding) {
    return folding != nullptr ? selection.folded(*folding) : selection;
  };
  Summary summary;
  if (!options.metric.is_memory()) {
    summary.waits = summarize_waits(selection, options.rules);
    summary.locks = summarize_locks(selection, options.whole_lock_stacks, options.of_details);
    summary.markers = summarize_markers(selection, options.marker_names);
  }
  if (selection.has_allocations()) summarize_memory(folded_by(options.of_details), options, summary);
  const std::vector<Weight> weights = folded_by(options.of_functions).weigh(options.metric);
  summary.total = total_value(weights);
  summary.count = total_count(weights);
  summary.functions = summarize_functions(selection.profile(), weights, options.by_total);
  summary.lines =
      summarize_lines(selection.profile(), options.of_details == options.of_functions
                                               ? weights
                                               : folded_by(options.of_details).weigh(options.metric));
  summary.threads = summarize_threads(selection.profile(), weights);
  summary.processes = summarize_processes(selection, weights);
  std::set<std::string_view> known_notes;
  for (const model::File* file : selection.files()) {
    for (const auto& [cause, count] : file->losses) summary.losses[cause] += count;
    for (const std::string& note : file->notes) {
      if (known_notes.insert(note).second) summary.notes.push_back(note);
    }
  }
  const auto [finest, coarsest] = std::ranges::minmax(selection.files(), {}, &model::File::interval);
  if (options.metric.unit == Unit::kSamples && coarsest->interval > 1.05 * finest->interval) {
    summary.notes.emplace_back(
        "The files differ in their intervals: --metric wall weighs each sample by its own.");
  }
  return summary;
}

}  // namespace gyre::report
