#include "profiler/report/selection/live_blocks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "profiler/model/inherited_blocks.h"

namespace gyre::report {
namespace {

using model::Allocation;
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

// One file's account of a process.
struct Account {
  double rank = -std::numeric_limits<double>::infinity();
  Log log;
  const model::Thread* table = nullptr;
};

Log log_before(const model::Thread& table, double end) {
  return {table.allocations.begin(), std::ranges::lower_bound(table.allocations, end, {}, &Allocation::time)};
}

// For each process, the log that leads to its end or its peak.
std::vector<Account> choose_accounts(const model::Profile& profile,
                                     const std::vector<const model::Thread*>& tables, Source source,
                                     double end) {
  std::map<std::tuple<double, std::string_view, std::string_view>, Account> by_process;
  for (const model::Thread* table : tables) {
    const model::File& file = profile.files[table->file];
    const bool is_named = !file.recording.empty() && profile.records_allocations(*table);
    Account account{file.window_start + file.end, log_before(*table, end), table};
    if (account.log.empty() && !is_named) continue;
    if (source == Source::kLiveAtPeak) {
      const Replay whole = replay(account.log);
      account = {whole.peak_bytes, account.log.first(whole.peak_length), table};
    }
    Account& best = is_named ? by_process[{0, file.recording, profile.process(*table).serial}]
                             : by_process[{file.epoch, profile.process(*table).pid, table->tid}];
    if (account.rank > best.rank) best = account;
  }
  std::vector<Account> accounts;
  for (const auto& [process, best] : by_process) {
    if (best.table != nullptr) accounts.push_back(best);
  }
  return accounts;
}

}  // namespace

void for_each_block(const model::Profile& profile, const std::vector<const model::Thread*>& tables,
                    Source source, double end, const std::function<void(const Allocation&)>& visit) {
  if (source == Source::kAllocated) {
    for (const model::Thread* table : tables) {
      for (const Allocation& entry : log_before(*table, end)) {
        if (entry.bytes > 0 && entry.origin == model::Origin::kHere) visit(entry);
      }
    }
    return;
  }
  const std::vector<Account> accounts = choose_accounts(profile, tables, source, end);
  model::InheritedBlocks inherited;
  for (const Account& account : accounts) inherited.add_process(profile.process(*account.table));
  for (const auto& [rank, log, table] : accounts) {
    const Replay state = replay(log);
    for (const Allocation& entry : log) {
      const auto found = state.live.find(entry.address);
      if (found == state.live.end() || found->second != &entry) continue;
      if (inherited.counts_for(profile.process(*table), entry)) visit(entry);
    }
  }
}

}  // namespace gyre::report
