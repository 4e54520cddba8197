#include "platform/system/switch_log.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"

namespace gyre {
namespace {

struct SwitchRecord {
  perf_event_header header;
  uint64_t time;
};
static_assert(sizeof(SwitchRecord) == SwitchLog::kBytesOfSwitch);

// The limit on locked memory is the process's, and so is this count.
size_t bytes_of_logs = 0;

// A user may lock perf_event_mlock_kb for each CPU, and a process RLIMIT_MEMLOCK beyond that.
size_t most_bytes_of_logs() {
  static const size_t most = [] {
    constexpr size_t kPlenty = 128 << 20;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const auto of_cpu = proc::numbers(proc::read_file("/proc/sys/kernel/perf_event_mlock_kb").value_or(""));
    const size_t of_cpus = of_cpu.empty() ? 0 : (of_cpu[0] << 10) * sysconf(_SC_NPROCESSORS_ONLN);
    return std::min(std::min<size_t>(limit.rlim_cur, kPlenty) + of_cpus, kPlenty) / 4;
  }();
  return most;
}

}  // namespace

double SwitchLog::free_share() { return 1 - static_cast<double>(bytes_of_logs) / (most_bytes_of_logs() + 1); }

std::unique_ptr<SwitchLog> SwitchLog::open(pid_t pid, pid_t tid, size_t bytes) {
  bytes = std::bit_ceil(std::max<size_t>(bytes, getpagesize()));
  if (bytes_of_logs + bytes + getpagesize() > most_bytes_of_logs()) return nullptr;
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.context_switch = attributes.sample_id_all = attributes.use_clockid = 1;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  const UniqueFd event = open_perf_event(attributes, tid, -1);
  // The thread may have ended, and another process may have been given its id.
  if (!event || (tgkill(pid, tid, 0) != 0 && errno == ESRCH)) return nullptr;
  auto ring = PerfRing::map(event, bytes);
  return std::unique_ptr<SwitchLog>(ring ? new SwitchLog(std::move(ring)) : nullptr);
}

SwitchLog::SwitchLog(std::unique_ptr<PerfRing> ring) : ring_(std::move(ring)) {
  bytes_of_logs += capacity() + getpagesize();
}

SwitchLog::~SwitchLog() { bytes_of_logs -= capacity() + getpagesize(); }

std::optional<SwitchLog::Switch> SwitchLog::take_until(int64_t time) {
  // perf's times are the machine's, whatever time namespace their reader is in.
  static const int64_t shift = clock::namespace_offset().value_or(0);
  for (; ring_->front().size() >= sizeof(SwitchRecord); ring_->pop()) {
    SwitchRecord record{};
    std::memcpy(&record, ring_->front().data(), sizeof record);
    if (record.header.type != PERF_RECORD_SWITCH) continue;
    const Switch found{static_cast<int64_t>(record.time) + shift,
                       (record.header.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0           ? Switch::kIn
                       : (record.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0 ? Switch::kPreempted
                                                                                         : Switch::kBlocked};
    if (found.time > time) break;
    ring_->pop();
    return found;
  }
  return std::nullopt;
}

}  // namespace gyre
