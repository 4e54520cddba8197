#include <unordered_set>

#include "platform/error.h"
#include "tests/support/files.h"
#include "tests/support/json.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::test {
namespace {

// Null where a row is short or the table has no such column.
const Json& cell(const Json& table, const Json& row, const char* column) {
  static const Json null;
  const auto position = table["schema"].FindMember(column);
  if (position == table["schema"].MemberEnd() || position->value.GetUint() >= row.Size()) return null;
  return row[position->value.GetUint()];
}

std::optional<double> number(const Json& value) {
  return value.IsNull() ? std::nullopt : std::optional(value.GetDouble());
}

void require_distinct(const Json& rows, const char* what) {
  std::unordered_set<std::string> seen;
  for (const Json& row : rows.GetArray())
    if (!seen.insert(text_of(row)).second) fail("the {} {} is in its table twice", what, text_of(row));
}

class ThreadReader {
 public:
  ThreadReader(const Json& meta, const Json& process, const Json& thread)
      : meta_(meta), sources_(process["sources"]), thread_(thread), stack_table_(thread["stackTable"]) {
    require_distinct(thread["stringTable"], "string");
    require_distinct(thread["frameTable"]["data"], "frame");
    require_distinct(stack_table_["data"], "stack");
    for (const Json& row : thread["frameTable"]["data"].GetArray()) frames_.push_back(frame(row));
    for (const Json& row : stack_table_["data"].GetArray()) {
      const Json& prefix = cell(stack_table_, row, "prefix");
      if (!prefix.IsNull() && prefix.GetUint() >= stacks_.size()) fail("a stack comes before its prefix");
      if (cell(stack_table_, row, "frame").GetUint() >= frames_.size()) fail("a stack has no such frame");
      stacks_.emplace_back();
    }
  }

  ThreadTrack read() {
    ThreadTrack track{text_of(thread_["gyreName"]), text_of(thread_["tid"]), samples(), {}};
    const auto waits_for_cpu = [](const Sample& sample) {
      return sample.stack->leaf().name == "[waiting for a CPU]";
    };
    track.waits_for_cpu = track.samples.where(waits_for_cpu);
    std::erase_if(track.samples.rows, waits_for_cpu);
    track.start = thread_["registerTime"].GetDouble();
    for (const Json& row : thread_["markers"]["data"].GetArray()) track.markers.push_back(marker(row));
    return track;
  }

 private:
  std::string string(const Json& index) const { return text_of(thread_["stringTable"][index.GetUint()]); }

  void split_location(Frame& frame) const {
    const std::string& text = frame.location;
    frame.name = text;
    if (const size_t in = text.rfind(" (in "); in != std::string::npos && text.ends_with(")")) {
      frame.name = text.substr(0, in);
      frame.library = text.substr(in + 5, text.size() - in - 6);
    } else if (const size_t end = text.rfind(")["); end != std::string::npos && text.ends_with("]")) {
      const size_t open = text.rfind(" (", end);
      frame.name = text.substr(0, open);
      frame.library = text.substr(open + 2, text.rfind(':', end) - open - 2);
      frame.file = text_of(cell(sources_, sources_["data"][std::stoi(text.substr(end + 2))], "filename"));
    }
  }

  Frame frame(const Json& row) const {
    const Json& table = thread_["frameTable"];
    Frame frame;
    frame.location = string(cell(table, row, "location"));
    split_location(frame);
    frame.line = number(cell(table, row, "line")).value_or(0);
    frame.inline_depth = number(cell(table, row, "gyreInlineDepth")).value_or(0);
    if (const Json& index = cell(table, row, "category"); !index.IsNull()) {
      const Json& category = meta_["categories"][index.GetUint()];
      const unsigned subcategory = number(cell(table, row, "subcategory")).value_or(0);
      frame.category = text_of(category["name"]);
      frame.subcategory = text_of(category["subcategories"][subcategory]);
    }
    return frame;
  }

  std::shared_ptr<const Stack> stack(const Json& index) {
    std::shared_ptr<const Stack>& known = stacks_.at(index.GetUint());
    if (known) return known;
    std::vector<Frame> upwards;
    for (const Json* next = &index; !next->IsNull();) {
      const Json& row = stack_table_["data"][next->GetUint()];
      upwards.push_back(frames_[cell(stack_table_, row, "frame").GetUint()]);
      next = &cell(stack_table_, row, "prefix");
    }
    return known = std::make_shared<Stack>(Stack{{upwards.rbegin(), upwards.rend()}});
  }

  Samples samples() {
    const Json& table = thread_["samples"];
    if (!table["schema"].HasMember("eventDelay")) fail("the samples have no eventDelay column");
    Samples samples{{}, meta_["interval"].GetDouble()};
    for (const Json& row : table["data"].GetArray()) {
      const Sample sample{.stack = stack(cell(table, row, "stack")),
                          .time = cell(table, row, "time").GetDouble(),
                          .cpu_ms = number(cell(table, row, "threadCPUDelta")).value_or(0) / 1e6,
                          .event_delay = number(cell(table, row, "eventDelay")).value_or(0),
                          .weight = number(cell(table, row, "gyreWeight")).value_or(1)};
      if (!samples.rows.empty() && sample.time < samples.rows.back().time)
        fail("a sample at {} ms follows one at {} ms", sample.time, samples.rows.back().time);
      if (sample.cpu_ms < 0) fail("the sample at {} ms has negative CPU time", sample.time);
      samples.rows.push_back(sample);
    }
    return samples;
  }

  Marker marker(const Json& row) {
    const Json& table = thread_["markers"];
    Marker marker{string(cell(table, row, "name")),
                  number(cell(table, row, "startTime")),
                  number(cell(table, row, "endTime")),
                  {},
                  {}};
    const Json& data = cell(table, row, "data");
    if (data.IsNull()) return marker;
    for (const auto& field : data.GetObject()) {
      if (text_of(field.name) == "stack") {
        const Json& samples = field.value["samples"];
        marker.stack = stack(cell(samples, samples["data"][0], "stack"));
      } else {
        marker.fields[text_of(field.name)] = text_of(field.value);
      }
    }
    return marker;
  }

  const Json &meta_, &sources_, &thread_, &stack_table_;
  std::vector<Frame> frames_;
  std::vector<std::shared_ptr<const Stack>> stacks_;  // filled as they are used
};

Counter read_counter(const Json& json) {
  Counter counter{text_of(json["name"]), text_of(json["category"]), {}};
  for (const Json& row : json["samples"]["data"].GetArray())
    counter.differences.push_back(cell(json["samples"], row, "count").GetDouble());
  return counter;
}

ProcessTrack read_process(const Json& meta, const Json& json) {
  if (json["meta"]["startTime"].GetDouble() != meta["startTime"].GetDouble())
    fail("its processes are not on one clock");
  ProcessTrack process;
  for (const Json& thread : json["threads"].GetArray()) {
    process.pid = text_of(thread["pid"]);
    if (text_of(thread["name"]) == "GeckoMain") process.name = text_of(thread["processName"]);
    process.threads.push_back(ThreadReader(meta, json, thread).read());
  }
  for (const Json& library : json["libs"].GetArray()) {
    const bool has_id = library.HasMember("codeId") && library["codeId"].IsString();
    process.libraries.push_back(
        {text_of(library["name"]), text_of(library["path"]), has_id ? text_of(library["codeId"]) : ""});
  }
  if (json.HasMember("counters"))
    for (const Json& counter : json["counters"].GetArray()) process.counters.push_back(read_counter(counter));
  return process;
}

}  // namespace

Profile read_profile(const std::string& path) try {
  const auto document = parse_json(read_file(path));
  const Json& meta = document["meta"];
  if (meta["version"].GetInt() != 36 || !meta["presymbolicated"].GetBool())
    fail("it is not of the stated format");
  Profile profile;
  profile.start_time = meta["startTime"].GetDouble();
  profile.interval = meta["interval"].GetDouble();
  profile.clock = text_of(meta["gyre"]["clock"]);
  for (const auto& loss : meta["gyre"]["losses"].GetObject())
    profile.losses[text_of(loss.name)] = loss.value.GetDouble();
  for (const Json& note : meta["gyre"]["notes"].GetArray()) profile.notes.push_back(text_of(note));
  profile.processes.push_back(read_process(meta, document));
  for (const Json& child : document["processes"].GetArray())
    profile.processes.push_back(read_process(meta, child));
  return profile;
} catch (const std::exception& error) {
  fail("{} is not a sound profile: {}", path, error.what());
}

Profile await_profile(const std::string& path) {
  eventually([&] { return exists(path); });
  return read_profile(path);
}

}  // namespace gyre::test
