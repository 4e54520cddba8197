#include "profiler/formats/gecko/processed_writer.h"

#include <fmt/format.h>

#include "json/writer.h"
#include "profiler/formats/gecko/catalogue.h"
#include "profiler/model/interner.h"
#include "profiler/model/losses.h"

namespace gyre::gecko {
namespace {

using model::kNone;

// The viewer upgrades older versions, and this one has simple tables.
constexpr int kProcessedVersion = 60;

std::optional<uint32_t> null_if_zero(uint32_t number) {
  return number == 0 ? std::nullopt : std::optional(number);
}

class AmountWriter {
 public:
  AmountWriter(const model::Profile& profile, const Sink& sink)
      : profile_(profile), file_(profile.files.front()), json_(sink) {}

  void write() {
    json_.object([&] {
      json_.key("threads").array([&] {
        write_tracks(file_.default_type);
        default_tracks_ = tracks_;
        for (uint32_t type = 0; type < file_.sample_types.size(); ++type) {
          if (type != file_.default_type) write_tracks(type);
        }
      });
      json_.key("shared").object([&] {
        write_stacks();
        write_frames();
        write_functions();
        write_places();
        json_.key("stringArray").list(strings_.values());
      });
      write_libraries();
      json_.key("meta").object([&] { write_meta(); });
    });
  }

 private:
  // `columns` calls its argument with each column's name and a function from a row to its cell.
  template <class Rows, class Columns>
  void table(std::string_view name, const Rows& rows, Columns columns) {
    json_.key(name).object([&] {
      json_.member("length", rows.size());
      columns([&](std::string_view column, auto cell) {
        json_.key(column).array([&] {
          for (const auto& row : rows) json_.value(cell(row));
        });
      });
    });
  }

  void empty_table(std::string_view name, std::initializer_list<std::string_view> columns) {
    json_.key(name).object([&] {
      json_.member("length", 0);
      for (const std::string_view column : columns) json_.key(column).row();
    });
  }

  // Every type spans the file's duration, or else a second. A file with nothing in it gets one empty track.
  void write_tracks(uint32_t type) {
    double total = 0;
    for (const model::Thread& thread : profile_.threads) {
      for (const model::Amount& amount : thread.amounts[type]) total += std::abs(amount.value);
    }
    const size_t first = tracks_;
    double time = 0;
    for (const model::Thread& thread : profile_.threads) {
      if (thread.amounts[type].empty()) continue;
      json_.object([&] { write_track(thread, type, tracks_ == first, time, duration() / total); });
    }
    if (tracks_ > 0) return;
    model::Thread empty;
    empty.amounts.resize(type + 1);
    json_.object([&] { write_track(empty, type, true, time, 0); });
  }

  double duration() const { return file_.end > 0 ? file_.end : 1000; }

  void write_track(const model::Thread& thread, uint32_t type, bool is_first, double& time,
                   double ms_per_unit) {
    // In the order of SampleType's units.
    constexpr const char* kWeightTypes[] = {"samples", "tracing-ms", "bytes"};
    const model::SampleType& sample_type = file_.sample_types[type];
    json_.member("name",
                 fmt::format("{}: {}", sample_type.name, thread.name.empty() ? thread.tid : thread.name));
    json_.member("isMainThread", is_first);
    json_.member("processType", "default");
    json_.member("pid", std::to_string(type));
    json_.member("tid", tracks_++);
    for (const char* key : {"processStartupTime", "registerTime"}) json_.member(key, 0);
    for (const char* key : {"processShutdownTime", "unregisterTime"}) json_.member(key, nullptr);
    json_.key("pausedRanges").row();
    empty_table("markers", {"data", "name", "startTime", "endTime", "phase", "category"});
    const double scale = sample_type.unit == model::SampleType::kNanoseconds ? 1e6 : 1;
    table("samples", thread.amounts[type], [&](auto column) {
      json_.member("weightType", kWeightTypes[sample_type.unit]);
      column("stack", [](const model::Amount& amount) { return amount.stack; });
      column("weight", [&](const model::Amount& amount) { return amount.value / scale; });
      column("time", [&](const model::Amount& amount) {
        return std::exchange(time, time + std::abs(amount.value) * ms_per_unit);
      });
    });
  }

  void write_stacks() {
    table("stackTable", profile_.stacks, [](auto column) {
      column("frame", [](const model::Stack& stack) { return stack.frame; });
      column("prefix", [](const model::Stack& stack) {
        return stack.prefix == kNone ? std::nullopt : std::optional(stack.prefix);
      });
    });
  }

  void write_frames() {
    const auto category = [&](const model::Frame& frame) {
      return catalogue_.category(profile_.categories[frame.category == kNone ? 0 : frame.category]);
    };
    table("frameTable", profile_.frames, [&](auto column) {
      column("func", [](const model::Frame& frame) { return frame.function; });
      column("address", [](const model::Frame& frame) { return frame.offset; });
      column("inlineDepth", [](const model::Frame& frame) { return std::min(frame.inline_depth, 255U); });
      column("line", [](const model::Frame& frame) { return null_if_zero(frame.line); });
      column("category", [&](const model::Frame& frame) { return category(frame).first; });
      column("subcategory", [&](const model::Frame& frame) { return category(frame).second; });
      for (const char* name : {"nativeSymbol", "innerWindowID", "column"})
        column(name, [](const model::Frame&) { return nullptr; });
    });
  }

  // The viewer asks for a source file only if its function has a library, so one is made up for a script.
  void write_functions() {
    table("funcTable", profile_.functions, [&](auto column) {
      column("name", [&](const model::Function& function) { return strings_.intern(function.name); });
      column("resource", [&](const model::Function& function) {
        return function.origin().empty() ? -1 : int64_t{libraries_.intern(function.origin())};
      });
      column("source", [&](const model::Function& function) {
        return function.file.empty() ? std::nullopt : std::optional(sources_.intern(function.file));
      });
      column("lineNumber", [](const model::Function& function) { return null_if_zero(function.line); });
      column("columnNumber", [](const model::Function&) { return nullptr; });
      for (const char* name : {"isJS", "relevantForJS"})
        column(name, [](const model::Function&) { return false; });
    });
  }

  void write_places() {
    const auto string = [&](std::string_view text) { return strings_.intern(text); };
    const auto null = [](std::string_view) { return nullptr; };
    table("resourceTable", libraries_.values(), [&](auto column) {
      column("name", string);
      column("lib", [&](std::string_view name) { return libraries_.intern(name); });
      column("type", [](std::string_view) { return 1; });
      column("host", null);
    });
    table("sources", sources_.values(), [&](auto column) {
      column("filename", string);
      column("uuid", null);
    });
    empty_table("nativeSymbols", {"libIndex", "address", "name", "functionSize"});
  }

  void write_libraries() {
    json_.key("libs").array([&] {
      for (const std::string_view name : libraries_.values()) {
        json_.object([&] {
          for (const char* key : {"name", "path", "debugName", "debugPath"}) json_.member(key, name);
          json_.member("breakpadId", std::string(33, '0'));
          json_.member("arch", "");
          json_.member("codeId", nullptr);
        });
      }
    });
  }

  void write_meta() {
    json_.member("version", 32);
    json_.member("preprocessedProfileVersion", kProcessedVersion);
    json_.member("product", file_.product.empty() ? file_.path : file_.product);
    json_.member("interval", file_.interval > 0 ? file_.interval : 1);
    json_.member("startTime", file_.epoch);
    json_.member("profilingStartTime", 0);
    json_.member("profilingEndTime", duration());
    json_.member("processType", 0);
    json_.member("stackwalk", 1);
    for (const char* key : {"symbolicated", "symbolicationNotSupported", "usesOnlyOneStackType",
                            "sourceCodeIsNotOnSearchfox", "keepProfileThreadOrder"})
      json_.member(key, true);
    json_.key("initialSelectedThreads").array([&] {
      for (size_t track = 0; track < default_tracks_; ++track) json_.value(track);
    });
    json_.key("initialVisibleThreads").array([&] {
      for (size_t track = 0; track < tracks_; ++track) json_.value(track);
    });
    json_.key("markerSchema").row();
    json_.key("categories").array([&] { catalogue_.write_categories(json_); });
    json_.key("extra").array([&] { json_.object([&] { write_notes(); }); });
  }

  void write_notes() {
    std::vector<std::string> notes = file_.notes;
    notes.emplace_back("The file has no timeline. Its stacks lie side by side, each as wide as its share.");
    for (const auto& [cause, count] : file_.losses) notes.push_back(model::describe_in_report(cause, count));
    json_.member("label", "gyre");
    json_.key("entries").array([&] {
      for (const std::string& note : notes) {
        json_.object([&] {
          json_.member("label", "Note");
          json_.member("format", "string");
          json_.member("value", note);
        });
      }
    });
  }

  const model::Profile& profile_;
  const model::File& file_;
  json::Writer json_;
  FileCatalogue catalogue_;
  model::Interner<std::string_view> strings_, libraries_, sources_;
  size_t tracks_ = 0, default_tracks_ = 0;
};

}  // namespace

void write_amounts(const model::Profile& profile, const Sink& sink) { AmountWriter(profile, sink).write(); }

}  // namespace gyre::gecko
