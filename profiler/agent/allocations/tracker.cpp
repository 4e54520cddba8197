#include "profiler/agent/allocations/tracker.h"

#include <algorithm>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/allocations/call_stack.h"
#include "profiler/agent/connection/connection.h"

namespace gyre::agent::allocations {
namespace {

using buffer::AllocationHeader;
using buffer::AllocationRecord;
using buffer::BlockRow;
using buffer::ProfileEntry;
using buffer::SiteRow;
using buffer::Tag;
using buffer::Tally;

constexpr auto kRelaxed = std::memory_order_relaxed;

// An atomic maximum. Returns whether `number` changed.
template <class Number>
bool raise(std::atomic<Number>& number, Number value) {
  for (Number old = number.load(kRelaxed); old < value;) {
    if (number.compare_exchange_weak(old, value)) return true;
  }
  return false;
}

constexpr size_t kWhole = SIZE_MAX;  // a frame limit that keeps the whole stack
constexpr size_t kShortLengths[] = {256, 16, 6, 2};

// Visits the whole stack if `most_frames` is kWhole. Otherwise it visits that many innermost frames, and no
// labels.
template <class Visit>
void for_each_entry(Tracker::Stack stack, size_t most_frames, Visit visit) {
  size_t frames = 0;
  for (const ProfileEntry entry : stack) {
    if (most_frames != kWhole && !entry.is_frame()) continue;
    if (frames++ == most_frames) return visit(ProfileEntry(Tag::kGap, buffer::Gap::kFramesCut));
    visit(entry);
  }
}

uint64_t hash_of(Tracker::Stack stack, size_t most_frames) {
  buffer::Seal hash(0);
  for_each_entry(stack, most_frames, [&](ProfileEntry entry) { hash.add(entry.word()); });
  return hash.entry().payload();
}

// Reading the real clock would be a sixth of the cost of recording a block, so this uses the BurstClock. That
// lags slightly, so the times of blocks and of peaks, which are compared, must all come from here.
int64_t time_of_call() { return this_thread != nullptr ? this_thread->burst_clock.now() : clock::now(); }

uint64_t with_top(uint64_t vacancies, uint32_t top) { return ((vacancies >> 32) + 1) << 32 | top; }

void add_to(Tally& tally, uint64_t size, uint64_t weight) {
  tally.add(weight, weight == size ? Tally::kOneBlock : (weight * Tally::kOneBlock + size / 2) / size);
}

}  // namespace

void Tracker::use(AllocationRecord& record) {
  AllocationRecord* parents = std::exchange(record_, &record);
  header().allowance = AllocationRecord::kFullAllowance;
  header().sites_used = 1;
  header().family =
      parents != nullptr ? parents->header().family.load() : clock::now() ^ int64_t { connection.pid } << 30;
  if (parents == nullptr) return;
  header().generation = parents->header().generation + 1;
  header().pools = parents->header().pools.load();
  header().coverage = parents->header().coverage.load();
  copy_sites(*parents);
  for (Row row = 0; row < rows_used_ && rows_.reach(row); ++row) {
    if (record.blocks.reach(row)) {
      if (rows_[row].hidden_address != 0) publish(row, 0, connection.pid);
    } else {
      header().ran_out_of_room = true;
    }
  }
}

// A site's stack never changes, so the child can copy the parent's sites while the parent runs.
void Tracker::copy_sites(AllocationRecord& from) {
  for (uint32_t site = 1; site < sites_used_ && from.sites.reach(site) && record_->sites.reach(site);
       ++site) {
    const SiteRow& row = from.sites[site];
    const size_t end = size_t{row.first_entry} + row.entry_count;
    if (!from.entries.reach(end) || !record_->entries.reach(end)) continue;
    std::copy_n(&from.entries[end] - row.entry_count, row.entry_count,
                &record_->entries[end] - row.entry_count);
    SiteRow& copy = record_->sites[site];
    copy.hash = row.hash;
    copy.first_entry = row.first_entry;
    copy.entry_count = row.entry_count;
    header().sites_used.store(site + 1, std::memory_order_release);
  }
}

// How many frames a new site may have. Sites are never freed, so as their room runs out, new stacks are cut
// shorter, and more of them share a site.
size_t Tracker::frames_allowed() const {
  constexpr size_t kBytesOfSite = sizeof(SiteRow) + 4 * sizeof(HashIndex::Slot);
  const size_t used =
      entries_used_.load(kRelaxed) * sizeof(ProfileEntry) + sites_used_.load(kRelaxed) * kBytesOfSite;
  // Half of the room is for whole stacks. The other half is divided equally among kShortLengths.
  constexpr size_t kLengths = std::size(kShortLengths);
  const size_t part = used / (AllocationRecord::room_for_stacks(distance_) / (2 * kLengths));
  return part < kLengths ? kWhole : part < 2 * kLengths ? kShortLengths[part - kLengths] : 0;
}

[[gnu::always_inline]] inline std::optional<uint32_t> Tracker::find_site(uint64_t hash) const {
  const HashIndex::Slot* known = sites_by_hash_.find(
      hash, [&](uint32_t site) { return record_->sites.reach(site) && record_->sites[site].hash == hash; });
  return known != nullptr ? std::optional(HashIndex::row_of(*known)) : std::nullopt;
}

uint32_t Tracker::site_of(const CallStack& stack) {
  if (const SiteMemo::Site* known = stack.recall(); known != nullptr && record_->sites.reach(known->index) &&
                                                    record_->sites[known->index].hash == known->hash)
    return known->index;
  const Stack entries = stack.capture();
  const uint32_t site = intern(entries);
  // Where few blocks are sampled, the memo would not be worth its memory.
  if (site != 0 && AllocationRecord::is_dense(distance_))
    stack.remember(entries, {site, record_->sites[site].hash});
  return site;
}

uint32_t Tracker::intern(Stack stack) {
  if (const auto site = find_site(hash_of(stack, kWhole))) return *site;
  const size_t allowed = frames_allowed();
  if (allowed == kWhole) return add_site(stack, kWhole);
  header().has_shortened_stacks.store(true, kRelaxed);
  // A stack that was stored earlier at a greater length keeps that site.
  for (const size_t frames : kShortLengths) {
    if (const auto site = find_site(hash_of(stack, frames))) return *site;
    if (frames == allowed) return add_site(stack, frames);
  }
  return 0;
}

// Two threads may add the same stack at once. The duplicate site is harmless.
uint32_t Tracker::add_site(Stack stack, size_t most_frames) {
  size_t count = 0;
  for_each_entry(stack, most_frames, [&](ProfileEntry) { ++count; });
  const uint64_t end = entries_used_.fetch_add(count) + count;
  if (!record_->entries.reach(end)) return 0;
  const uint64_t site = sites_used_.fetch_add(1);
  if (!record_->sites.reach(site)) return 0;
  ProfileEntry* next = &record_->entries[end] - count;
  for_each_entry(stack, most_frames, [&](ProfileEntry entry) { *next++ = entry; });
  const uint64_t hash = hash_of(stack, most_frames);
  SiteRow& row = record_->sites[site];
  row.hash = hash;
  row.first_entry = end - count;
  row.entry_count = count;
  raise<uint32_t>(header().sites_used, site + 1);
  sites_by_hash_.insert(hash, site);
  return site;
}

[[gnu::always_inline]] inline std::optional<Tracker::Row> Tracker::claim_row() {
  for (uint64_t top = vacancies_.load(); static_cast<uint32_t>(top) != 0;) {
    const Row row = static_cast<uint32_t>(top) - 1;
    if (vacancies_.compare_exchange_weak(top, with_top(top, rows_[row].contents.load(kRelaxed))))
      return record_->blocks.reach(row) ? std::optional(row) : std::nullopt;
  }
  const uint64_t row = rows_used_.fetch_add(1);
  return rows_.reach(row) && record_->blocks.reach(row) ? std::optional<Row>(row) : std::nullopt;
}

void Tracker::vacate(Row row) {
  rows_[row].hidden_address.store(0, kRelaxed);
  uint64_t top = vacancies_.load(kRelaxed);
  do {
    rows_[row].contents.store(static_cast<uint32_t>(top), std::memory_order_release);
  } while (!vacancies_.compare_exchange_weak(top, with_top(top, row + 1)));
}

void Tracker::publish(Row row, int64_t time, uint32_t tid) {
  const OwnRow& own = rows_[row];
  record_->blocks[row].fill({~own.hidden_address.load(kRelaxed), own.size(), time, own.site(), tid});
  raise(header().blocks_used, row + 1);
  header().live_bytes.fetch_add(static_cast<int64_t>(buffer::sample_weight(own.size(), distance_)), kRelaxed);
}

void Tracker::change_filter(uintptr_t address, int change) const {
  // When every block is sampled, every free is looked up, and the filter is not used.
  if (distance_ != buffer::kEveryBlock) count_in_filter(address, change);
}

void Tracker::add(uintptr_t address, uint64_t size, const void* frame) {
  rows_by_address_.prefetch(address);
  const CallStack stack(frame);
  add_at(site_of(stack), address, size, stack.tid());
}

void Tracker::add_at(uint32_t site, uintptr_t address, uint64_t size, uint32_t tid) {
  // If the address is still in the index, its last block was freed by a function that gyre does not wrap.
  if (const auto stale = take(address)) retire(*stale, nullptr);
  const std::optional<Row> row = claim_row();
  if (!row) return header().ran_out_of_room.store(true, kRelaxed);
  size = std::clamp<uint64_t>(size, 1, AllocationRecord::kLargestSize);
  rows_[*row].contents.store(size << 24 | site, kRelaxed);
  rows_[*row].hidden_address.store(~address, std::memory_order_release);
  publish(*row, time_of_call(), tid);
  restore(*row);
}

Tracker::Row Tracker::take_row(uintptr_t address) {
  HashIndex::Slot* slot = rows_by_address_.find(
      address, [&](Row row) { return rows_[row].hidden_address.load(kRelaxed) == ~address; });
  if (slot == nullptr) return kNoRow;
  const Row row = HashIndex::row_of(*slot);
  if (row == kNoRow) return kNoRow;  // another thread has just freed the same block
  slot->store(0, std::memory_order_release);
  change_filter(address, -1);
  return row;
}

void Tracker::restore(Row row) {
  const uintptr_t address = ~rows_[row].hidden_address.load(kRelaxed);
  if (rows_by_address_.insert(address, row)) return change_filter(address, 1);
  // The index is full, so the block's free would be missed. It is recorded as freed now, lest it look like a
  // leak.
  header().ran_out_of_room.store(true, kRelaxed);
  retire(row, nullptr);
}

void Tracker::retire(Row row, const void* frame) {
  if (record_->blocks.reach(row)) {
    account_for_free(row, frame);
    // The row is cleared only after the free is logged. The collector reads the rows and then the log, so it
    // finds the block in at least one of them.
    record_->blocks[row].clear();
  }
  vacate(row);
}

void Tracker::account_for_free(Row row, const void* frame) {
  AllocationHeader& shared = header();
  const OwnRow& own = rows_[row];
  const uint64_t weight = buffer::sample_weight(own.size(), distance_);
  const int64_t live = shared.live_bytes.fetch_sub(static_cast<int64_t>(weight), kRelaxed);
  if (!is_recording()) return;
  if (raise(shared.peak_bytes, live)) raise(shared.peak_time, time_of_call());

  const BlockRow& block = record_->blocks[row];
  const int64_t start = block.time.load(kRelaxed);
  if (!has_room_in_log(start)) return add_to_site(row, weight);
  const bool has_room_for_stack = frames_allowed() == kWhole;
  if (!has_room_for_stack) shared.has_shortened_stacks.store(true, kRelaxed);
  const uint32_t freeing_site = frame != nullptr && has_room_for_stack ? site_of(CallStack(frame)) : 0;
  const buffer::FreedBlock freed{
      ~own.hidden_address.load(kRelaxed), own.size(), start, time_of_call(), own.site(), freeing_site};
  buffer::RecordRing::Writer writer =
      record_->log().reserve(block.tid.load(kRelaxed), buffer::RecordKind::kOther, sizeof freed / 8);
  writer.put_bytes({reinterpret_cast<const char*>(&freed), sizeof freed});
  writer.publish();
}

// Blocks that were live at the collector's last poll shape the memory timeline, so they may use the whole
// log. Younger ones are logged only within the collector's allowance.
bool Tracker::has_room_in_log(int64_t start) const {
  const AllocationHeader& shared = header();
  // Read before the position, which it could otherwise have passed.
  const uint64_t consumed = shared.log_consumed.load(std::memory_order_acquire);
  const uint64_t position = record_->log().position();
  if (start > shared.last_poll.load(kRelaxed) && position >= shared.allowance.load(kRelaxed)) return false;
  // Several writers can pass this check at once, so an eighth of the log is kept free for them.
  return position - consumed < record_->log().capacity() / 8 * 7;
}

// Adds a freed block that the log has no room for to its site's totals.
void Tracker::add_to_site(Row row, uint64_t weight) {
  AllocationHeader& shared = header();
  const OwnRow& own = rows_[row];
  const BlockRow& block = record_->blocks[row];
  SiteRow& site = record_->sites[record_->sites.reach(own.site()) ? own.site() : 0];
  site.last_tid.store(block.tid.load(kRelaxed), kRelaxed);
  const int64_t start = block.time.load(kRelaxed);
  if (start > shared.window_start.load(kRelaxed)) add_to(site.unlogged, own.size(), weight);
  if (const int64_t peak = shared.peak_time.load(kRelaxed); start <= peak) {
    if (raise(site.peak_time, peak)) site.at_peak.bytes = site.at_peak.blocks = 0;
    add_to(site.at_peak, own.size(), weight);
  }
  shared.note_unlogged();
}

}  // namespace gyre::agent::allocations
