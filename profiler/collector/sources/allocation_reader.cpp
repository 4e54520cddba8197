#include "profiler/collector/sources/allocation_reader.h"

#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <ranges>

#include "platform/signal_safe/clock.h"
#include "profiler/buffer/stack_encoder.h"

namespace gyre::collector {
namespace {

using buffer::AllocationHeader;
using buffer::AllocationRecord;
using buffer::Tally;

constexpr size_t kMostLifetimes = 100'000;
constexpr int64_t kBriefBlocksPerSecond = 20'000;
constexpr uint64_t kMadeUpAddress = 8;

size_t budget_for(const Settings& settings) {
  return std::clamp<size_t>(settings.history_bytes / 8 / sizeof(Lifetime), 2'000, kMostLifetimes);
}

std::shared_ptr<Allocations> new_allocations() {
  static uint64_t serial = uint64_t{1} << 62;  // apart from those of the history's segments
  return std::make_shared<Allocations>(++serial);
}

}  // namespace

std::shared_ptr<AllocationReader> AllocationReader::open(UniqueFd file, LiveProcess& process,
                                                         const Settings& settings, Notes& notes) {
  // Unless it is sealed, the process could shrink it and kill this one with SIGBUS.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file.get(), &status) == 0 &&
      static_cast<size_t>(status.st_size) == AllocationRecord::kFileBytes) {
    auto reader = std::make_shared<AllocationReader>(std::move(file), process, settings, notes);
    if (reader->log_reader_) return reader;
  }
  notes.add("allocation record",
            fmt::format("the allocations of process {} are not recorded: a limit on file sizes, memory or "
                        "descriptors left no room for their record",
                        process.pid()));
  return nullptr;
}

AllocationReader::AllocationReader(UniqueFd file, LiveProcess& process, const Settings& settings,
                                   Notes& notes)
    : file_(std::move(file)),
      process_(process),
      distance_(settings.allocation_distance),
      notes_(notes),
      freed_(budget_for(settings)),
      last_poll_(process.info->start),
      last_turnover_(process.info->start) {
  if (record_.map(file_.get(), distance_)) log_reader_.emplace(record_.log());
}

bool AllocationReader::has_every_block() const {
  return distance_ == buffer::kEveryBlock && record_.header().coverage == AllocationHeader::kFromStart &&
         !record_.header().ran_out_of_room;
}

// Reading a hole of the file would fill it, so a count is believed only as far as the file has pages.
size_t AllocationReader::rows_in_use(uint32_t claimed, size_t row_bytes) const {
  struct stat status {};
  fstat(file_.get(), &status);
  return std::min<size_t>(claimed, status.st_blocks * 512 / row_bytes);
}

int64_t AllocationReader::peak_time() const {
  return process_.plausible(record_.header().peak_time, clock::now());
}

pid_t AllocationReader::outer_id(uint32_t tid) const {
  const auto own_id = static_cast<pid_t>(tid);
  if (process_.own_pid == process_.pid()) return own_id;
  const auto thread = process_.threads.find(own_id);
  return thread != process_.threads.end() ? thread->second.info->tid : process_.pid();
}

Lifetime AllocationReader::weigh(Lifetime lifetime) const {
  const uint64_t size = std::clamp<uint64_t>(lifetime.bytes, 1, AllocationRecord::kLargestSize);
  lifetime.bytes = buffer::sample_weight(size, distance_);
  lifetime.count = static_cast<double>(lifetime.bytes) / static_cast<double>(size);
  return lifetime;
}

template <class Visit>
void AllocationReader::for_each_live_block(Visit visit) {
  const size_t rows = rows_in_use(record_.header().blocks_used, sizeof(buffer::BlockRow));
  for (size_t index = 0; index < rows && record_.blocks.reach(index); ++index) {
    if (index % 65536 == 0) process_.channel.header().heartbeat = clock::now();
    const buffer::BlockRow& row = record_.blocks[index];
    const uint64_t address = row.address;
    if (address == 0) continue;
    const Lifetime block{row.time, Lifetime::kLive, address, row.size, 1, row.site, 0, outer_id(row.tid)};
    if (row.address == address && row.time == block.start && block.start >= 0 &&
        block.start < Lifetime::kLive)
      visit(block);
  }
}

template <class Visit>
void AllocationReader::drain_log(const Landmarks& landmarks, Visit visit) {
  const size_t sites = rows_in_use(record_.header().sites_used, sizeof(buffer::SiteRow));
  sites_.resize(std::max(sites_.size(), sites));
  log_reader_->drain([&](const buffer::Record& record) {
    buffer::FreedBlock block{};
    if (record.body.size_bytes() != sizeof block) return;
    std::memcpy(&block, record.body.data(), sizeof block);
    if (block.start < 0 || block.end < block.start || block.end == Lifetime::kLive) return;
    if (block.site < sites_.size()) sites_[block.site].freeing_site = block.freeing_site;
    const Lifetime lifetime = weigh({block.start, block.end, block.address, block.size, 1, block.site,
                                     block.freeing_site, outer_id(record.tid)});
    visit(lifetime);
    freed_.add(lifetime, landmarks);
  });
  record_.header().log_consumed = log_reader_->position();
}

void AllocationReader::read_turnover(const Landmarks& landmarks, int64_t until) {
  const int64_t since = std::exchange(last_turnover_, std::max(last_turnover_, until));
  if (!record_.header().has_new_unlogged.exchange(false)) return;
  for (uint32_t index = 0; index < sites_.size() && record_.sites.reach(index); ++index) {
    const buffer::SiteRow& row = record_.sites[index];
    Site& site = sites_[index];
    const uint64_t total = row.unlogged.bytes;
    const uint64_t bytes = total - std::exchange(site.bytes, total);
    if (bytes == 0 || bytes >> 50 != 0) continue;
    const uint64_t blocks = row.unlogged.blocks;
    const double count = static_cast<double>(blocks - std::exchange(site.blocks, blocks)) / Tally::kOneBlock;
    freed_.add({since, last_turnover_, 0, bytes, count, index, site.freeing_site, outer_id(row.last_tid)},
               landmarks);
  }
}

void AllocationReader::record_levels(History& history, int64_t now) {
  const AllocationHeader& header = record_.header();
  const auto record = [&](int64_t time, int64_t bytes) {
    Segment& segment = history.current();
    last_level_ = {time, static_cast<uint64_t>(std::max<int64_t>(bytes, 0)), Level::kLiveBytes};
    segment.append(segment.track(process_.main_thread().info).levels, last_level_);
  };
  if (const int64_t peak = peak_time(); peak > last_level_.time && peak < now && header.peak_bytes > 0)
    record(peak, header.peak_bytes);
  const int64_t live = header.live_bytes;
  if (static_cast<uint64_t>(live) != last_level_.value || last_level_.time <= window_start_ ||
      now - last_level_.time > clock::kSecond) {
    record(now, live);
  }
}

void AllocationReader::take_notes() {
  const AllocationHeader& header = record_.header();
  if (header.coverage == AllocationHeader::kAllocatorInProgram) {
    notes_.add("allocator", fmt::format("the allocations of process {} are not recorded: its allocator is "
                                        "inside the executable, where gyre cannot reach it",
                                        process_.pid()));
  }
  if (header.ran_out_of_room) {
    notes_.add("allocation room",
               fmt::format("some allocations of process {} are missing: their record could "
                           "not grow",
                           process_.pid()));
  }
}

void AllocationReader::poll(History& history, int64_t now) {
  AllocationHeader& header = record_.header();
  take_notes();
  if (header.coverage == AllocationHeader::kUnknown ||
      header.coverage == AllocationHeader::kAllocatorInProgram)
    return;
  // A library may be unloaded long before a file needs its name.
  while (modules_placed_ < process_.channel.header().modules.size()) process_.module(++modules_placed_);
  if (now >= next_trim_) {
    next_trim_ = now + clock::kSecond;
    freed_.drop_before(history.oldest_time());
    if (peak_time() < history.oldest_time()) header.peak_bytes = 0;
  }
  record_levels(history, process_.info->end != 0 ? std::min(now, process_.info->end) : now);
  const Landmarks landmarks{window_start_, peak_time(), 0};
  drain_log(landmarks, [](const Lifetime&) {});
  read_turnover(landmarks, now);

  const uint64_t earned = (now - std::exchange(last_poll_, now)) / (clock::kSecond / kBriefBlocksPerSecond) *
                          AllocationRecord::kLogRecordWords;
  const uint64_t position = log_reader_->position();
  header.allowance = std::min(std::max<uint64_t>(header.allowance, position) + earned,
                              position + AllocationRecord::kFullAllowance);
  header.last_poll = now;
}

void AllocationReader::begin_window(int64_t time) {
  window_start_ = time;
  if (record_.header().peak_time < time) record_.header().peak_bytes = 0;
}

// Takes out of each site's turnover the blocks that were live at the peak, and puts them there.
void AllocationReader::restore_peak(std::vector<Lifetime>& lifetimes, int64_t peak) {
  absl::flat_hash_map<uint32_t, Lifetime> at_peak;
  for (Lifetime& turnover : std::views::reverse(lifetimes)) {
    const uint32_t site = turnover.stack;
    if (!turnover.is_turnover() || turnover.end < peak || site >= sites_.size() || !record_.sites.reach(site))
      continue;
    const buffer::SiteRow& row = record_.sites[site];
    if (row.peak_time != peak) continue;
    const Lifetime none{peak, peak, kMadeUpAddress, 0, 0, site, turnover.freeing_stack, turnover.tid};
    Lifetime& moved = at_peak.try_emplace(site, none).first->second;
    const uint64_t bytes =
        std::min(turnover.bytes, std::max<uint64_t>(row.at_peak.bytes, moved.bytes) - moved.bytes);
    const double wanted = static_cast<double>(row.at_peak.blocks) / Tally::kOneBlock - moved.count;
    const double count = bytes == turnover.bytes ? turnover.count : std::clamp(wanted, 0.0, turnover.count);
    if (bytes == 0) continue;
    moved.bytes += bytes;
    moved.count += count;
    turnover.bytes -= bytes;
    turnover.count -= count;
  }
  for (const auto& [site, moved] : at_peak) lifetimes.push_back(moved);
  std::erase_if(lifetimes, [](const Lifetime& lifetime) { return lifetime.bytes == 0; });
}

// Turns sites into stacks of the segment.
void AllocationReader::name_stacks(RecordDecoder& decoder, Allocations& allocations) {
  const size_t sites = rows_in_use(record_.header().sites_used, sizeof(buffer::SiteRow));
  const uint32_t unknown = allocations.stacks.push(kNone, {Frame::kUnwindingFailed});
  std::vector<uint32_t> nodes(sites, kNone);
  std::vector<buffer::ProfileEntry> entries;
  const auto node_of = [&](uint32_t site) {
    if (site >= sites || !record_.sites.reach(site)) return unknown;
    if (nodes[site] != kNone) return nodes[site];
    if (site % 4096 == 0) process_.channel.header().heartbeat = clock::now();
    const size_t count = std::min<size_t>(record_.sites[site].entry_count, buffer::StackEncoder::kMaxEntries);
    const size_t end = record_.sites[site].first_entry + count;
    if (!record_.entries.reach(end)) return unknown;
    entries.assign(&record_.entries[end] - count, &record_.entries[end]);
    const uint32_t node = decoder.intern_stack(allocations.stacks, process_, entries, false);
    return nodes[site] = node == kNone ? unknown : node;
  };
  for (Lifetime& lifetime : allocations.lifetimes) {
    lifetime.stack = node_of(lifetime.stack);
    lifetime.freeing_stack = lifetime.freeing_stack == 0 ? kNone : node_of(lifetime.freeing_stack);
  }
  allocations.stacks.freeze(0);
}

std::shared_ptr<const Allocations> AllocationReader::capture(RecordDecoder& decoder, int64_t to) {
  const auto allocations = new_allocations();
  allocations->peak_time = peak_time();
  const Landmarks landmarks{window_start_, allocations->peak_time, to};
  std::vector<Lifetime> rows;
  for_each_live_block([&](const Lifetime& block) { rows.push_back(block); });
  // The process runs on, and a block that it has freed during the scan may be in the log as well.
  absl::flat_hash_set<std::pair<uint64_t, int64_t>> logged;
  drain_log(landmarks, [&](const Lifetime& block) { logged.emplace(block.address, block.start); });
  read_turnover(landmarks, to);
  Lifetimes live(kMostLifetimes);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i % 65536 == 0) process_.channel.header().heartbeat = clock::now();
    if (rows[i].start <= to && !logged.contains({rows[i].address, rows[i].start}))
      live.add(weigh(rows[i]), landmarks);
  }

  allocations->lifetimes = freed_.all();
  restore_peak(allocations->lifetimes, allocations->peak_time);
  allocations->lifetimes.insert(allocations->lifetimes.end(), live.all().begin(), live.all().end());
  name_stacks(decoder, *allocations);
  return allocations;
}

std::shared_ptr<const Allocations> AllocationReader::list_live_blocks(RecordDecoder& decoder) {
  const auto allocations = new_allocations();
  for_each_live_block([&](const Lifetime& block) { allocations->lifetimes.push_back(block); });
  name_stacks(decoder, *allocations);
  return allocations;
}

}  // namespace gyre::collector
