#include "profiler/collector/streamer/profile_streamer.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <numeric>
#include <thread>

#include "platform/signal_safe/clock.h"
#include "profiler/collector/streamer/allocation_markers.h"

namespace gyre::collector {
namespace {

constexpr int kGeckoVersion = 36;
constexpr int kFormat = 1;
// Rows beyond one a span. Firefox Profiler must hold the whole file in one JavaScript string.
constexpr int64_t kWaitRowBudget = 1'000'000;
constexpr int64_t kWorkRowBudget = 8'000'000;
// Threads and processes that did nothing are listed, unless there are too many to look through.
constexpr size_t kMostEmptyThreads = 64;

// The largest number of rows per span that keeps their total within the budget. So the longest are thinned
// first.
int64_t most_rows_per_span(std::vector<int64_t> rows, int64_t budget) {
  std::ranges::sort(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto fair_share = budget / static_cast<int64_t>(rows.size() - i);
    if (rows[i] > fair_share) return std::max<int64_t>(fair_share, 1);
    budget -= rows[i];
  }
  return INT64_MAX;
}

RowPlan plan_rows(const Snapshot& snapshot, int64_t interval) {
  RowPlan plan{snapshot.window, interval, 0, 0};
  std::vector<int64_t> waits;
  std::vector<int64_t> work;
  for (const auto& segment : snapshot.segments) {
    for (const auto& [serial, track] : segment->tracks) {
      for (const Span& whole : track.spans) {
        const auto span = plan.clip(whole);
        if (span && span->duration > interval)
          (span->is_wait() ? waits : work).push_back(span->duration / interval);
      }
    }
  }
  plan.most_rows_of_wait = most_rows_per_span(std::move(waits), kWaitRowBudget);
  plan.most_rows_of_work = most_rows_per_span(std::move(work), kWorkRowBudget);
  return plan;
}

bool is_empty(const Snapshot::Thread& thread) {
  return thread.open_spans.empty() && std::ranges::all_of(thread.parts, [](const Snapshot::Part& part) {
           return part.track->spans.empty() && part.track->markers.empty();
         });
}

class ProfileStreamer {
 public:
  ProfileStreamer(const Snapshot& snapshot, const RecordingFacts& facts, OutputFile& file)
      : snapshot_(snapshot), facts_(facts), json_(file), plan_(plan_rows(snapshot, facts.interval)) {
    timespec wall{};
    clock_gettime(CLOCK_REALTIME, &wall);
    start_since_epoch_ = {clock::from_timespec(wall) - clock::now() + snapshot.window.from};
    summary_.losses = snapshot.losses;
  }

  // The tables that threads refer to come after them, and `meta` last, so that one pass is enough.
  Summary write() {
    std::vector<const Snapshot::Process*> processes;
    for (const Snapshot::Process& process : snapshot_.processes) {
      // Between a fork and its exec there is seldom anything to see.
      if (!process.info.replaced || has_allocations(process.info) ||
          !std::ranges::all_of(process.threads, is_empty))
        processes.push_back(&process);
    }
    const Snapshot::Process nobody{};
    if (processes.empty()) processes.push_back(&nobody);
    json_.object([&] {
      write_process(*processes.front());
      json_.key("processes").array([&] {
        for (const Snapshot::Process* process : std::span(processes).subspan(1))
          json_.object([&] { write_child(*process); });
      });
      json_.key("meta").object([&] { write_meta(processes.front()->info); });
    });
    return std::move(summary_);
  }

 private:
  std::optional<gecko::Milliseconds> end_time(int64_t end) const {
    return end == 0 || end > plan_.window.to ? std::nullopt : std::optional(plan_.since_start(end));
  }

  void write_child(const Snapshot::Process& process) {
    write_process(process);
    json_.key("processes").row();
    json_.key("meta").object([&] {
      write_process_meta(process.info);
      json_.key("markerSchema").row();
    });
  }

  void write_process(const Snapshot::Process& process) {
    ProcessCatalogue catalogue;
    if (process.info.generated_code) {
      process.info.generated_code->with_symbols(
          [](symbols::JitSymbols& symbols) { symbols.poll(clock::now()); });
    }
    const int image = images_written_[process.info.pid]++;
    const bool lists_empty =
        static_cast<size_t>(std::ranges::count_if(process.threads, is_empty)) <= kMostEmptyThreads;
    json_.key("threads").array([&] {
      for (const Snapshot::Thread& thread : process.threads) {
        if (!thread.info.is_main && !lists_empty && is_empty(thread)) continue;
        json_.object([&] { write_thread(process.info, image, thread, catalogue); });
      }
    });
    json_.key("counters").array([&] {
      if (process.threads.empty()) return;
      for (const Level::Kind kind : {Level::kRss, Level::kUss, Level::kEnergy, Level::kLiveBytes})
        write_counter(process, kind);
    });
    catalogue.write(json_);
    json_.key("pausedRanges").row();
    summary_.processes += image == 0 ? 1 : 0;
  }

  // The viewer needs ids that are unique in the file.
  void write_id(std::string_view key, pid_t id, int uses) {
    uses == 0 ? json_.member(key, id) : json_.member(key, fmt::format("{}.{}", id, uses));
  }

  void write_thread(const ProcessInfo& process, int image, const Snapshot::Thread& thread,
                    ProcessCatalogue& catalogue) {
    json_.member("name", thread.info.is_main ? "GeckoMain" : thread.info.name);
    json_.member("gyreName", thread.info.name);
    json_.member("processName", process.name);
    json_.member("processType", "default");
    write_id("pid", process.pid, image);
    write_id("tid", thread.info.tid, threads_written_[thread.info.tid]++);
    json_.member("registerTime", plan_.since_start(thread.info.start));
    json_.member("unregisterTime", end_time(thread.info.end));
    if (thread.info.is_main) write_allocation_owner(json_, process);
    ThreadStreamer streamer(json_, plan_, thread, catalogue_, catalogue, process.generated_code.get(),
                            summary_);
    streamer.write_samples();
    streamer.write_markers(process, allocation_budget_);
    streamer.write_tables();
    ++summary_.threads;
  }

  // Rows are differences, and the viewer ignores the first.
  void write_counter(const Snapshot::Process& process, Level::Kind kind) {
    struct Description {
      const char* name;
      const char* category;
      const char* text;
    };
    static constexpr Description kDescriptions[] = {
        {"RSS", "Memory", "Resident memory"},
        {"USS", "Memory", "Resident memory that no other process shares"},
        {"CPU package", "power", "Energy used by the whole machine's processors"},
        {"Live bytes", "Memory", "Memory that has been allocated and not freed"}};
    constexpr double kPicowattHoursPerMicrojoule = 1e6 / 3600;
    std::vector<Level> levels;
    for (const auto& [segment, track] : process.threads.front().parts) {
      std::ranges::copy_if(track->levels, std::back_inserter(levels), [&](const Level& level) {
        return level.kind == kind && plan_.window.holds(level.time);
      });
    }
    if (levels.empty()) return;
    json_.object([&] {
      json_.member("name", kDescriptions[kind].name);
      json_.member("category", kDescriptions[kind].category);
      json_.member("description", kDescriptions[kind].text);
      json_.key("samples").table({"time", "count"}, [&] {
        json_.row(plan_.since_start(levels.front().time - clock::kMicrosecond), 0);
        uint64_t last = kind == Level::kEnergy ? levels.front().value : 0;
        for (const Level& level : levels) {
          const auto change = static_cast<int64_t>(level.value - std::exchange(last, level.value));
          json_.row(plan_.since_start(level.time),
                    kind == Level::kEnergy ? std::llround(change * kPicowattHoursPerMicrojoule) : change);
        }
        // Only changes are recorded, and the viewer draws nothing after the last row.
        const int64_t end = std::min(process.info.end != 0 ? process.info.end : INT64_MAX, plan_.window.to);
        if (kind != Level::kEnergy && end > levels.back().time) json_.row(plan_.since_start(end), 0);
      });
    });
  }

  void write_process_meta(const ProcessInfo& process) {
    json_.member("version", kGeckoVersion);
    json_.member("startTime", start_since_epoch_);
    json_.member("shutdownTime", end_time(process.end));
    json_.member("interval", facts_.interval / 1e6);
  }

  void write_meta(const ProcessInfo& first) {
    utsname system{};
    uname(&system);
    write_process_meta(first);
    json_.member("product", facts_.command);
    json_.member("profilingStartTime", 0);
    json_.member("profilingEndTime", plan_.since_start(plan_.window.to));
    json_.member("processType", 0);
    json_.member("stackwalk", 1);
    json_.member("presymbolicated", true);
    json_.member("oscpu", fmt::format("{} {}", system.sysname, system.machine));
    json_.member("abi", fmt::format("{}-gcc3", system.machine));
    json_.member("logicalCPUs", std::thread::hardware_concurrency());
    json_.key("sampleUnits").object([&] {
      json_.member("time", "ms");
      json_.member("eventDelay", "ms");
      json_.member("threadCPUDelta", "ns");
    });
    json_.key("categories").array([&] { catalogue_.write_categories(json_); });
    json_.key("markerSchema").array([&] { catalogue_.write_marker_schemas(json_); });
    json_.key("gyre").object([&] { write_own_meta(); });
    json_.key("extra").array([&] { json_.object([&] { write_extra(); }); });
    json_.key("extensions").table({"id", "name", "baseURL"}, [&] { write_information_panel(); });
  }

  void write_own_meta() {
    json_.member("format", kFormat);
    json_.member("version", GYRE_VERSION);
    json_.member("clock", facts_.clock);
    json_.member("requestedInterval", facts_.requested_interval / 1e6);
    json_.member("recording", fmt::format("{:016x}", facts_.id));
    json_.member("windowStart", gecko::Milliseconds{std::max<int64_t>(plan_.window.from - facts_.start, 0)});
    json_.key("losses").object([&] {
      for (int cause = 0; cause < Loss::kCauses; ++cause)
        json_.member(key_of(static_cast<Loss::Cause>(cause)), summary_.losses[cause]);
    });
    json_.key("notes").array([&] {
      for (const std::string& note : facts_.notes) json_.value(note);
    });
  }

  // The viewer drops `extra` from a Gecko profile. The list of extensions is the one place in its
  // information panel that takes free lines of text, and it needs a URL for each.
  void write_information_panel() {
    const auto line = [&](const std::string& text) { json_.row("gyre", text, "about:blank"); };
    line(fmt::format("gyre {}, on the {} clock", GYRE_VERSION, facts_.clock));
    for (const std::string& loss : describe_each(summary_.losses)) line("gyre lost: " + loss);
    for (const std::string& note : facts_.notes) line("gyre note: " + note);
  }

  void write_extra() {
    const auto entry = [&](std::string_view label, const std::string& text) {
      json_.object([&] {
        json_.member("label", label);
        json_.member("format", "string");
        json_.member("value", text);
      });
    };
    json_.member("label", "gyre");
    json_.key("entries").array([&] {
      entry("Clock", facts_.clock);
      for (const std::string& loss : describe_each(summary_.losses)) entry("Lost", loss);
      for (const std::string& note : facts_.notes) entry("Note", note);
    });
  }

  const Snapshot& snapshot_;
  const RecordingFacts& facts_;
  gecko::Writer json_;
  const RowPlan plan_;
  const size_t allocation_budget_ = allocation_budget(snapshot_);
  gecko::Milliseconds start_since_epoch_{};
  FileCatalogue catalogue_;
  Summary summary_;
  absl::flat_hash_map<pid_t, int> images_written_;
  absl::flat_hash_map<pid_t, int> threads_written_;
};

}  // namespace

Summary stream_profile(const Snapshot& snapshot, const RecordingFacts& facts, OutputFile& file) {
  return ProfileStreamer(snapshot, facts, file).write();
}

}  // namespace gyre::collector
