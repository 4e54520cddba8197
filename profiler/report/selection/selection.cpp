#include "profiler/report/selection/selection.h"

#include <absl/container/flat_hash_map.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/model/process_label.h"
#include "profiler/report/selection/contents.h"
#include "profiler/report/selection/live_blocks.h"

namespace gyre::report {
namespace {

using model::Thread;

bool matches(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [text = std::string(name)](const std::string& pattern) {
    return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  });
}

// After an `exec` an id reads "4100.1", and 4100 still means it.
bool matches(const std::vector<std::string>& patterns, std::string_view name, std::string_view id) {
  return patterns.empty() || matches(patterns, name) || matches(patterns, id) ||
         matches(patterns, id.substr(0, id.find('.')));
}

std::vector<bool> stacks_through(const Profile& profile, const std::vector<std::string>& parts) {
  std::vector<bool> functions;
  functions.reserve(profile.functions.size());
  for (const model::Function& function : profile.functions) {
    functions.push_back(std::ranges::any_of(parts, [&](const std::string& part) {
      // A lock can be named after a function that is not in the stack.
      return function.is_subject() ? function.name.starts_with(part)
                                   : function.name.find(part) != std::string::npos;
    }));
  }
  std::vector<bool> stacks;
  stacks.reserve(profile.stacks.size());
  for (const model::Stack& stack : profile.stacks) {
    stacks.push_back(functions[profile.frames[stack.frame].function] ||
                     (stack.prefix != kNone && stacks[stack.prefix]));
  }
  return stacks;
}

std::string some_of(const std::set<std::string_view>& names) {
  constexpr size_t kShown = 12;
  std::string list;
  size_t count = 0;
  for (const std::string_view name : names) {
    if (++count > kShown) return fmt::format("{} and {} more", list, names.size() - kShown);
    list += fmt::format("{}'{}'", count > 1 ? ", " : "", printable(name));
  }
  return names.empty() ? "none" : list;
}

std::string in_quotes(const std::vector<std::string>& values) {
  return some_of({values.begin(), values.end()});
}

}  // namespace

double total_value(const std::vector<Weight>& weights) {
  double sum = 0;
  for (const Weight& weight : weights) sum += weight.value;
  return sum;
}

double total_count(const std::vector<Weight>& weights) {
  double sum = 0;
  for (const Weight& weight : weights) sum += weight.count;
  return sum;
}

Selection::Selection(const Profile& profile, Filter filter) : profile_(profile), filter_(std::move(filter)) {
  for (const Thread& thread : profile.threads) {
    threads_.push_back(has_file(thread.file) && matches(filter_.threads, thread.name, thread.tid) &&
                       has_process_of(thread));
  }
  if (!filter_.spans.empty()) choose_spans();
  if (!filter_.functions.empty()) stacks_ = stacks_through(profile, filter_.functions);
}

Selection Selection::folded(const Folding& folding) const {
  Selection copy = *this;
  copy.folding_ = &folding;
  return copy;
}

void Selection::choose_spans() {
  struct Chosen {
    uint32_t thread;
    Range time;
  };
  std::vector<Chosen> chosen;
  for (uint32_t thread = 0; thread < threads_.size(); ++thread) {
    if (!threads_[thread]) continue;
    for (const model::Marker& marker : profile_.threads[thread].markers) {
      if (marker.instant || !matches(filter_.spans, marker.name)) continue;
      if (!filter_.slowest || (marker.end > filter_.from && marker.start < filter_.to))
        chosen.push_back({thread, {marker.start, marker.end}});
    }
  }
  if (filter_.slowest && *filter_.slowest < chosen.size()) {
    std::ranges::stable_sort(chosen, std::greater(),
                             [](const Chosen& span) { return span.time.end - span.time.start; });
    chosen.resize(*filter_.slowest);
  }
  std::ranges::sort(chosen, {}, [](const Chosen& span) { return std::pair(span.thread, span.time.start); });
  spans_.resize(threads_.size());
  for (const auto& [thread, span] : chosen) {
    std::vector<Range>& merged = spans_[thread];
    if (merged.empty() || span.start > merged.back().end) merged.push_back(span);
    merged.back().end = std::max(merged.back().end, span.end);
  }
}

std::vector<const model::File*> Selection::files() const {
  std::vector<const model::File*> files;
  for (uint32_t file = 0; file < profile_.files.size(); ++file) {
    if (has_file(file)) files.push_back(&profile_.files[file]);
  }
  return files;
}

bool Selection::has_process_of(const Thread& thread) const {
  const model::Process& process = profile_.process(thread);
  return matches(filter_.processes, process.name, process.pid) ||
         matches(filter_.processes, label_of(process, SIZE_MAX));
}

bool Selection::has_allocations() const { return has(kAllocated) || has(kLive); }

bool Selection::has(const Metric& metric) const { return file_lacking(profile_, files(), metric) == nullptr; }

bool Selection::has_timeline() const { return std::ranges::all_of(files(), &model::File::has_timeline); }

bool Selection::has_moment(uint32_t thread, double time) const {
  if (!threads_[thread] || time < filter_.from || time >= filter_.to) return false;
  if (spans_.empty()) return true;
  const auto later = std::ranges::upper_bound(spans_[thread], time, {}, &Range::start);
  return later != spans_[thread].begin() && time < later[-1].end;
}

bool Selection::passes(uint32_t thread, uint32_t stack, double time) const {
  return (stacks_.empty() || stacks_[stack]) && has_moment(thread, time);
}

double Selection::duration() const { return time_covered(files(), {filter_.from, filter_.to}); }

Scale Selection::scale(const Metric& metric) const {
  if (std::ranges::min(files(), {}, &model::File::interval)->interval == 0) return {metric.unit, 0};
  double rows = 0;
  double time = 0;
  for (const Thread& thread : profile_.threads) {
    if (!has_file(thread.file)) continue;
    const model::File& file = profile_.files[thread.file];
    double count = thread.spans.size();
    for (const model::Amount& amount : amounts_of(thread, type_for(file, kSamples))) count += amount.value;
    rows += count;
    time += count * file.interval;
  }
  return {metric.unit, rows > 0 ? time / rows : files().front()->interval};
}

void Selection::require_matches() const {
  for (const model::File* file : files()) {
    if (!file->has_timeline &&
        (std::isfinite(filter_.from) || std::isfinite(filter_.to) || !filter_.spans.empty()))
      fail("{} has no timeline, which --from, --to, --span and --slowest need", file->path);
  }
  std::set<std::string_view> processes, threads, spans;
  for (const Thread& thread : profile_.threads) {
    processes.insert(profile_.process(thread).name);
    if (!has_process_of(thread)) continue;
    threads.insert(thread.name);
    if (filter_.spans.empty() || !matches(filter_.threads, thread.name, thread.tid)) continue;
    for (const model::Marker& marker : thread.markers) {
      if (!marker.instant) spans.insert(marker.name);
    }
  }
  if (!filter_.processes.empty() && threads.empty())
    fail("--process {} matches none of the processes: {}", in_quotes(filter_.processes), some_of(processes));
  if (!filter_.threads.empty() && std::ranges::count(threads_, true) == 0)
    fail("--thread {} matches none of the threads: {}", in_quotes(filter_.threads), some_of(threads));
  if (!filter_.spans.empty() && std::ranges::all_of(spans_, &std::vector<Range>::empty))
    fail("--span {} matches none of the spans{}: {}", in_quotes(filter_.spans),
         filter_.slowest && (std::isfinite(filter_.from) || std::isfinite(filter_.to)) ? " in that time" : "",
         some_of(spans));
  if (!stacks_.empty() && std::ranges::count(stacks_, true) == 0)
    fail("--function {} is part of no function's name", in_quotes(filter_.functions));
  const double end = std::ranges::max(files(), {}, &model::File::end)->end;
  if (filter_.from > end)
    fail("--from {} is after the end of the profile, which is at {}", format_time(filter_.from),
         format_time(end));
}

void Selection::require_listable_stacks(const Metric& metric) const {
  constexpr uint64_t kMaxListedFrames = 1'000'000'000;
  std::vector<uint32_t> depths;
  depths.reserve(profile_.stacks.size());
  for (const model::Stack& stack : profile_.stacks)
    depths.push_back(stack.prefix == kNone ? 1 : depths[stack.prefix] + 1);
  if (uint64_t{std::ranges::max(depths)} * depths.size() <= kMaxListedFrames) return;
  uint64_t frames = 0;
  for (const Weight& weight : weigh(metric)) frames += depths[weight.stack];
  if (frames > kMaxListedFrames) {
    fail(
        "the stacks are too deep to list: they have {} frames in all, and the limit is {}; try --format tree",
        frames, kMaxListedFrames);
  }
}

void Selection::for_each(const Metric& metric, const std::function<void(const Event&)>& visit) const {
  const std::function<void(const Event&)> fold_and_visit = [&](Event event) {
    event.stack = folding_->of(event.stack);
    visit(event);
  };
  const auto& take = folding_ != nullptr ? fold_and_visit : visit;
  for_each_amount(metric, take);
  if (metric.is_memory()) {
    for_each_allocation(metric, take);
  } else if (metric.source != Source::kSampleType) {
    for_each_sample(metric.source, take);
  }
}

void Selection::for_each_amount(const Metric& metric, const std::function<void(const Event&)>& visit) const {
  for (uint32_t index = 0; index < threads_.size(); ++index) {
    const Thread& thread = profile_.threads[index];
    for (const auto& [stack, value, count, picks, time] :
         amounts_of(thread, type_for(profile_.files[thread.file], metric))) {
      if (passes(index, stack, time))
        visit(
            {.thread = index, .stack = stack, .time = time, .value = value, .count = count, .picks = picks});
    }
  }
}

void Selection::for_each_sample(Source source, const std::function<void(const Event&)>& visit) const {
  for (uint32_t index = 0; index < threads_.size(); ++index) {
    if (!threads_[index]) continue;
    const Thread& thread = profile_.threads[index];
    const double interval_ns = profile_.files[thread.file].interval * 1e6;
    const bool has_cpu_times = thread.spans.has_cpu_times();
    thread.spans.for_each([&](const model::Span& span) {
      if (!passes(index, span.stack, span.time)) return;
      const double samples = span.samples;
      Event event{
          .thread = index, .stack = span.stack, .time = span.time, .value = samples, .count = samples};
      if (source == Source::kWallTime) {
        event.count = span.intervals;
        event.value = span.intervals * interval_ns;
      } else if (source == Source::kCpuTime && has_cpu_times) {
        event.value = span.cpu_ns;
      } else if (source == Source::kCpuTime) {
        event.value =
            profile_.category(span.stack).kind == model::FrameKind::kWait ? 0 : samples * interval_ns;
      }
      if (event.value > 0) visit(event);
    });
  }
}

void Selection::for_each_allocation(const Metric& metric,
                                    const std::function<void(const Event&)>& visit) const {
  std::vector<const Thread*> tables;
  for (const Thread& thread : profile_.threads) {
    // A later file with no block in it tells that all have been freed.
    if (has_file(thread.file) && (!thread.allocations.empty() || profile_.records_allocations(thread)) &&
        has_process_of(thread))
      tables.push_back(&thread);
  }
  for_each_block(profile_, tables, metric.source, filter_.to, [&](const model::Allocation& block) {
    if (!passes(block.thread, block.stack, block.time)) return;
    visit({.thread = block.thread,
           .stack = block.stack,
           .time = block.time,
           .value = metric.unit == Unit::kBytes ? block.bytes : block.blocks,
           .count = block.blocks,
           .address = block.address});
  });
}

std::vector<Weight> Selection::weigh(const Metric& metric) const {
  std::vector<Weight> weights;
  weights.reserve(profile_.stacks.size());
  // Most stacks belong to one thread, and need no hashing.
  std::vector<uint32_t> first_of_stack(profile_.stacks.size(), kNone);
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> of_other_threads;
  for_each(metric, [&](const Event& event) {
    uint32_t& first = first_of_stack[event.stack];
    if (first == kNone) first = weights.size();
    uint32_t index = first;
    if (index < weights.size() && weights[index].thread != event.thread) {
      index = of_other_threads.try_emplace({event.thread, event.stack}, weights.size()).first->second;
    }
    if (index == weights.size()) weights.push_back({event.thread, event.stack, 0, 0});
    weights[index].value += event.value;
    weights[index].count += event.count;
  });
  return weights;
}

}  // namespace gyre::report
