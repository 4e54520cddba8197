#pragma once

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <string>
#include <string_view>
#include <vector>

#include "platform/error.h"
#include "platform/input_file.h"
#include "platform/progress.h"

namespace gyre::json {

// A JSON file, plain or gzip, fed to a RapidJSON SAX handler in constant memory. A byte-order mark is
// skipped.
class JsonInput {
 public:
  explicit JsonInput(const std::string& path, bool show_progress = true);

  const std::string& path() const { return file_.path(); }
  // Before `parse`: the file's first bytes (up to 64 KiB), by which to tell its kind.
  std::string_view head() const { return {next_, end_}; }

  // Calls `handler` for every value. Throws an Error that names the file and the offset unless the file
  // is one JSON value. A handler refuses a value by calling `reject`.
  template <class Handler>
  void parse(Handler& handler) {
    DepthLimit<Handler> limited{*this, handler};
    const rapidjson::ParseResult result = rapidjson::Reader().Parse(*this, limited);
    if (result.IsError() || next_ != end_) reject_syntax(result);
  }

  // Throws an Error: "FILE: `problem`, at byte N".
  [[noreturn]] void reject(std::string_view problem) const;

  // RapidJSON's Stream concept. The byte at `end_` is 0, which RapidJSON takes for the end.
  using Ch = char;
  char Peek() const { return *next_; }
  char Take() {
    const char taken = *next_;
    if (++next_ >= end_) refill();
    return taken;
  }
  size_t Tell() const { return buffer_offset_ + (next_ - buffer_.data()); }
  char* PutBegin() { return nullptr; }
  void Put(char) {}
  size_t PutEnd(char*) { return 0; }

 private:
  // The parser recurses, so nesting needs a bound.
  static constexpr int kMaxDepth = 200;

  template <class Handler>
  struct DepthLimit {
    JsonInput& input;
    Handler& handler;
    int depth = 0;

    bool Null() { return handler.Null(); }
    bool Bool(bool value) { return handler.Bool(value); }
    bool Int(int value) { return handler.Int(value); }
    bool Uint(unsigned value) { return handler.Uint(value); }
    bool Int64(int64_t value) { return handler.Int64(value); }
    bool Uint64(uint64_t value) { return handler.Uint64(value); }
    bool Double(double value) { return handler.Double(value); }
    bool RawNumber(const char*, unsigned, bool) { return false; }
    bool String(const char* text, unsigned size, bool copy) { return handler.String(text, size, copy); }
    bool Key(const char* text, unsigned size, bool copy) { return handler.Key(text, size, copy); }
    bool StartObject() { return descend() && handler.StartObject(); }
    bool StartArray() { return descend() && handler.StartArray(); }
    bool EndObject(unsigned count) { return ascend() && handler.EndObject(count); }
    bool EndArray(unsigned count) { return ascend() && handler.EndArray(count); }

    bool descend() {
      if (++depth > kMaxDepth) input.reject("values are nested too deeply");
      return true;
    }
    bool ascend() { return depth-- > 0; }
  };

  void refill();
  [[noreturn]] void reject_syntax(const rapidjson::ParseResult& result) const;

  InputFile file_;
  uint64_t stored_size_;
  Progress progress_;
  std::vector<char> buffer_;
  size_t buffer_offset_ = 0;
  const char* next_;
  const char* end_;
};

}  // namespace gyre::json
