#include "profiler/formats/gecko/profile_writer.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <thread>

#include "profiler/formats/gecko/counters.h"
#include "profiler/formats/gecko/lock_waits.h"
#include "profiler/formats/gecko/thread_writer.h"
#include "profiler/model/losses.h"

namespace gyre::gecko {
namespace {

constexpr int kGeckoVersion = 36;
constexpr int kFormat = 1;

class ProfileWriter {
 public:
  ProfileWriter(model::Stream& stream, const Sink& sink)
      : stream_(stream), profile_(stream.profile()), file_(profile_.files.front()), json_(sink) {}

  // The tables that threads refer to come after them, and `meta` last, so that one pass is enough.
  void write() {
    json_.object([&] {
      stream_.next_process();
      const model::Process first = process();
      write_process();
      json_.key("processes").array([&] {
        while (stream_.next_process()) json_.object([&] { write_child(); });
      });
      json_.key("meta").object([&] { write_meta(first); });
    });
  }

 private:
  const model::Process& process() const { return profile_.processes.front(); }

  void write_child() {
    write_process();
    json_.key("processes").row();
    json_.key("meta").object([&] {
      write_process_meta(process());
      json_.key("markerSchema").row();
    });
  }

  void write_process() {
    ProcessCatalogue catalogue(profile_);
    json_.key("threads").array([&] {
      for (uint32_t thread = 0; thread < profile_.threads.size(); ++thread)
        json_.object([&] { write_thread(json_, stream_, thread, catalogue_, catalogue); });
    });
    json_.key("counters").array([&] {
      for (const model::Counter& counter : process().counters) json_.object([&] { write_counter(counter); });
    });
    catalogue.write(json_);
    json_.key("pausedRanges").row();
  }

  // Rows are differences, and the viewer ignores the first.
  void write_counter(const model::Counter& counter) {
    const CounterDescription& description = kCounterDescriptions[counter.kind];
    const bool is_energy = counter.kind == model::Counter::kMicrojoules;
    json_.member("name", description.name);
    json_.member("category", description.category);
    json_.member("description", description.text);
    json_.key("samples").table({"time", "count"}, [&] {
      json_.row(milliseconds(std::max(counter.readings.front().time - 0.001, 0.0)), 0);
      int64_t last = is_energy ? counter.readings.front().value : 0;
      for (const auto& [time, value] : counter.readings) {
        const int64_t change = value - std::exchange(last, value);
        json_.row(milliseconds(time),
                  is_energy ? std::llround(change * kPicowattHoursPerMicrojoule) : change);
      }
      // Only changes are recorded, and the viewer draws nothing after the last row.
      const double end = process().end.value_or(file_.end);
      if (!is_energy && end > counter.readings.back().time) json_.row(milliseconds(end), 0);
    });
  }

  void write_process_meta(const model::Process& process) {
    json_.member("version", kGeckoVersion);
    json_.member("startTime", milliseconds(file_.epoch));
    json_.member("shutdownTime", milliseconds(process.end));
    json_.member("interval", file_.interval);
    json_.key("gyreProgram").object([&] {
      if (!process.parent.empty()) json_.member("parent", process.parent);
      if (!process.title.empty()) json_.member("title", process.title);
      json_.key("command").array([&] {
        for (const std::string& word : process.command) json_.value(word);
      });
      json_.member("exitCode", process.exit_code);
      json_.member("exitSignal", process.exit_signal);
      json_.member("cpuTime", milliseconds(process.cpu_ms));
      json_.member("wallTime", milliseconds(process.wall_ms));
    });
  }

  void write_meta(const model::Process& first) {
    utsname system{};
    uname(&system);
    write_process_meta(first);
    json_.member("product", file_.product);
    json_.member("profilingStartTime", 0);
    json_.member("profilingEndTime", milliseconds(file_.end));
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
    json_.key("markerSchema").array([&] {
      catalogue_.write_marker_schemas(json_);
      json_.object([&] { LockWaitWriter::write_schema(json_); });
    });
    const model::LossCounts losses = model::loss_counts(file_);
    json_.key("gyre").object([&] { write_own_meta(losses); });
    json_.key("extra").array([&] { json_.object([&] { write_extra(losses); }); });
    json_.key("extensions").table({"id", "name", "baseURL"}, [&] { write_information_panel(losses); });
  }

  void write_own_meta(const model::LossCounts& losses) {
    json_.member("format", kFormat);
    json_.member("version", GYRE_VERSION);
    json_.member("clock", file_.clock);
    json_.member("requestedInterval", file_.requested_interval);
    json_.member("recording", file_.recording);
    json_.member("windowStart", milliseconds(file_.window_start));
    json_.key("losses").object([&] {
      for (int cause = 0; cause < model::Loss::kCauses; ++cause)
        json_.member(model::key_of(static_cast<model::Loss::Cause>(cause)), losses[cause]);
    });
    json_.key("notes").list(file_.notes);
  }

  // The viewer drops `extra` from a Gecko profile. The list of extensions is the one place in its
  // information panel that takes free lines of text, and it needs a URL for each.
  void write_information_panel(const model::LossCounts& losses) {
    const auto line = [&](const std::string& text) { json_.row("gyre", text, "about:blank"); };
    line(fmt::format("gyre {}, on the {} clock", GYRE_VERSION, file_.clock));
    for (const std::string& loss : model::describe_each(losses)) line("gyre lost: " + loss);
    for (const std::string& note : file_.notes) line("gyre note: " + note);
  }

  void write_extra(const model::LossCounts& losses) {
    const auto entry = [&](std::string_view label, const std::string& text) {
      json_.object([&] {
        json_.member("label", label);
        json_.member("format", "string");
        json_.member("value", text);
      });
    };
    json_.member("label", "gyre");
    json_.key("entries").array([&] {
      entry("Clock", file_.clock);
      for (const std::string& loss : model::describe_each(losses)) entry("Lost", loss);
      for (const std::string& note : file_.notes) entry("Note", note);
    });
  }

  model::Stream& stream_;
  const model::Profile& profile_;
  const model::File& file_;
  Writer json_;
  FileCatalogue catalogue_;
};

}  // namespace

void write_profile(model::Stream& stream, const Sink& sink) { ProfileWriter(stream, sink).write(); }

}  // namespace gyre::gecko
