#include "profiler/collector/sources/counters.h"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>

#include "platform/cpu/architecture.h"
#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

using buffer::Tag;
using clock::kMillisecond;

constexpr int64_t kPeriod = 20 * kMillisecond;

std::optional<uint64_t> nth_number(const std::optional<std::string>& text, size_t index = 0) {
  const auto numbers = proc::numbers(text.value_or(""));
  return index < numbers.size() ? std::optional(numbers[index]) : std::nullopt;
}

// /proc/PID itself has no memory figures once the main thread has exited.
pid_t running_thread(const LiveProcess& process) {
  for (const auto& [own_tid, thread] : process.threads) {
    if (thread.info->end == 0 && thread.has_clock) return thread.info->tid;
  }
  return process.pid();
}

// The channel fills slowly, and would look like a leak of the program's.
uint64_t without_channel(uint64_t resident, const LiveProcess& process) {
  return resident - std::min(resident, cpu::page_start(process.channel.bytes_written()));
}

}  // namespace

Counters::Counters(const Settings& settings, RecordDecoder& decoder, Notes& notes)
    : settings_(settings), decoder_(decoder), notes_(notes) {
  if (settings.power) find_energy_zones();
}

// Zones nest, and some are listed twice under another driver, so only one of each package is summed.
void Counters::find_energy_zones() {
  std::map<std::string, EnergyZone> packages;
  std::map<std::string, EnergyZone> others;
  std::string cause = "it has no zones";
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(settings_.powercap_directory, error)) {
    const std::string zone = entry.path();
    if (std::ranges::count(entry.path().filename().string(), ':') > 1) continue;
    const auto energy = nth_number(proc::read_file(zone + "/energy_uj"));
    if (!energy && errno == EACCES) cause = "only root may read its counters";
    if (!energy) continue;
    const std::string name = proc::read_file(zone + "/name").value_or(zone);
    (name.starts_with("package") ? packages : others)[name] = {
        zone + "/energy_uj", nth_number(proc::read_file(zone + "/max_energy_range_uj")).value_or(0), *energy};
  }
  for (const auto& [name, zone] : packages.empty() ? others : packages) zones_.push_back(zone);
  if (zones_.empty()) {
    notes_.add("power", fmt::format("the power counter is not recorded: {}: {}", settings_.powercap_directory,
                                    error ? error.message() : cause));
  }
}

uint64_t Counters::read_energy() {
  for (EnergyZone& zone : zones_) {
    const uint64_t value = nth_number(proc::read_file(zone.path)).value_or(zone.last);
    energy_ += value >= zone.last ? value - zone.last : value + (std::max(zone.range, zone.last) - zone.last);
    zone.last = value;
  }
  return energy_;
}

void Counters::record(LiveProcess& process, Tag tag, uint64_t value, int64_t now) {
  const buffer::ProfileEntry body[] = {{Tag::kTime, now}, {tag, value}};
  decoder_.decode(process, {0, static_cast<uint32_t>(process.own_pid), buffer::RecordKind::kOther, body},
                  now);
}

// A steady value is repeated now and then, so that any window of the history has one.
void Counters::record_change(LiveProcess& process, LiveProcess::Gauge& gauge, Tag tag, uint64_t value,
                             int64_t now) {
  if (value == 0 || (value == gauge.value && now - gauge.recorded < 200 * kMillisecond)) return;
  gauge.value = value;
  gauge.recorded = now;
  record(process, tag, value, now);
}

void Counters::poll_uss(LiveProcess& process, int64_t now) {
  const int64_t start = clock::now();
  const auto totals = proc::read(process.pid(), running_thread(process), "smaps_rollup");
  const int error = errno;
  // The kernel walks the page tables for this, and holds up the process's mmap meanwhile.
  process.uss.next_read = now + std::max(5 * kPeriod, 100 * (clock::now() - start));
  if (!totals && proc::field(proc::read(process.pid(), "status").value_or(""), "VmSize")) {
    notes_.add("uss", fmt::format("the uss counter is not recorded for {}: {}", process.info->name,
                                  std::strerror(error)));
  }
  uint64_t kibibytes = 0;
  for (const char* key : {"Private_Clean", "Private_Dirty"}) {
    kibibytes += proc::number_in(totals.value_or(""), key);
  }
  record_change(process, process.uss, Tag::kUss, kibibytes << 10, now);
}

void Counters::poll(LiveProcess& process, bool is_first, int64_t now) {
  if (process.is_leaving) return;
  if (settings_.rss && now >= process.rss.next_read) {
    const uint64_t bytes =
        nth_number(proc::read(process.pid(), running_thread(process), "statm"), 1).value_or(0) *
        getpagesize();
    const uint64_t own = without_channel(bytes, process);
    const bool is_steady = std::max(own, process.rss.value) - std::min(own, process.rss.value) < 64 << 10;
    process.rss.next_read = now + (is_steady ? 5 : 1) * kPeriod;
    record_change(process, process.rss, Tag::kRss, own, now);
  }
  if (settings_.uss && now >= process.uss.next_read) poll_uss(process, now);
  if (is_first && !zones_.empty() && now >= next_energy_read_) {
    next_energy_read_ = now + kPeriod;
    record(process, Tag::kPower, read_energy(), now);
  }
}

}  // namespace gyre::collector
