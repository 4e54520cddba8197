#include "profiler/heap/views/json_text.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include "json/allocator.h"
#include "platform/text.h"

namespace gyre::heap {

struct JsonText::Writer {
  json::StringBuffer buffer;
  // ASCII, so that no control character in a name reaches a terminal.
  rapidjson::Writer<json::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>> out{buffer};
};

JsonText::JsonText() : writer_(std::make_unique<Writer>()) { writer_->out.StartObject(); }

JsonText::~JsonText() = default;

void JsonText::text(const char* key, std::string_view value) {
  writer_->out.Key(key);
  item(value);
}

void JsonText::number(const char* key, std::optional<uint64_t> value) {
  writer_->out.Key(key);
  value ? writer_->out.Uint64(*value) : writer_->out.Null();
}

void JsonText::change(const char* key, int64_t value) {
  writer_->out.Key(key);
  writer_->out.Int64(value);
}

void JsonText::flag(const char* key, bool value) {
  writer_->out.Key(key);
  writer_->out.Bool(value);
}

void JsonText::object(const char* key, const Part& members) {
  writer_->out.Key(key);
  item(members);
}

void JsonText::array(const char* key, const Part& items) {
  writer_->out.Key(key);
  writer_->out.StartArray();
  items();
  writer_->out.EndArray();
}

void JsonText::item(const Part& members) {
  writer_->out.StartObject();
  members();
  writer_->out.EndObject();
}

void JsonText::item(std::string_view value) {
  const std::string valid = valid_utf8(value);
  writer_->out.String(valid.data(), valid.size());
}

std::string JsonText::finish() {
  writer_->out.EndObject();
  return std::string(writer_->buffer.GetString(), writer_->buffer.GetSize()) + '\n';
}

}  // namespace gyre::heap
