#include "platform/system/perf_watcher.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <queue>
#include <sstream>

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

// The list is like "0-3,8". Some containers show a shorter one, so the CPUs that this process may use are
// added.
std::vector<int> online_cpus() {
  cpu_set_t usable;
  CPU_ZERO(&usable);
  sched_getaffinity(0, sizeof usable, &usable);
  std::istringstream list(proc::read_file("/sys/devices/system/cpu/online").value_or(""));
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &usable);
  }
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &usable)) cpus.push_back(cpu);
  }
  return cpus;
}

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
    : cpus_(online_cpus()),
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
  std::vector<CpuRing> made;
  for (const int cpu : cpus_) {
    UniqueFd owner = open_perf_event(waking_at(wakeup_bytes), 0, cpu);
    auto ring = owner ? PerfRing::map(owner, bytes) : nullptr;
    if (owner && !ring) errno = ENOMEM;
    if (!ring) return false;
    wake_for(owner);
    made.push_back({cpu, std::move(owner), std::move(ring)});
  }
  rings = std::move(made);
  return true;
}

bool PerfWatcher::open_on_each_cpu(Watch& watch, const perf_event_attr& attributes, pid_t tid,
                                   const std::vector<CpuRing>& rings) {
  std::vector<UniqueFd> events;
  for (const CpuRing& ring : rings) {
    const UniqueFd& event = events.emplace_back(open_sparingly(attributes, tid, ring.cpu));
    if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.owner.get()) != 0) return false;
  }
  uint64_t first_id = 0;
  ioctl(events.front().get(), PERF_EVENT_IOC_ID, &first_id);
  ioctl(events.back().get(), PERF_EVENT_IOC_ID, &watch.last_id_);
  watch.first_id_ = std::min(watch.first_id_, first_id);
  std::ranges::move(events, std::back_inserter(watch.events_));
  return true;
}

// A thread writes its count at its exit, from whichever CPU it is on. That would corrupt the ring of another
// CPU, which has no lock. So the count gets a ring of its own, where a lock of the event keeps exits apart.
// An event that is inherited on all CPUs cannot be mapped, but it can write to the ring of one that is not.
void PerfWatcher::count_cpu_time(Watch& watch, pid_t tid) {
  std::erase_if(counter_rings_, [](const std::weak_ptr<PerfRing>& ring) { return ring.expired(); });
  if (counter_rings_.size() >= kMostCounterRings) return;
  // Linux 5.13 brought both that lock and this flag, so an older kernel refuses the owner.
  perf_event_attr owner_attributes = waking_at(kCounterRingBytes / 4);
  owner_attributes.remove_on_exec = 1;
  UniqueFd owner = open_sparingly(owner_attributes, tid, -1);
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
  if (task_rings_.empty() && !make_rings(task_rings_, task_ring_bytes(cpus_.size()), 1)) return false;
  perf_event_attr attributes = perf::common_attributes();
  attributes.inherit = attributes.task = attributes.comm = attributes.comm_exec = 1;
  if (!open_on_each_cpu(watch, attributes, tid, task_rings_)) return false;
  count_cpu_time(watch, tid);
  return true;
}

bool PerfWatcher::sample(Watch& watch, pid_t tid, const Sampling& sampling) {
  for (size_t bytes = sample_ring_bytes(cpus_.size()); sample_rings_.empty(); bytes /= 2) {
    if (!make_rings(sample_rings_, bytes, bytes / 4) && bytes <= kSmallestSampleRing) return false;
  }
  // A ring has to hold a few samples.
  const size_t ring_bytes = sample_rings_.front().ring->capacity();
  perf_event_attr attributes =
      perf::sample_attributes(std::min<size_t>(sampling.stack_bytes, ring_bytes / 8));
  attributes.sample_period = sampling.interval;
  attributes.inherit = sampling.follows_threads;
  attributes.inherit_thread = sampling.follows_threads && !sampling.follows_children;
  attributes.remove_on_exec = sampling.ends_at_exec;
  attributes.exclude_kernel = !may_sample_kernel_;
  while (!open_on_each_cpu(watch, attributes, tid, sample_rings_)) {
    if (errno == EINVAL && (attributes.remove_on_exec != 0 || attributes.inherit_thread != 0)) {
      attributes.remove_on_exec = attributes.inherit_thread = 0;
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
    uint64_t* losses_foretold;

    bool operator<(const Front& other) const { return time > other.time; }
  };
  std::priority_queue<Front> fronts;
  double fill = 0;
  const auto queue = [&](PerfRing* ring, bool has_samples, uint64_t* losses_foretold) {
    if (ring == nullptr || ring->front().empty()) return;
    fill = std::max(fill, static_cast<double>(ring->unread_bytes()) / ring->capacity());
    if (const int64_t time = perf::time_of(ring->front()) + clock_offset_; time < until)
      fronts.push({time, ring, has_samples, losses_foretold});
  };
  // The kernel tells of a loss only with the next record on that CPU, which may never come. So a ring that
  // has no room for another record like its oldest counts as having lost one.
  uint64_t full_rings[2] = {};
  for (const bool has_samples : {false, true}) {
    for (CpuRing& cpu : has_samples ? sample_rings_ : task_rings_) {
      const bool is_full = cpu.ring->capacity() - cpu.ring->unread_bytes() <= cpu.ring->front().size();
      if (is_full && std::exchange(cpu.losses_foretold, 1) == 0) ++full_rings[has_samples ? 1 : 0];
      queue(cpu.ring.get(), has_samples, &cpu.losses_foretold);
    }
  }
  std::vector<std::shared_ptr<PerfRing>> kept;  // since `visit` may end a watch
  for (const auto& ring : counter_rings_) queue(kept.emplace_back(ring.lock()).get(), false, nullptr);

  while (!fronts.empty()) {
    const Front front = fronts.top();
    fronts.pop();
    perf::Record record = perf::parse(front.ring->front());
    if (auto* lost = std::get_if<perf::Lost>(&record)) {
      lost->are_samples = front.has_samples;
      if (front.losses_foretold != nullptr) lost->count -= std::exchange(*front.losses_foretold, 0);
    }
    // An event that gives NewCode also tells of threads, which `track` does already.
    if (!front.has_samples ||
        !(std::holds_alternative<perf::Fork>(record) || std::holds_alternative<perf::Exit>(record))) {
      visit(front.time, record);
    }
    front.ring->pop();
    queue(front.ring, front.has_samples, front.losses_foretold);
  }
  if (full_rings[0] > 0) visit(until, perf::Lost{full_rings[0], false});
  if (full_rings[1] > 0) visit(until, perf::Lost{full_rings[1], true});
  return fill;
}

}  // namespace gyre
