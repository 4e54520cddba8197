#include "profiler/collector/resolver/cpu_periods.h"

#include <algorithm>

namespace gyre::collector {

CpuPeriods::CpuPeriods(std::vector<CpuUse> uses, const Window& window, int64_t width) {
  std::ranges::stable_sort(uses, {}, &CpuUse::end);
  for (CpuUse use : uses) {
    if (use.start > window.to || !window.holds(std::min(use.end, window.to))) continue;
    const int64_t early = window.first_segment ? 0 : std::max<int64_t>(window.from - use.start, 0);
    const int64_t late = std::max<int64_t>(use.end - window.to, 0);
    use.start += early;
    use.end -= late;
    periods_.push_back(
        {use, std::clamp<int64_t>((early + late) * width, 0, std::max<int64_t>(use.amount, 0))});
  }
  // After a rotation, the earlier file has the time of a sample that came too late for it.
  if (!periods_.empty() && !window.first_segment) first_reading_ = periods_.front().use.start;
}

void CpuPeriods::explain(int64_t time, int64_t amount) {
  // The reading after an exit is the last word, and when it was true is only a guess.
  if (!periods_.empty() && periods_.back().use.gap == Gap::kExit)
    time = std::min(time, periods_.back().use.end);
  if (time < first_reading_) {
    before_ += amount;
  } else if (periods_.empty() || time > periods_.back().use.end) {
    after_ += amount;
  } else {
    const auto end_of = [](const Period& period) { return period.use.end; };
    if (time > end_of(periods_[last_hit_]) || (last_hit_ > 0 && time <= end_of(periods_[last_hit_ - 1])))
      last_hit_ = std::ranges::lower_bound(periods_, time, {}, end_of) - periods_.begin();
    periods_[last_hit_].explained += amount;
  }
}

int64_t CpuPeriods::counted() const {
  int64_t sum = before_ + after_;
  for (const Period& period : periods_) sum += period.counted();
  return std::max<int64_t>(sum, 0);
}

int64_t CpuPeriods::in_kernel() const {
  int64_t sum = 0;
  for (const Period& period : periods_) sum += period.use.in_kernel;
  return sum;
}

std::vector<Shortfall> CpuPeriods::shortfalls() const {
  // How far the count is ahead after each period, and then the least that it is ahead from there on.
  std::vector<int64_t> leads;
  leads.reserve(periods_.size());
  for (int64_t lead = 0; const Period& period : periods_)
    leads.push_back(lead += period.counted() - period.explained);
  for (size_t i = leads.size(); i > 1; --i) leads[i - 2] = std::min(leads[i - 2], leads[i - 1]);

  std::vector<Shortfall> found;
  int64_t total = 0;
  for (size_t i = 0; i < leads.size(); ++i) {
    if (leads[i] > total) found.push_back({periods_[i].use.end, leads[i] - total, periods_[i].use.gap});
    total = std::max(total, leads[i]);
  }
  return found;
}

}  // namespace gyre::collector
