// The part of AllocationReader that copies the record into Allocations, for a file or a scrape.

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "platform/signal_safe/clock.h"
#include "platform/system/memory_reserve.h"
#include "profiler/buffer/stack_encoder.h"
#include "profiler/collector/sources/allocation_reader.h"

namespace gyre::collector {
namespace {

using buffer::AllocationRecord;
using buffer::Tally;

constexpr uint64_t kMadeUpAddress = 8;

std::shared_ptr<Allocations> new_allocations() {
  static uint64_t serial = uint64_t{1} << 62;  // apart from those of the history's segments
  return std::make_shared<Allocations>(++serial);
}

size_t fingerprint(const Lifetime& block) { return absl::HashOf(block.address, block.start); }

// False past the table's end. Throws if the row cannot be mapped, since a copy that lacked it would look
// whole.
template <class Row, size_t Capacity>
bool reach(buffer::GrowingArray<Row, Capacity>& table, size_t index) {
  if (index >= Capacity) return false;
  if (!table.reach(index) && !(memory_reserve::give_up() && table.reach(index))) throw std::bad_alloc();
  return true;
}

}  // namespace

// The record's pages belong to the process, but count as this one's too while they are mapped in.
void AllocationReader::release_pages() {
  record_.for_each_mapping([](char* start, size_t size) { madvise(start, size, MADV_DONTNEED); });
}

void AllocationReader::pause() {
  release_pages();
  is_capturing_ = true;
  const absl::Cleanup resume = [this] { is_capturing_ = false; };
  pool_.keep_draining();
}

void AllocationReader::for_each_live_block(const Visit& visit) {
  const size_t claimed = record_.header().blocks_used;
  size_t run_end = 0;
  for (size_t index = 0; index < claimed; ++index) {
    if (index == run_end) {
      const Rows run = written_rows(AllocationRecord::kBlocksAt, sizeof(buffer::BlockRow), {index, claimed});
      index = run.first;
      run_end = run.end;
    }
    if (index >= run_end || !reach(record_.blocks, index)) return;
    if (index % 32768 == 32767) pause();
    const auto row = record_.blocks[index].read();
    if (row && row->time >= 0 && row->time < Lifetime::kLive)
      visit({row->time, Lifetime::kLive, row->address, row->size, 1, row->site, 0, outer_id(row->tid)});
  }
}

// It is called in the middle of a poll, where it cannot pause, so it looks at only so many blocks.
std::vector<ModuleAddress> AllocationReader::site_of_block_at(uintptr_t address) {
  constexpr size_t kMostBlocks = 1 << 18;
  const absl::Cleanup release = [this] { release_pages(); };
  const size_t claimed = std::min<size_t>(record_.header().blocks_used, kMostBlocks);
  uint32_t site = 0;
  for (size_t index = 0; site == 0 && index < claimed && reach(record_.blocks, index); ++index) {
    const buffer::BlockRow& row = record_.blocks[index];
    if (const uint64_t start = row.address; start != 0 && address - start < row.size) site = row.site;
  }
  if (site == 0 || !reach(record_.sites, site)) return {};
  const size_t first = record_.sites[site].first_entry;
  const size_t end =
      first + std::min<size_t>(record_.sites[site].entry_count, buffer::StackEncoder::kMaxEntries);
  std::vector<ModuleAddress> stack;
  for (size_t index = first; index < end && reach(record_.entries, index); ++index) {
    const buffer::ProfileEntry entry = record_.entries[index];
    const PlacedModule* placed =
        entry.tag() == buffer::Tag::kLocation ? channel_.module(entry.module()) : nullptr;
    if (placed != nullptr && !placed->is_gyre)
      stack.emplace_back(placed->module, entry.offset_from(placed->start));
  }
  return stack;
}

// Takes out of each site's turnover the blocks that were live at the peak, and puts them there. Those that
// are in no turnover are from before the window.
void AllocationReader::restore_peak(std::vector<Lifetime>& lifetimes, int64_t peak, int64_t window_end) {
  const int64_t time = std::min(peak, window_end);
  absl::flat_hash_map<uint32_t, Lifetime> unplaced;
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    const Site& site = sites_[index];
    if (site.peak_time != peak || site.bytes_at_peak == 0 || site.bytes_at_peak >= kUnbelievableBytes)
      continue;
    const double count = static_cast<double>(site.blocks_at_peak) / Tally::kOneBlock;
    unplaced[index] = {time,  time,  kMadeUpAddress,    site.bytes_at_peak,
                       count, index, site.freeing_site, site.tid};
  }
  std::vector<Lifetime> moved;
  for (Lifetime& turnover : std::views::reverse(lifetimes)) {
    const auto found =
        turnover.is_turnover() && turnover.end >= time ? unplaced.find(turnover.stack) : unplaced.end();
    if (found == unplaced.end()) continue;
    Lifetime& rest = found->second;
    Lifetime& part = moved.emplace_back(rest);
    part.bytes = std::min(turnover.bytes, rest.bytes);
    part.count = part.bytes == turnover.bytes ? turnover.count : std::min(rest.count, turnover.count);
    for (Lifetime* source : {&turnover, &rest}) {
      source->bytes -= part.bytes;
      source->count = std::max(source->count - part.count, 0.0);
    }
  }
  for (auto [site, rest] : unplaced) {
    // A process that began within the window can have older blocks only from its parent.
    rest.start = process_.info->start >= window_start_ ? Lifetime::kInherited : window_start_;
    if (rest.start <= rest.end) moved.push_back(rest);
  }
  lifetimes.insert(lifetimes.end(), moved.begin(), moved.end());
  std::erase_if(lifetimes, [](const Lifetime& lifetime) { return lifetime.bytes == 0; });
}

// A site has allocated what it has freed and what is live. A block that is being freed just now may be in
// neither, and then the site reports nothing until it has caught up.
std::vector<Lifetime> AllocationReader::take_growth(std::deque<Blocks> live, int64_t time) {
  Lifetimes growth(lifetime_budget());
  live.resize(std::max(live.size(), unreported_.size()));
  unreported_.resize(live.size());
  for (uint32_t site = 0; site < live.size(); ++site) {
    if (site % 32768 == 32767) pause();
    const double bytes = unreported_[site].bytes + live[site].bytes;
    const double count = std::max(unreported_[site].count + live[site].count, 0.0);
    if (bytes < 1 || bytes >= kUnbelievableBytes) continue;
    growth.add({time, time, 0, static_cast<uint64_t>(bytes), count, site, 0, 0}, {});
    unreported_[site] = {-live[site].bytes, -live[site].count};
  }
  return std::move(growth.all());
}

// Samples the lifetimes by their bytes, if their stacks would take more than a share of the history's limit.
void AllocationReader::fit_stacks(std::vector<Lifetime>& lifetimes) {
  const size_t room = std::max<size_t>(pool_.settings.history_bytes / 48, 1 << 18) / pool_.share_count();
  std::vector<bool> is_used(site_count_);
  for (const Lifetime& lifetime : lifetimes) {
    for (const uint32_t site : {lifetime.stack, lifetime.freeing_stack}) {
      if (site < site_count_) is_used[site] = true;
    }
  }
  size_t sites = 0;
  size_t frames = 0;
  for (uint32_t site = 0; site < site_count_; ++site) {
    if (site % 32768 == 32767) pause();
    if (!is_used[site] || !reach(record_.sites, site)) continue;
    ++sites;
    frames += std::min<size_t>(record_.sites[site].entry_count, buffer::StackEncoder::kMaxEntries);
  }
  if (frames > room)
    sample_by_bytes(lifetimes, std::max(sites * room / frames, AllocationPool::kLeastLifetimes));
  lifetimes.shrink_to_fit();
}

// Replaces the sites of the lifetimes by stacks of the segment. The record is read in its own order.
void AllocationReader::copy_stacks(Allocations& allocations) {
  Segment& segment = allocations.stacks;
  const uint32_t unknown = segment.push(kNone, {Frame::kUnwindingFailed});
  std::vector<uint32_t> nodes(site_count_, kNone);
  const auto for_each_site = [&](const auto& visit) {
    for (std::vector<Lifetime>* list : {&allocations.lifetimes, &allocations.growth}) {
      for (Lifetime& lifetime : *list) {
        visit(lifetime.stack);
        if (lifetime.freeing_stack == 0 || lifetime.freeing_stack == kNone) {
          lifetime.freeing_stack = kNone;
        } else {
          visit(lifetime.freeing_stack);
        }
      }
    }
  };
  for_each_site([&](uint32_t site) {
    if (site < nodes.size()) nodes[site] = unknown;
  });
  const uint32_t cut = segment.push(kNone, {Frame::kFramesCut});
  std::vector<buffer::ProfileEntry> entries;
  size_t work = 0;
  for (uint32_t site = 1; site < nodes.size(); ++site) {
    if (nodes[site] == kNone || !reach(record_.sites, site)) continue;
    const size_t count = std::min<size_t>(record_.sites[site].entry_count, buffer::StackEncoder::kMaxEntries);
    const size_t end = record_.sites[site].first_entry + count;
    if (!reach(record_.entries, end)) continue;
    entries.assign(&record_.entries[end] - count, &record_.entries[end]);
    if (const uint32_t node = channel_.intern_stack(segment, entries); node != kNone) nodes[site] = node;
    // Reading one page maps its neighbours too, so each site counts as some more frames.
    if (work += count + 256; work < 1 << 18) continue;
    work = 0;
    segment.stacks.forget_indices();  // which take three times as much as the stacks
    pause();
  }
  for_each_site([&](uint32_t& site) {
    site = site == 0 ? cut : site < nodes.size() ? nodes[site] : unknown;
  });
  segment.freeze(0);
}

std::shared_ptr<const Allocations> AllocationReader::capture(int64_t to) try {
  const auto allocations = new_allocations();
  buffer::AllocationHeader& header = record_.header();
  allocations->family = header.family % (uint64_t{1} << 52);  // a number that JSON can hold
  allocations->generation = header.generation;
  header.last_poll = clock::now();  // so the frees of the blocks in this file go to the log
  drain_log([&](const Lifetime& block) { keep_freed(block, to); });

  const Landmarks landmarks{window_start_, peak_time(), to};
  Lifetimes live(lifetime_budget());
  std::deque<Blocks> live_by_site;
  std::deque<size_t> seen;
  for_each_live_block([&](const Lifetime& row) {
    if (process_.info->replaced && row.start == Lifetime::kInherited) return;
    const Lifetime block = weigh(row);
    seen.push_back(fingerprint(block));
    if (block.start <= to) live.add(block, landmarks);
    if (block.stack >= site_count_) know_all_sites();
    if (pool_.keeps_totals() && block.start != Lifetime::kInherited && block.stack < site_count_)
      grown_to_hold(live_by_site, block.stack) += block;
  });
  // The process runs on. What it has freed during the scan is in the log, whether or not the scan saw it.
  std::vector<Lifetime> just_freed;
  drain_log([&](const Lifetime& block) { just_freed.push_back(block); });
  know_all_sites();
  for (size_t site = 0; site < site_count_; ++site) reach(record_.sites, site);
  keep_turnover(read_turnover(), to, to);
  take_notes();
  allocations->peak_time = peak_time();
  allocations->growth = take_growth(std::move(live_by_site), to);

  std::vector<Lifetime>& lifetimes = allocations->lifetimes = freed_.all();
  absl::flat_hash_set<size_t> unseen;
  for (const Lifetime& block : just_freed) unseen.insert(fingerprint(block));
  for (; !seen.empty() && !unseen.empty(); seen.pop_back()) unseen.erase(seen.back());
  for (const Lifetime& block : just_freed) {
    if (unseen.contains(fingerprint(block))) lifetimes.push_back(block);
    keep_freed(block, to);
  }
  restore_peak(lifetimes, allocations->peak_time, to);
  lifetimes.insert(lifetimes.end(), live.all().begin(), live.all().end());
  live = Lifetimes(0);
  know_all_sites();
  fit_stacks(lifetimes);
  fit_stacks(allocations->growth);
  copy_stacks(*allocations);
  return allocations;
} catch (const std::bad_alloc&) {
  context_.memory.shed();
  context_.notes.add("allocation memory",
                     "the allocations of a process are missing: the collector ran out of memory");
  return nullptr;
}

std::shared_ptr<const Allocations> AllocationReader::list_live_blocks() {
  const auto allocations = new_allocations();
  for_each_live_block([&](const Lifetime& block) { allocations->lifetimes.push_back(block); });
  know_all_sites();
  copy_stacks(*allocations);
  return allocations;
}

}  // namespace gyre::collector
