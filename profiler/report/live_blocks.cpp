#include "profiler/report/live_blocks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

namespace gyre::report {
namespace {

using gecko::Allocation;
using Log = std::span<const Allocation>;

struct Replay {
  absl::flat_hash_map<uint64_t, const Allocation*> live;  // by address
  double peak_bytes = 0;
  size_t peak_length = 0;  // of the part of the log that leads to the peak
};

Replay replay(Log log) {
  Replay result;
  double bytes = 0;
  for (const Allocation& entry : log) {
    if (entry.address == 0) continue;  // its free could not be told
    // An address that is allocated again must have been freed, even if the file lacks the free.
    if (const auto old = result.live.extract(entry.address)) bytes -= old.mapped()->bytes;
    if (entry.bytes <= 0) continue;
    result.live[entry.address] = &entry;
    bytes += entry.bytes;
    if (bytes > result.peak_bytes) {
      result.peak_bytes = bytes;
      result.peak_length = &entry - log.data() + 1;
    }
  }
  return result;
}

struct Candidate {
  double rank = -std::numeric_limits<double>::infinity();
  Log log;
};

}  // namespace

void for_each_block(const gecko::Profile& profile, const std::vector<const gecko::Thread*>& tables,
                    Source source, double end, const std::function<void(const Allocation&)>& visit) {
  std::map<std::tuple<double, std::string_view, std::string_view>, Candidate> by_process;
  for (const gecko::Thread* table : tables) {
    const Log log(table->allocations.begin(),
                  std::ranges::lower_bound(table->allocations, end, {}, &Allocation::time));
    const gecko::File& file = profile.files[table->file];
    if (source == Source::kAllocated) {
      for (const Allocation& entry : log) {
        if (entry.bytes > 0) visit(entry);
      }
    } else if (!log.empty()) {
      Candidate candidate{file.end, log};
      if (source == Source::kLiveAtPeak) {
        const Replay whole = replay(log);
        candidate = {whole.peak_bytes, log.first(whole.peak_length)};
      }
      Candidate& best = by_process[{file.epoch, table->pid, table->tid}];
      if (candidate.rank > best.rank) best = candidate;
    }
  }
  for (const auto& [process, best] : by_process) {
    const Replay state = replay(best.log);
    for (const Allocation& entry : best.log) {
      const auto found = state.live.find(entry.address);
      if (found != state.live.end() && found->second == &entry) visit(entry);
    }
  }
}

}  // namespace gyre::report
