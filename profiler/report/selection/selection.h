#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "platform/io/sink.h"
#include "profiler/model/profile.h"
#include "profiler/report/selection/folding.h"
#include "profiler/report/selection/metric.h"

namespace gyre::report {

using model::kNone;
using model::Profile;

// An empty list lets everything pass. Otherwise one of its entries must match.
struct Filter {
  std::vector<std::string> threads = {};    // shell patterns for a name or an id
  std::vector<std::string> processes = {};  // likewise
  std::vector<std::string> functions = {};  // parts of the name of a function in the stack
  std::vector<std::string> spans = {};      // shell patterns for a span that the thread is inside
  double from = -std::numeric_limits<double>::infinity();
  double to = std::numeric_limits<double>::infinity();
  std::optional<uint32_t> file = {};
  std::optional<size_t> slowest = {};  // of those spans, only so many of the longest
};

// A sample or an allocation.
struct Event {
  uint32_t thread;
  uint32_t stack;
  double time;
  double value;  // in the metric's unit
  double count;  // the samples or the blocks that it stands for; 0 if the file does not say
  uint64_t address = 0;
  double picks = 1;  // as in model::Amount
};

// The sum of some events of one thread and stack.
struct Weight {
  uint32_t thread;
  uint32_t stack;
  double value;
  double count;
};

double total_value(const std::vector<Weight>& weights);
double total_count(const std::vector<Weight>& weights);

// The part of a profile that passes a filter.
class Selection {
 public:
  Selection(const Profile& profile, Filter filter);

  // The same events, each with its folded stack. The filter still sees whole stacks.
  Selection folded(const Folding& folding) const;

  const Profile& profile() const { return profile_; }
  const Filter& filter() const { return filter_; }
  std::vector<const model::File*> files() const;
  bool has_thread(uint32_t thread) const { return threads_[thread]; }
  bool has_allocations() const;
  // Whether the files hold the metric. Folded stacks, for one, have no CPU time.
  bool has(const Metric& metric) const;
  // If not, the times of events mean nothing.
  bool has_timeline() const;
  // Whether the thread, the time range and the spans let this moment pass.
  bool has_moment(uint32_t thread, double time) const;
  // The time that the files cover within the range, in milliseconds. 0 if one of them does not say.
  double duration() const;
  Scale scale(const Metric& metric) const;

  // Throws an Error if some part of the filter matches nothing, which is most likely a typing mistake.
  void require_matches() const;

  // For outputs that spell out every stack, whose size can be the square of the file's: throws an Error if
  // the stacks have too many frames in all.
  void require_listable_stacks(const Metric& metric) const;

  void for_each(const Metric& metric, const std::function<void(const Event&)>& visit) const;
  std::vector<Weight> weigh(const Metric& metric) const;

 private:
  using Range = model::TimeRange;

  bool has_file(uint32_t file) const { return filter_.file.value_or(file) == file; }
  bool has_process_of(const model::Thread& thread) const;
  bool passes(uint32_t thread, uint32_t stack, double time) const;
  void choose_spans();
  void for_each_amount(const Metric& metric, const std::function<void(const Event&)>& visit) const;
  void for_each_sample(Source source, const std::function<void(const Event&)>& visit) const;
  void for_each_allocation(const Metric& metric, const std::function<void(const Event&)>& visit) const;

  const Profile& profile_;
  Filter filter_;
  const Folding* folding_ = nullptr;
  std::vector<bool> threads_;
  std::vector<bool> stacks_;               // empty if all pass
  std::vector<std::vector<Range>> spans_;  // of each thread, in order and apart; empty if all times pass
};

}  // namespace gyre::report
