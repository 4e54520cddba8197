#pragma once

#include <rapidjson/writer.h>

#include <cmath>
#include <concepts>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "json/allocator.h"
#include "platform/io/sink.h"
#include "platform/text.h"

namespace gyre::json {

// Nanoseconds, which a Gecko profile has as milliseconds.
struct Milliseconds {
  int64_t nanoseconds;
};

inline Milliseconds milliseconds(double time) { return {std::llround(time * 1e6)}; }
inline std::optional<Milliseconds> milliseconds(std::optional<double> time) {
  return time ? std::optional(milliseconds(*time)) : std::nullopt;
}

// RapidJSON's Stream concept, over a sink. A writer flushes it when the outermost value ends.
struct SinkStream {
  using Ch = char;

  void Put(char byte) {
    if (size == buffer.size()) Flush();
    buffer[size++] = byte;
  }
  void Flush() { sink({buffer.data(), std::exchange(size, 0)}); }

  const Sink& sink;
  std::vector<char> buffer = std::vector<char>(1 << 16);
  size_t size = 0;
};

// Streams a profile or a heap snapshot to a sink. Text may be any bytes, and numbers any
// value: what JSON cannot hold becomes U+FFFD and null.
class Writer {
 public:
  explicit Writer(const Sink& sink) : stream_{sink}, json_(stream_) {}

  template <class Members>
  void object(Members members) {
    json_.StartObject();
    members();
    json_.EndObject();
  }

  template <class Elements>
  void array(Elements elements) {
    json_.StartArray();
    elements();
    json_.EndArray();
  }

  Writer& key(std::string_view name) {
    value(name);
    return *this;
  }

  template <class T>
  void member(std::string_view name, const T& content) {
    key(name).value(content);
  }

  // {"schema": {column: position}, "data": [rows]}
  template <class Rows>
  void table(std::initializer_list<std::string_view> columns, Rows rows) {
    object([&] {
      key("schema").object([&] {
        int position = 0;
        for (const std::string_view column : columns) member(column, position++);
      });
      key("data").array(rows);
    });
  }

  template <class... Cells>
  void row(const Cells&... cells) {
    array([&] { (value(cells), ...); });
  }

  void list(const auto& items) {
    array([&] {
      for (const auto& item : items) value(item);
    });
  }

  void value(std::nullptr_t) { json_.Null(); }
  void value(bool truth) { json_.Bool(truth); }
  void value(std::integral auto number) { json_.Int64(static_cast<int64_t>(number)); }
  void value(double number) { std::isfinite(number) ? json_.Double(number) : json_.Null(); }
  void value(const char* text) { value(std::string_view(text)); }
  void value(std::string_view text) {
    const auto write = [this](std::string_view valid) {
      json_.String(valid.empty() ? "" : valid.data(), valid.size());
    };
    is_ascii(text) ? write(text) : write(valid_utf8(text));
  }

  // To the microsecond. Most of a profile is such numbers, so they take no detour through a double.
  void value(Milliseconds time) {
    char digits[32];
    const int64_t microseconds = std::abs(time.nanoseconds) / 1000;
    char* end = digits;
    if (time.nanoseconds < 0) *end++ = '-';
    end = rapidjson::internal::i64toa(microseconds / 1000, end);
    if (char* point = end; microseconds % 1000 != 0) {
      end = rapidjson::internal::i64toa(1000 + microseconds % 1000, point);
      *point = '.';
    }
    json_.RawValue(digits, end - digits, rapidjson::kNumberType);
  }

  template <class T>
  void value(const std::optional<T>& content) {
    content ? value(*content) : value(nullptr);
  }

 private:
  SinkStream stream_;
  rapidjson::Writer<SinkStream, rapidjson::UTF8<>, rapidjson::UTF8<>, CheckedAllocator> json_;
};

}  // namespace gyre::json
