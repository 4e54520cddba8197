#include "profiler/report/json_output.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <utility>

#include "json/allocator.h"
#include "platform/text.h"

namespace gyre::report {

struct JsonOutput::State {
  json::StringBuffer buffer;
  rapidjson::Writer<json::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>> writer{buffer};
  bool in_list = false;

  void write_string(std::string_view text) {
    const std::string valid = valid_utf8(text);
    writer.String(valid.data(), valid.size());
  }
  void nest(bool list, const std::function<void()>& write_contents) {
    const bool outer = std::exchange(in_list, list);
    write_contents();
    in_list = outer;
  }
};

JsonOutput::JsonOutput(Sink sink) : sink_(std::move(sink)), state_(std::make_unique<State>()) {
  state_->writer.StartObject();
}

JsonOutput::~JsonOutput() = default;

void JsonOutput::begin(std::string_view key) {
  sink_({state_->buffer.GetString(), state_->buffer.GetSize()});
  state_->buffer.Clear();
  if (!state_->in_list) state_->write_string(key);
}

void JsonOutput::text(std::string_view key, std::string_view value) {
  begin(key);
  state_->write_string(value);
}

void JsonOutput::number(std::string_view key, double value) {
  begin(key);
  if (!std::isfinite(value)) {
    state_->writer.Null();
  } else if (std::abs(value) >= 1e9 || value == std::round(value)) {
    state_->writer.Int64(std::llround(std::clamp(value, -9e18, 9e18)));
  } else {
    state_->writer.Double(std::round(value * 1e6) / 1e6);
  }
}

void JsonOutput::boolean(std::string_view key, bool value) {
  begin(key);
  state_->writer.Bool(value);
}

void JsonOutput::object(std::string_view key, const std::function<void()>& write_fields) {
  begin(key);
  state_->writer.StartObject();
  state_->nest(false, write_fields);
  state_->writer.EndObject();
}

void JsonOutput::list(std::string_view key, const std::function<void()>& write_items) {
  begin(key);
  state_->writer.StartArray();
  state_->nest(true, write_items);
  state_->writer.EndArray();
}

void JsonOutput::texts(std::string_view key, const std::vector<std::string_view>& items) {
  list(key, [&] {
    for (const std::string_view item : items) text("", item);
  });
}

void JsonOutput::totals(const Selection& selection, const Metric& metric, double total, double count) {
  text("metric", metric.name);
  text("unit", unit_name(metric.unit));
  number("total", total);
  number(metric.is_memory() ? "blocks" : "samples", count);
  number("interval_ms", selection.scale(kSamples).interval);
  number("duration_ms", selection.duration());
}

void JsonOutput::function(const gecko::Function& function) {
  text("name", function.name);
  text("library", function.library);
  text("file", function.file);
}

void JsonOutput::finish() {
  state_->writer.EndObject();
  sink_(std::string(state_->buffer.GetString()) + "\n");
}

}  // namespace gyre::report
