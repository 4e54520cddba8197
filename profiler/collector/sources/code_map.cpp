#include "profiler/collector/sources/code_map.h"

#include "platform/signal_safe/clock.h"

namespace gyre::collector {

void CodeMap::add(const proc::Mapping& mapping) {
  is_told_ = true;
  if (mapping.end <= mapping.start) return;
  for (auto next = regions_.upper_bound(mapping.start);
       next != regions_.end() && next->second.mapping.start < mapping.end;) {
    Region old = std::move(next->second);
    next = regions_.erase(next);
    if (old.mapping.start < mapping.start) (regions_[mapping.start] = old).mapping.end = mapping.start;
    if (old.mapping.end <= mapping.end) continue;
    old.mapping.offset += mapping.end - old.mapping.start;
    old.mapping.start = mapping.end;
    regions_[old.mapping.end] = old;
  }
  Region& region = regions_[mapping.end] = {mapping};
  region.mapping.deleted |= proc::remove_deleted_mark(region.mapping.path);
  region.placed = files_.place(region.mapping);
}

void CodeMap::copy_from(const CodeMap& parent) {
  regions_ = parent.regions_;
  for (auto& [end, region] : regions_) region.place = {};  // the ids are the parent's
  is_told_ = parent.is_told_;
  is_stale_ = parent.is_stale_;
  files_.inherit_from(parent.files_);
}

void CodeMap::note_unload() { is_stale_ = !is_told_; }

void CodeMap::read_mappings() {
  std::vector<proc::Mapping> mappings;
  if (leaving_since_ == INT64_MAX) mappings = proc::mappings(pid_);
  // Of a process that has ended, what was seen last is the best there is.
  const bool has_ended = mappings.empty();
  if (!has_ended) files_.find_executable();
  if (has_ended) mappings = files_.last_mappings();
  std::map<uintptr_t, Region> known = has_ended ? regions_ : std::exchange(regions_, {});
  for (proc::Mapping& mapping : mappings) {
    if (!mapping.executable || region_at(mapping.start) != nullptr) continue;
    const auto old = known.find(mapping.end);
    const auto identity = [](const proc::Mapping& one) {
      return std::tie(one.start, one.offset, one.inode, one.path);
    };
    const bool is_same =
        !is_stale_ && old != known.end() && identity(old->second.mapping) == identity(mapping);
    const uintptr_t end = mapping.end;
    regions_.emplace(end, is_same ? std::move(old->second) : Region{std::move(mapping)});
  }
  is_stale_ = false;
}

// Reading the mappings of a large process takes milliseconds. So after a burst it gets a twentieth of the
// time.
void CodeMap::search() {
  constexpr int64_t kBurst = clock::kSecond;
  constexpr int kFraction = 20;
  const int64_t now = clock::now();
  if (searches_paid_at_ > now + kBurst) return;
  const int64_t cpu_time = clock::thread_cpu_time();
  read_mappings();
  searches_paid_at_ = std::max(searches_paid_at_, now) + kFraction * (clock::thread_cpu_time() - cpu_time);
}

CodeMap::Region* CodeMap::region_at(uintptr_t address) {
  const auto next = regions_.upper_bound(address);
  return next != regions_.end() && next->second.mapping.start <= address ? &next->second : nullptr;
}

stacks::Code::Place CodeMap::place_of(const PlacedModule& placed) {
  if (placed.module == nullptr) return {.is_code = true};
  const size_t index = std::ranges::find(modules_, placed) - modules_.begin();
  if (index == UINT16_MAX) return {.is_code = true};
  if (index == modules_.size()) modules_.push_back(placed);
  return {true, static_cast<uint16_t>(index + 1), placed.module->unwind_rules(),
          placed.start - placed.module->first_address()};
}

std::vector<uint16_t> CodeMap::take_all_modules() {
  std::vector<uint16_t> ids;
  if (std::exchange(regions_taken_, regions_.size()) == regions_.size()) return ids;
  for (const auto& [end, region] : regions_) {
    if (const uint16_t id = region.mapping.inode == 0 ? 0 : find(end - 1, false).module) ids.push_back(id);
  }
  return ids;
}

stacks::Code::Place CodeMap::find(uintptr_t address, bool may_search) {
  if (is_stale_) read_mappings();
  Region* region = region_at(address);
  if (region == nullptr && may_search && !is_told_) {
    search();
    region = region_at(address);
  }
  if (region == nullptr) return {};
  if (!region->placed) region->placed = files_.place(region->mapping);
  if (!region->place.is_code) region->place = place_of(*region->placed);
  return region->place;
}

}  // namespace gyre::collector
