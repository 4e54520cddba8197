#include "profiler/collector/sources/counters.h"

#include <fmt/format.h>

#include <cstring>
#include <filesystem>

#include "platform/cpu/architecture.h"
#include "profiler/collector/sources/activity.h"

namespace gyre::collector {
namespace {

constexpr int64_t kPeriod = 20 * clock::kMillisecond;
constexpr int64_t kSlowPeriod = 5 * kPeriod;
// A steady value is repeated this often, so that any window of the history has one.
constexpr int64_t kRepeatPeriod = 10 * kPeriod;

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

void add_level(History& history, LiveProcess& process, const Level& level) {
  Segment& segment = history.current();
  segment.append(segment.track(process.main_thread().info).levels, level);
}

class MemoryCounters : public Source {
 public:
  using Source::Source;

  void follow_state() override { rss_ = uss_ = {}; }

  void poll(int64_t now) override {
    if (process_.is_leaving()) return;
    if (context_.settings.rss && now >= rss_.next_read) poll_rss(now);
    if (context_.settings.uss && now >= uss_.next_read) poll_uss(now);
  }

  // A reading of USS can take so long that the next is due only once the process has become quiet.
  void poll_quiet(int64_t now) override {
    if (process_.is_leaving()) return;
    repeat(rss_, now);
    if (process_.cpu_time - cpu_time_at_uss_ < Activity::kLeastWork) {
      repeat(uss_, now);
    } else if (context_.settings.uss && now >= uss_.next_read) {
      poll_uss(now);
    }
  }

 private:
  struct Gauge {
    Level last = {};
    int64_t next_read = 0;
  };

  void repeat(Gauge& gauge, int64_t now) { record(gauge, {now, gauge.last.value, gauge.last.kind}); }

  void record(Gauge& gauge, const Level& level) {
    if (level.value != 0 &&
        (level.value != gauge.last.value || level.time - gauge.last.time >= kRepeatPeriod))
      add_level(history_, process_, gauge.last = level);
  }

  void poll_rss(int64_t now) {
    constexpr uint64_t kSmallChange = 64 << 10;
    const auto statm = proc::read(process_.pid(), running_thread(process_), "statm");
    uint64_t bytes = nth_number(statm, 1).value_or(0) * getpagesize();
    // The channel fills slowly, and would look like a leak of the program's.
    bytes -= std::min(bytes, cpu::page_start(process_.gyre_resident_bytes));
    const bool is_steady = std::max(bytes, rss_.last.value) - std::min(bytes, rss_.last.value) < kSmallChange;
    rss_.next_read = now + (is_steady ? kSlowPeriod : kPeriod);
    record(rss_, {now, bytes, Level::kRss});
  }

  void poll_uss(int64_t now) {
    const int64_t start = clock::now();
    cpu_time_at_uss_ = process_.cpu_time;
    const auto totals = proc::read(process_.pid(), running_thread(process_), "smaps_rollup");
    const int error = errno;
    // The kernel walks the page tables for this, and holds up the process's mmap meanwhile.
    uss_.next_read = now + std::max(kSlowPeriod, 100 * (clock::now() - start));
    if (!totals && proc::field(proc::read(process_.pid(), "status").value_or(""), "VmSize")) {
      context_.notes.add("uss", fmt::format("the uss counter is not recorded for {}: {}", process_.info->name,
                                            std::strerror(error)));
    }
    const auto kibibytes = [&](const char* key) { return proc::number_in(totals.value_or(""), key); };
    record(uss_, {now, (kibibytes("Private_Clean") + kibibytes("Private_Dirty")) << 10, Level::kUss});
  }

  Gauge rss_;
  Gauge uss_;
  int64_t cpu_time_at_uss_ = 0;
};

}  // namespace

std::shared_ptr<Source> make_memory_counters(SourceContext& context, std::shared_ptr<LiveProcess> process) {
  return std::make_shared<MemoryCounters>(context, std::move(process));
}

// Zones nest, and some are listed twice under another driver, so only one of each package is summed.
EnergyMeter::EnergyMeter(SourceContext& context) : history_(context.history) {
  if (!context.settings.power) return;
  std::map<std::string, EnergyZone> packages;
  std::map<std::string, EnergyZone> others;
  std::string cause = "it has no zones";
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(context.settings.powercap_directory, error)) {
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
    context.notes.add(
        "power", fmt::format("the power counter is not recorded: {}: {}", context.settings.powercap_directory,
                             error ? error.message() : cause));
  }
}

void EnergyMeter::poll(LiveProcess& process, int64_t now) {
  if (zones_.empty() || now < next_read_ || process.is_leaving()) return;
  next_read_ = now + kPeriod;
  for (EnergyZone& zone : zones_) {
    const uint64_t value = nth_number(proc::read_file(zone.path)).value_or(zone.last);
    energy_ += value >= zone.last ? value - zone.last : value + (std::max(zone.range, zone.last) - zone.last);
    zone.last = value;
  }
  add_level(history_, process, {now, energy_, Level::kEnergy});
}

}  // namespace gyre::collector
