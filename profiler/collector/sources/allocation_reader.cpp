#include "profiler/collector/sources/allocation_reader.h"

#include <fmt/format.h>
#include <unistd.h>

#include "platform/signal_safe/clock.h"
#include "profiler/collector/sources/own_allocator.h"

namespace gyre::collector {
namespace {

using buffer::AllocationHeader;
using buffer::AllocationRecord;
using buffer::Tally;

constexpr int64_t kBriefBlocksPerSecond = 20'000;

}  // namespace

std::shared_ptr<AllocationReader> AllocationReader::open(SourceContext& context,
                                                         std::shared_ptr<LiveProcess> process,
                                                         ChannelSource& channel, AllocationPool& pool,
                                                         UniqueFd file) {
  if (is_sealed_at(file, AllocationRecord::kFileBytes)) {
    auto reader =
        std::make_shared<AllocationReader>(context, std::move(process), channel, pool, std::move(file));
    if (reader->log_reader_) {
      reader->process_.waits.find_allocation = [weak = std::weak_ptr(reader)](uintptr_t address) {
        const auto alive = weak.lock();
        return alive ? alive->site_of_block_at(address) : std::vector<ModuleAddress>();
      };
      return reader;
    }
  }
  context.history.add_loss(Loss::kAllocationsMissing, 1, clock::now());
  context.notes.add(
      "allocation record",
      fmt::format("the allocations of process {} are not recorded: a limit on file sizes, memory or "
                  "descriptors left no room for their record",
                  channel.process().pid()));
  return nullptr;
}

AllocationReader::AllocationReader(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                   ChannelSource& channel, AllocationPool& pool, UniqueFd file)
    : Source(context, std::move(process)),
      file_(std::move(file)),
      channel_(channel),
      pool_(pool),
      distance_(pool.settings.allocation_distance),
      freed_(lifetime_budget()),
      last_poll_(process_.info->start),
      last_turnover_(process_.info->start) {
  if (record_.map(file_.get(), distance_)) log_reader_.emplace(record_.log());
}

size_t AllocationReader::lifetime_budget() const {
  const size_t whole = std::max<size_t>(pool_.settings.history_bytes / 2048, 2'000);
  return std::clamp<size_t>(whole / pool_.share_count(), AllocationPool::kLeastLifetimes, 100'000);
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

// The peak may move at any moment.
void AllocationReader::keep_freed(const Lifetime& lifetime, int64_t window_end) {
  if (pool_.keeps_totals() && lifetime.start != Lifetime::kInherited && lifetime.stack < site_count_)
    grown_to_hold(unreported_, lifetime.stack) += lifetime;
  freed_.add(lifetime, {window_start_, record_.header().peak_time, window_end});
}

void AllocationReader::know_all_sites() {
  const size_t claimed = std::min<size_t>(
      record_.header().sites_used, AllocationRecord::room_for_stacks(distance_) / sizeof(buffer::SiteRow));
  if (claimed <= site_count_) return;
  const Rows run = written_rows(AllocationRecord::kSitesAt, sizeof(buffer::SiteRow), {site_count_, claimed});
  if (run.first == site_count_) site_count_ = run.end;
}

void AllocationReader::drain_log(const Visit& visit) {
  know_all_sites();
  log_reader_->drain([&](const buffer::Record& record) {
    buffer::FreedBlock block{};
    if (record.body.size_bytes() != sizeof block) return;
    std::memcpy(&block, record.body.data(), sizeof block);
    if (block.start < 0 || block.end < block.start || block.end == Lifetime::kLive) return;
    if (block.site < site_count_) grown_to_hold(sites_, block.site).freeing_site = block.freeing_site;
    visit(weigh({block.start, block.end, block.address, block.size, 1, block.site, block.freeing_site,
                 outer_id(record.tid)}));
  });
  record_.header().log_consumed = log_reader_->position();
}

// What the sites' totals have grown by. It has no times yet.
std::vector<Lifetime> AllocationReader::read_turnover() {
  // A site that comes after this sets the flag again.
  record_.header().has_new_unlogged = false;
  know_all_sites();
  std::vector<Lifetime> turnover;
  for (uint32_t index = 0; index < site_count_ && record_.sites.reach(index); ++index) {
    const buffer::SiteRow& row = record_.sites[index];
    if (row.unlogged.bytes == 0 && row.at_peak.bytes == 0 && index >= sites_.size()) continue;
    Site& site = grown_to_hold(sites_, index);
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

void AllocationReader::record_levels(int64_t now) {
  const AllocationHeader& header = record_.header();
  const auto record = [&](int64_t time, int64_t bytes) {
    Segment& segment = history_.current();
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
    context_.notes.add("allocator",
                       fmt::format("the allocations of process {} are not recorded: its allocator is "
                                   "inside the executable, where gyre cannot reach it",
                                   process_.pid()));
  }
  if (header.coverage != AllocationHeader::kUnknown &&
      header.coverage != AllocationHeader::kAllocatorInProgram &&
      !std::exchange(has_read_executable_, true)) {
    // From 3.13 on, CPython has mimalloc in it whether or not it uses that.
    if (const auto function = own_allocator_of(process_.files.executable());
        function && !(function->starts_with("mi_") && header.pools != AllocationHeader::kNoPools)) {
      context_.notes.add("hidden allocator",
                         fmt::format("some allocations of process {} are not recorded: its "
                                     "executable has its own {}, where gyre cannot reach it",
                                     process_.pid(), *function));
    }
  }
  if (header.pools == AllocationHeader::kPoolsHidden) {
    context_.notes.add(
        "hidden pools",
        fmt::format("the objects of process {} are not recorded, only what it gets from malloc: "
                    "its interpreter has an allocator that gyre cannot reach",
                    process_.pid()));
  }
  if (header.has_shortened_stacks) {
    context_.notes.add(
        "allocation stacks",
        fmt::format("the allocations of process {} have too many different stacks for {} MiB: new "
                    "ones lose their labels, then their outer frames, and frees lose their stacks",
                    process_.pid(), AllocationRecord::room_for_stacks(distance_) >> 20));
  }
  if (header.ran_out_of_room) {
    context_.notes.add("allocation room",
                       fmt::format("some allocations of process {} are missing: their record could "
                                   "not grow",
                                   process_.pid()));
  }
}

void AllocationReader::drain() {
  const int64_t now = clock::now();
  AllocationHeader& header = record_.header();
  take_notes();
  if (header.coverage == AllocationHeader::kUnknown ||
      header.coverage == AllocationHeader::kAllocatorInProgram)
    return;
  // A library may be unloaded long before a file needs its name.
  if (const uint32_t sites = header.sites_used; sites != sites_with_modules_) {
    channel_.place_all_modules();
    sites_with_modules_ = sites;
  }
  if (now >= next_trim_ && !is_capturing_) {
    next_trim_ = now + clock::kSecond;
    freed_.drop_before(history_.oldest_time());
    if (peak_time() < history_.oldest_time()) header.peak_bytes = 0;
  }
  record_levels(process_.info->end != 0 ? std::min(now, process_.info->end) : now);
  if (is_capturing_) return;
  // Most processes of a tree allocate little, and take no share of the budget from those that allocate much.
  if (std::max<size_t>(freed_.all().size(), header.blocks_used) > AllocationPool::kLeastLifetimes)
    share_ = pool_.shares;
  freed_.set_budget(lifetime_budget());
  drain_log([&](const Lifetime& block) { keep_freed(block, 0); });
  const std::vector<Lifetime> turnover = header.has_new_unlogged ? read_turnover() : std::vector<Lifetime>();
  keep_turnover(turnover, clock::now(), 0);  // some of it is later than `now`

  const uint64_t earned = (now - std::exchange(last_poll_, now)) / (clock::kSecond / kBriefBlocksPerSecond) *
                          AllocationRecord::kLogRecordWords;
  const uint64_t position = log_reader_->position();
  header.allowance = std::min(std::max<uint64_t>(header.allowance, position) + earned,
                              position + AllocationRecord::kFullAllowance);
  header.last_poll = now;
}

void AllocationReader::end_process() {
  const auto last = process_.info->allocations = capture(process_.info->end);
  history_.current().track(process_.main_thread().info);
  if (last) history_.current().charge(last->bytes());
  if (!last) history_.add_loss(Loss::kAllocationsMissing, 1, process_.info->end);
}

void AllocationReader::begin_window(int64_t time) {
  window_start_ = time;
  record_.header().window_start = time;
  if (record_.header().peak_time < time) record_.header().peak_bytes = 0;
}

}  // namespace gyre::collector
