#include "profiler/formats/gecko/reader.h"

#include <algorithm>
#include <numeric>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/formats/gecko/lock_waits.h"
#include "profiler/formats/gecko/markers.h"
#include "profiler/formats/gecko/processed_samples.h"
#include "profiler/formats/gecko/processed_tables.h"

namespace gyre::gecko {
namespace {

using model::File;
using model::Profile;
using model::Thread;

constexpr int kOldestVersion = 3;
constexpr int kNewestVersion = 36;
constexpr int kNewestProcessedVersion = 75;
constexpr double kForever = std::numeric_limits<double>::infinity();

std::string field(const RawThread& thread, std::string_view name, const std::string& otherwise = "") {
  const auto found = thread.fields.find(name);
  return found == thread.fields.end() || found->second.empty() ? otherwise : found->second;
}

bool is_time(double value) { return std::abs(value) < 1e15; }

// NaN for CPU cycles, which Firefox counts on Windows.
double nanoseconds_in(const std::string& unit) {
  if (unit == "ns") return 1;
  return unit == "µs" || unit == "us" ? 1e3 : kNull;
}

bool is_from_perf(const RawMeta& meta) {
  return meta.categories.size() == 2 && meta.categories[0].name == "User" &&
         meta.categories[1].name == "Kernel" && meta.interval == 1;
}

void add_facts(model::Process& process, model::Process& facts) {
  if (!facts.counters.empty()) process.counters = std::move(facts.counters);
  process.parent = std::move(facts.parent);
  process.command = std::move(facts.command);
  process.title = std::move(facts.title);
  process.exit_code = facts.exit_code;
  process.exit_signal = facts.exit_signal;
  process.cpu_ms = facts.cpu_ms;
  process.wall_ms = facts.wall_ms;
}

// Adds one file to a Profile.
class FileReader {
 public:
  FileReader(Destination& destination, const std::string& path, RawMeta meta)
      : destination_(destination),
        profile_(destination.profile),
        tables_(destination),
        meta_(std::move(meta)),
        file_(profile_.files.emplace_back()),
        first_thread_(profile_.threads.size()) {
    if (!is_processed() && meta_.version < kOldestVersion) {
      fail("{} has version {} of the Gecko format; gyre reads {} and later", path, meta_.version,
           kOldestVersion);
    }
    if (!(meta_.interval >= 1e-6 && meta_.interval <= 1e9))
      fail("{}: meta.interval is missing or out of range", path);
    file_ = {.path = path,
             .product = meta_.product,
             .interval = meta_.interval,
             .epoch = is_time(meta_.start_time) ? meta_.start_time : 0,
             .start = kForever,
             .end = -kForever,
             .losses = meta_.losses,
             .notes = meta_.notes,
             .recording = meta_.recording,
             .window_start = is_time(meta_.window_start) ? meta_.window_start : 0};
    const double version = is_processed() ? meta_.processed_version : meta_.version;
    if (const int newest = is_processed() ? kNewestProcessedVersion : kNewestVersion; version > newest) {
      file_.notes.push_back(
          fmt::format("The file has format version {}, and was read as version {}.", version, newest));
    }
  }

  void add_process(RawProcess& process) {
    std::optional<Processed> processed;
    if (is_processed()) {
      processed.emplace(process, destination_, file_);
    } else {
      tables_.begin_process(process, meta_.categories);
    }
    ThreadsByTid threads;
    auto index = static_cast<uint32_t>(profile_.threads.size());
    for (const RawThread& raw : process.threads)
      threads[std::strtod(field(raw, "tid").c_str(), nullptr)] = index++;
    const double offset = is_time(process.meta.start_time) ? process.meta.start_time - file_.epoch : 0;
    meta_.marker_schemas.merge(process.meta.marker_schemas);
    shift_readings(process.counters, offset);
    process.meta.program.counters = std::move(process.counters);
    if (!process.threads.empty()) facts_[profile_.threads.size()] = std::move(process.meta.program);
    for (; !process.threads.empty(); process.threads.pop_front()) {
      RawThread& raw = process.threads.front();
      try {
        Thread& thread = add_thread(raw);
        processed ? fill_processed(raw, *processed, threads, thread) : fill(raw, offset, threads, thread);
        cover(thread);
      } catch (const Error& error) {
        fail("{} is damaged: thread '{}': {}", file_.path, printable(field(raw, "name")), error.what());
      }
    }
    if (processed) processed->tables.finish();
  }

  void finish() {
    if (is_time(meta_.profiling_start) && is_time(meta_.profiling_end)) {
      file_.start = meta_.profiling_start;
      file_.end = std::max(meta_.profiling_start, meta_.profiling_end);
    } else if (file_.start > file_.end) {
      file_.start = file_.end = 0;
    }
    if (meta_.time_unit == "bytes") {  // a profile of a file's size
      file_.has_timeline = false;
      file_.start = file_.end = file_.interval = 0;
    }
    group_into_processes();
    for (auto& [thread, facts] : facts_)
      add_facts(profile_.processes[profile_.threads[thread].process], facts);
    if (is_from_perf(meta_)) measure_interval();
    for (size_t i = first_thread_; i < profile_.threads.size(); ++i) {
      for (model::Marker& marker : profile_.threads[i].markers) {
        if (std::isinf(marker.start)) marker.start = std::min(file_.start, marker.end);
        if (std::isinf(marker.end)) marker.end = std::max(file_.end, marker.start);
      }
    }
  }

 private:
  struct Processed {
    Processed(const RawProcess& process, Destination& destination, File& file)
        : tables(process, destination, file), samples(process, file) {}

    ProcessedTables tables;
    ProcessedSamples samples;
  };

  bool is_processed() const { return !std::isnan(meta_.processed_version); }

  Thread& add_thread(const RawThread& raw) {
    Thread& thread = profile_.threads.emplace_back();
    thread.file = profile_.files.size() - 1;
    thread.name = field(raw, "gyreName", field(raw, "name"));
    thread.tid = field(raw, "tid");
    stated_.push_back({.name = field(raw, "processName"),
                       .pid = field(raw, "pid"),
                       .serial = field(raw, "gyreProcess"),
                       .family = field(raw, "gyreFamily"),
                       .generation = std::strtod(field(raw, "gyreGeneration").c_str(), nullptr)});
    thread.is_main = field(raw, "name") == "GeckoMain" || field(raw, "isMainThread") == "1" ||
                     !stated_.back().serial.empty();
    return thread;
  }

  void fill(RawThread& raw, double offset, const ThreadsByTid& threads, Thread& thread) {
    thread.spans.packed.missing_stack = kNoStack;
    thread.spans.packed.first_stack = tables_.add_stacks(raw);
    thread.spans.packed.time_offset = offset;
    add_samples(raw, thread.spans.packed);
    std::vector<uint32_t> stacks(raw.markers.rows.size() > 0 ? raw.stacks.rows.size() : 0);
    std::iota(stacks.begin(), stacks.end(), thread.spans.packed.first_stack);
    read_markers(raw, {raw.strings, stacks}, destination_.tables, meta_.marker_schemas, threads,
                 profile_.threads.size() - 1, thread);
    read_holds(raw, tables_, thread);
  }

  void fill_processed(const RawThread& raw, Processed& processed, const ThreadsByTid& threads,
                      Thread& thread) {
    const uint32_t index = profile_.threads.size() - 1;
    const ThreadTables tables = processed.tables.add_stacks(raw);
    processed.samples.add_samples(raw, tables, thread);
    thread.spans.packed.ns_per_cpu_unit *= nanoseconds_in(meta_.cpu_unit);
    thread.spans.for_each(
        [&](const model::Span& sample) { cover(sample.time, sample.time + file_.interval); });
    read_markers(raw, tables, destination_.tables, meta_.marker_schemas, threads, index, thread);
    processed.samples.add_allocations(raw, tables, threads, index, thread);
  }

  // All but the samples, which are covered as they are read.
  void cover(const Thread& thread) {
    for (const model::Allocation& allocation : thread.allocations) cover(allocation.time, allocation.time);
    for (const std::vector<model::Amount>& amounts : thread.amounts) {
      for (const model::Amount& amount : amounts) cover(amount.time, amount.time + file_.interval);
    }
    if (thread.spans.size() > 0) return;
    for (const model::Marker& marker : thread.markers) {
      if (!marker.unfinished) cover(marker.start, marker.end);
    }
  }

  void add_samples(RawThread& raw, model::Spans::Packed& samples) {
    CheckedRows row(raw.samples, "samples");
    samples.stack_column = row.column("stack");
    samples.time_column = row.column("time");
    samples.cpu_column = row.optional_column("threadCPUDelta");
    samples.weight_column = row.optional_column("gyreWeight");
    bool has_cpu = false;
    while (row.next()) {
      if (!std::isnan(row[samples.stack_column]))
        row.index(row[samples.stack_column], raw.stacks.rows.size(), "stack");
      const double time = row.number(row[samples.time_column], "time") + samples.time_offset;
      cover(time, time + file_.interval);
      for (const int column : {samples.cpu_column, samples.weight_column}) {
        if (row[column] < 0 || std::isinf(row[column]))
          row.reject("its CPU time or its weight is out of range");
      }
      has_cpu |= !std::isnan(row[samples.cpu_column]);
    }
    samples.ns_per_cpu_unit = has_cpu ? nanoseconds_in(meta_.cpu_unit) : kNull;
    samples.rows = std::move(raw.samples.rows);
  }

  void cover(double start, double end) {
    file_.start = std::min(file_.start, start);
    file_.end = std::max(file_.end, end);
  }

  // A process is named on one of its threads, or else after its main thread.
  void group_into_processes() {
    absl::flat_hash_map<std::string, std::string> names;
    for (size_t i = 0; i < stated_.size(); ++i) {
      const Thread& thread = profile_.threads[first_thread_ + i];
      if (!stated_[i].name.empty()) names[stated_[i].pid] = stated_[i].name;
      if (thread.tid == stated_[i].pid) names.try_emplace(thread.tid, thread.name);
    }
    absl::flat_hash_map<std::pair<std::string, std::string>, uint32_t> indexes;
    for (size_t i = 0; i < stated_.size(); ++i) {
      model::Process& process = stated_[i];
      if (process.name.empty()) process.name = names[process.pid];
      const auto [entry, is_new] =
          indexes.try_emplace({process.pid, process.name}, profile_.processes.size());
      if (is_new) profile_.processes.push_back(process);
      if (!process.serial.empty()) profile_.processes[entry->second] = process;
      profile_.threads[first_thread_ + i].process = entry->second;
    }
  }

  // perf's script states 1 ms whatever the rate was.
  void measure_interval() {
    constexpr size_t kEnoughGaps = 100'000;
    std::vector<double> gaps;
    for (size_t i = first_thread_; i < profile_.threads.size(); ++i) {
      double previous = kForever;
      profile_.threads[i].spans.for_each([&](const model::Span& sample) {
        if (sample.time > previous && gaps.size() < kEnoughGaps) gaps.push_back(sample.time - previous);
        previous = sample.time;
      });
    }
    if (gaps.empty()) return;
    const auto median = gaps.begin() + gaps.size() / 2;
    std::ranges::nth_element(gaps, median);
    if (std::abs(*median - file_.interval) < 0.05) return;
    file_.interval = std::max(std::round(*median * 1e3), 1.0) / 1e3;
    file_.notes.push_back(fmt::format(
        "perf does not state its rate. Times assume {} ms, the median gap between samples.", file_.interval));
  }

  Destination& destination_;
  Profile& profile_;
  TableMerger tables_;
  RawMeta meta_;
  File& file_;
  size_t first_thread_;
  std::vector<model::Process> stated_;      // what each of the file's threads says of its process
  std::map<size_t, model::Process> facts_;  // what a process says of itself, by its first thread
};

void add_file(std::deque<RawProcess> processes, const std::string& name, Destination& destination) {
  FileReader reader(destination, name, processes.front().meta);
  for (RawProcess& process : processes) reader.add_process(process);
  reader.finish();
}

}  // namespace

void read_profile(json::JsonInput& input, Destination& destination) {
  add_file(parse_profile(input, nullptr), input.name(), destination);
}

void read_document(json::JsonInput& input, const json::Value& document, Destination& destination) {
  add_file(parse_profile(input, &document), input.name(), destination);
}

}  // namespace gyre::gecko
