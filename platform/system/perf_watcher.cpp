#include "platform/system/perf_watcher.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <queue>

#include "platform/signal_safe/clock.h"

namespace gyre {
namespace {

constexpr size_t kCounterRingBytes = 128 << 10;
constexpr size_t kMostCounterRings = 8;
constexpr size_t kSmallestSampleRing = 128 << 10;

// The kernel lets each user lock 512 KiB for each CPU, and RLIMIT_MEMLOCK beyond that. Half of the latter is
// left for other rings, and for other recordings.
size_t sample_ring_bytes(size_t cpus) {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  return std::bit_floor(std::clamp<size_t>(locked.rlim_cur / cpus / 2, 512 << 10, 4 << 20));
}

size_t task_ring_bytes(size_t cpus) { return sample_ring_bytes(cpus) / 16; }

perf_event_attr waking_at(size_t bytes) {
  perf_event_attr attributes = perf::common_attributes();
  attributes.disabled = attributes.watermark = 1;
  attributes.wakeup_watermark = bytes;
  return attributes;
}

// Half of the descriptors are left for the files of modules, and for sockets.
UniqueFd open_sparingly(const perf_event_attr& attributes, pid_t tid, int cpu) {
  UniqueFd event = open_perf_event(attributes, tid, cpu);
  if (!event || event.get() < getdtablesize() / 2) return event;
  event.reset();
  errno = EMFILE;
  return event;
}

}  // namespace

PerfWatcher::PerfWatcher()
    : cpu_count_(get_nprocs_conf()),
      clock_offset_(clock::namespace_offset().value_or(0)),
      wakeups_(epoll_create1(EPOLL_CLOEXEC)) {}

// An event whose thread has ended reports a hang-up for ever, hence the edge.
void PerfWatcher::wake_for(const UniqueFd& event) const {
  epoll_event wanted{EPOLLIN | EPOLLET, {}};
  epoll_ctl(wakeups_.get(), EPOLL_CTL_ADD, event.get(), &wanted);
}

void PerfWatcher::clear_wakeups() const {
  epoll_event events[64];
  epoll_wait(wakeups_.get(), events, std::size(events), 0);
}

// A ring belongs to an event of this process, which records nothing itself.
bool PerfWatcher::make_rings(std::vector<CpuRing>& rings, size_t bytes, size_t wakeup_bytes) {
  std::vector<CpuRing> made(cpu_count_);
  for (int cpu = 0; cpu < cpu_count_; ++cpu) {
    auto& [owner, ring] = made[cpu];
    owner = open_perf_event(waking_at(wakeup_bytes), 0, cpu);
    if (owner && !(ring = PerfRing::map(owner, bytes))) errno = ENOMEM;
    if (!ring) return false;
    wake_for(owner);
  }
  rings = std::move(made);
  return true;
}

bool PerfWatcher::open_on_each_cpu(Watch& watch, const perf_event_attr& attributes, pid_t tid,
                                   const std::vector<CpuRing>& rings) const {
  std::vector<UniqueFd> events;
  for (int cpu = 0; cpu < cpu_count_; ++cpu) {
    const UniqueFd& event = events.emplace_back(open_sparingly(attributes, tid, cpu));
    if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, rings[cpu].owner.get()) != 0) return false;
  }
  std::ranges::move(events, std::back_inserter(watch.events_));
  return true;
}

// A thread writes its count at its exit, from whichever CPU it is on. That would corrupt the ring of another
// CPU, which has no lock. So the count gets a ring of its own, where a lock of the event keeps exits apart.
// An event that is inherited on all CPUs cannot be mapped, but it can write to the ring of one that is not.
void PerfWatcher::count_cpu_time(Watch& watch, pid_t tid) {
  std::erase_if(counter_rings_, [](const std::weak_ptr<PerfRing>& ring) { return ring.expired(); });
  if (counter_rings_.size() >= kMostCounterRings) return;
  UniqueFd owner = open_sparingly(waking_at(kCounterRingBytes / 4), tid, -1);
  std::shared_ptr<PerfRing> ring = owner ? PerfRing::map(owner, kCounterRingBytes) : nullptr;
  perf_event_attr attributes = perf::common_attributes();
  attributes.config = PERF_COUNT_SW_TASK_CLOCK;
  attributes.inherit = attributes.inherit_stat = 1;
  UniqueFd counter = ring ? open_sparingly(attributes, tid, -1) : UniqueFd();
  if (!counter || ioctl(counter.get(), PERF_EVENT_IOC_SET_OUTPUT, owner.get()) != 0) return;
  wake_for(counter);
  watch.events_.push_back(std::move(counter));
  counter_rings_.push_back(watch.rings_.emplace_back(std::move(ring)));
}

bool PerfWatcher::track(Watch& watch, pid_t tid) {
  if (task_rings_.empty() && !make_rings(task_rings_, task_ring_bytes(cpu_count_), 1)) return false;
  perf_event_attr attributes = perf::common_attributes();
  attributes.inherit = attributes.task = attributes.comm = attributes.comm_exec = 1;
  if (!open_on_each_cpu(watch, attributes, tid, task_rings_)) return false;
  count_cpu_time(watch, tid);
  return true;
}

bool PerfWatcher::sample(Watch& watch, pid_t tid, const Sampling& sampling) {
  for (size_t bytes = sample_ring_bytes(cpu_count_); sample_rings_.empty(); bytes /= 2) {
    if (!make_rings(sample_rings_, bytes, bytes / 4) && bytes <= kSmallestSampleRing) return false;
  }
  // A ring has to hold a few samples.
  const size_t ring_bytes = sample_rings_.front().ring->capacity();
  perf_event_attr attributes =
      perf::sample_attributes(std::min<size_t>(sampling.stack_bytes, ring_bytes / 8));
  attributes.sample_period = sampling.interval;
  attributes.inherit = sampling.is_inherited;
  attributes.remove_on_exec = sampling.ends_at_exec;
  attributes.exclude_kernel = !may_sample_kernel_;
  while (!open_on_each_cpu(watch, attributes, tid, sample_rings_)) {
    if (errno == EINVAL && attributes.remove_on_exec != 0) {
      attributes.remove_on_exec = 0;
    } else if (errno == EACCES && attributes.exclude_kernel == 0) {
      attributes.exclude_kernel = 1;
    } else {
      return false;
    }
  }
  may_sample_kernel_ = attributes.exclude_kernel == 0;
  return true;
}

void PerfWatcher::set_enabled(const Watch& watch, bool is_enabled) {
  for (const UniqueFd& event : watch.events_)
    ioctl(event.get(), is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

double PerfWatcher::drain(int64_t until, const std::function<void(int64_t, const perf::Record&)>& visit) {
  struct Front {
    int64_t time;
    PerfRing* ring;
    bool has_samples;

    bool operator<(const Front& other) const { return time > other.time; }
  };
  std::priority_queue<Front> fronts;
  double fill = 0;
  const auto queue = [&](PerfRing* ring, bool has_samples) {
    if (ring == nullptr || ring->front().empty()) return;
    fill = std::max(fill, static_cast<double>(ring->unread_bytes()) / ring->capacity());
    if (const int64_t time = perf::time_of(ring->front()) + clock_offset_; time < until)
      fronts.push({time, ring, has_samples});
  };
  for (const CpuRing& cpu : task_rings_) queue(cpu.ring.get(), false);
  for (const CpuRing& cpu : sample_rings_) queue(cpu.ring.get(), true);
  std::vector<std::shared_ptr<PerfRing>> kept;  // since `visit` may end a watch
  for (const auto& ring : counter_rings_) queue(kept.emplace_back(ring.lock()).get(), false);

  while (!fronts.empty()) {
    const Front front = fronts.top();
    fronts.pop();
    perf::Record record = perf::parse(front.ring->front());
    if (auto* lost = std::get_if<perf::Lost>(&record)) lost->are_samples = front.has_samples;
    // An event that gives NewCode also tells of threads, which `track` does already.
    if (!front.has_samples ||
        !(std::holds_alternative<perf::Fork>(record) || std::holds_alternative<perf::Exit>(record))) {
      visit(front.time, record);
    }
    front.ring->pop();
    queue(front.ring, front.has_samples);
  }
  return fill;
}

}  // namespace gyre
