#include "profiler/collector/sources/allocation_reader.h"

#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

#include "platform/signal_safe/clock.h"
#include "profiler/buffer/stack_encoder.h"
#include "profiler/collector/sources/own_allocator.h"

namespace gyre::collector {
namespace {

using buffer::AllocationHeader;
using buffer::AllocationRecord;
using buffer::Tally;

constexpr size_t kMostLifetimes = 100'000;
constexpr int64_t kBriefBlocksPerSecond = 20'000;
constexpr uint64_t kMadeUpAddress = 8;
constexpr uint64_t kUnbelievableBytes = uint64_t{1} << 50;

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

// The first run of rows from `first` on that the file has pages for. Reading a hole would fill it, so no
// count is believed further. A child of a fork has holes where its parent's rows were vacant.
AllocationReader::Rows AllocationReader::written_rows(size_t table, size_t row_bytes, Rows claimed) const {
  const off_t start = lseek(file_.get(), table + claimed.first * row_bytes, SEEK_DATA);
  const off_t end = start < 0 ? start : lseek(file_.get(), start, SEEK_HOLE);
  if (end < 0) return {claimed.end, claimed.end};
  return {std::min((start - table) / row_bytes, claimed.end),
          std::min((end - table) / row_bytes, claimed.end)};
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
  const size_t claimed = record_.header().blocks_used;
  size_t run_end = 0;
  for (size_t index = 0; index < claimed; ++index) {
    if (index == run_end) {
      const Rows run = written_rows(AllocationRecord::kBlocksAt, sizeof(buffer::BlockRow), {index, claimed});
      index = run.first;
      run_end = run.end;
    }
    if (index >= run_end || !record_.blocks.reach(index)) return;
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

// The peak may move at any moment.
void AllocationReader::keep_freed(const Lifetime& lifetime, int64_t window_end) {
  freed_.add(lifetime, {window_start_, record_.header().peak_time, window_end});
}

void AllocationReader::know_all_sites() {
  const size_t claimed = std::min<size_t>(
      record_.header().sites_used, AllocationRecord::room_for_stacks(distance_) / sizeof(buffer::SiteRow));
  if (claimed <= sites_.size()) return;
  const Rows run =
      written_rows(AllocationRecord::kSitesAt, sizeof(buffer::SiteRow), {sites_.size(), claimed});
  if (run.first == sites_.size()) sites_.resize(run.end);
}

template <class Visit>
void AllocationReader::drain_log(int64_t window_end, Visit visit) {
  know_all_sites();
  log_reader_->drain([&](const buffer::Record& record) {
    buffer::FreedBlock block{};
    if (record.body.size_bytes() != sizeof block) return;
    std::memcpy(&block, record.body.data(), sizeof block);
    if (block.start < 0 || block.end < block.start || block.end == Lifetime::kLive) return;
    if (block.site < sites_.size()) sites_[block.site].freeing_site = block.freeing_site;
    const Lifetime lifetime = weigh({block.start, block.end, block.address, block.size, 1, block.site,
                                     block.freeing_site, outer_id(record.tid)});
    visit(lifetime);
    keep_freed(lifetime, window_end);
  });
  record_.header().log_consumed = log_reader_->position();
}

// What the sites' totals have grown by. It has no times yet.
std::vector<Lifetime> AllocationReader::read_turnover() {
  // A site that comes after this sets the flag again.
  record_.header().has_new_unlogged = false;
  know_all_sites();
  std::vector<Lifetime> turnover;
  for (uint32_t index = 0; index < sites_.size() && record_.sites.reach(index); ++index) {
    const buffer::SiteRow& row = record_.sites[index];
    Site& site = sites_[index];
    // These are written last, so the totals that are read next include them.
    site.peak_time = row.peak_time;
    site.blocks_at_peak = row.at_peak.blocks;
    site.bytes_at_peak = row.at_peak.bytes;
    const uint64_t total = row.unlogged.bytes;
    const uint64_t blocks = row.unlogged.blocks;
    site.tid = outer_id(row.last_tid);
    const uint64_t bytes = total - std::exchange(site.bytes, total);
    if (bytes == 0 || bytes >= kUnbelievableBytes) continue;
    const double count = static_cast<double>(blocks - std::exchange(site.blocks, blocks)) / Tally::kOneBlock;
    turnover.push_back({0, 0, 0, bytes, count, index, site.freeing_site, site.tid});
  }
  return turnover;
}

void AllocationReader::keep_turnover(const std::vector<Lifetime>& turnover, int64_t until,
                                     int64_t window_end) {
  const int64_t since = std::exchange(last_turnover_, std::max(last_turnover_, until));
  for (Lifetime lifetime : turnover) {
    lifetime.start = since;
    lifetime.end = last_turnover_;
    keep_freed(lifetime, window_end);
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
  if (header.coverage != AllocationHeader::kUnknown &&
      header.coverage != AllocationHeader::kAllocatorInProgram &&
      !std::exchange(has_read_executable_, true)) {
    if (const auto function = own_allocator_of(process_.files.executable())) {
      notes_.add("hidden allocator", fmt::format("some allocations of process {} are not recorded: its "
                                                 "executable has its own {}, where gyre cannot reach it",
                                                 process_.pid(), *function));
    }
  }
  if (header.has_shortened_stacks) {
    notes_.add("allocation stacks",
               fmt::format("the allocations of process {} have too many different stacks for {} MiB: new "
                           "ones lose their labels, then their outer frames, and frees lose their stacks",
                           process_.pid(), AllocationRecord::room_for_stacks(distance_) >> 20));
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
  drain_log(0, [](const Lifetime&) {});
  const std::vector<Lifetime> turnover = header.has_new_unlogged ? read_turnover() : std::vector<Lifetime>();
  keep_turnover(turnover, clock::now(), 0);  // some of it is later than `now`

  const uint64_t earned = (now - std::exchange(last_poll_, now)) / (clock::kSecond / kBriefBlocksPerSecond) *
                          AllocationRecord::kLogRecordWords;
  const uint64_t position = log_reader_->position();
  header.allowance = std::min(std::max<uint64_t>(header.allowance, position) + earned,
                              position + AllocationRecord::kFullAllowance);
  header.last_poll = now;
}

void AllocationReader::begin_window(int64_t time) {
  window_start_ = time;
  record_.header().window_start = time;
  if (record_.header().peak_time < time) record_.header().peak_bytes = 0;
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

// Turns sites into stacks of the segment.
void AllocationReader::name_stacks(RecordDecoder& decoder, Allocations& allocations) {
  know_all_sites();
  const size_t sites = sites_.size();
  const uint32_t unknown = allocations.stacks.push(kNone, {Frame::kUnwindingFailed});
  std::vector<uint32_t> nodes(sites, kNone);
  std::vector<buffer::ProfileEntry> entries;
  const auto node_of = [&](uint32_t site) {
    if (site == 0) return allocations.stacks.push(kNone, {Frame::kFramesCut});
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
  AllocationHeader& header = record_.header();
  allocations->family = header.family % (uint64_t{1} << 52);  // a number that JSON can hold
  allocations->generation = header.generation;
  header.last_poll = clock::now();  // so the frees of the blocks in this file go to the log
  std::vector<Lifetime> rows;
  for_each_live_block([&](const Lifetime& block) {
    if (!process_.info->replaced || block.start != Lifetime::kInherited) rows.push_back(block);
  });
  // The process runs on, and a block that it has freed during the scan may be in the log as well.
  absl::flat_hash_set<std::pair<uint64_t, int64_t>> logged;
  drain_log(to, [&](const Lifetime& block) { logged.emplace(block.address, block.start); });
  keep_turnover(read_turnover(), to, to);
  take_notes();
  allocations->peak_time = peak_time();
  const Landmarks landmarks{window_start_, allocations->peak_time, to};
  Lifetimes live(kMostLifetimes);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i % 65536 == 0) process_.channel.header().heartbeat = clock::now();
    if (rows[i].start <= to && !logged.contains({rows[i].address, rows[i].start}))
      live.add(weigh(rows[i]), landmarks);
  }

  allocations->lifetimes = freed_.all();
  restore_peak(allocations->lifetimes, allocations->peak_time, to);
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
