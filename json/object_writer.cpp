#include "json/object_writer.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <utility>

#include "json/allocator.h"
#include "platform/text.h"

namespace gyre::json {

struct ObjectWriter::State {
  Encoding encoding;
  Sink sink;
  StringBuffer buffer{};
  rapidjson::Writer<StringBuffer> writer{buffer};
  bool in_list = false;

  void write_string(std::string_view text) {
    const std::string valid = valid_utf8(text);
    if (encoding == kUtf8) return void(writer.String(valid.data(), valid.size()));
    writer.RawValue("", 0, rapidjson::kStringType);  // only the comma or colon
    rapidjson::Writer<StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>(buffer).String(valid.data(),
                                                                                          valid.size());
  }
  void nest(bool list, const Part& write_contents) {
    const bool outer = std::exchange(in_list, list);
    list ? writer.StartArray() : writer.StartObject();
    write_contents();
    list ? writer.EndArray() : writer.EndObject();
    in_list = outer;
  }
};

ObjectWriter::ObjectWriter(Encoding encoding, Sink sink) : state_(new State{encoding, std::move(sink)}) {
  state_->writer.StartObject();
}

ObjectWriter::~ObjectWriter() = default;

void ObjectWriter::begin(std::string_view key) {
  if (state_->sink) {
    state_->sink({state_->buffer.GetString(), state_->buffer.GetSize()});
    state_->buffer.Clear();
  }
  if (!state_->in_list) state_->write_string(key);
}

void ObjectWriter::literal(std::string_view key, std::string_view value) {
  begin(key);
  state_->writer.RawValue(value.data(), value.size(), rapidjson::kNumberType);
}

void ObjectWriter::text(std::string_view key, std::string_view value) {
  begin(key);
  state_->write_string(value);
}

void ObjectWriter::boolean(std::string_view key, bool value) { literal(key, value ? "true" : "false"); }

void ObjectWriter::real(std::string_view key, double value) {
  begin(key);
  state_->writer.Double(value);
}

void ObjectWriter::object(std::string_view key, const Part& write_fields) {
  begin(key);
  state_->nest(false, write_fields);
}

void ObjectWriter::list(std::string_view key, const Part& write_items) {
  begin(key);
  state_->nest(true, write_items);
}

std::string ObjectWriter::finish() {
  state_->writer.EndObject();
  return {state_->buffer.GetString(), state_->buffer.GetSize()};
}

}  // namespace gyre::json
