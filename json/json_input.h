#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "json/limits.h"
#include "json/reader.h"
#include "platform/error.h"
#include "platform/io/input_file.h"
#include "platform/io/progress.h"

namespace gyre::json {

// A JSON file, plain or gzip, fed to a RapidJSON SAX handler in constant memory. A byte-order mark is
// skipped.
class JsonInput {
 public:
  explicit JsonInput(const std::string& path, bool show_progress = true);

  const std::string& name() const { return file_.name(); }
  // Before `parse`: the file's first bytes (up to 64 KiB), by which to tell its kind.
  std::string_view head() const { return {next_, end_}; }
  // For a file that is not JSON after all: makes `head` its next bytes, which are empty at its end.
  void skip_head() { refill(); }

  // If set, `parse` calls it with each key of the outermost object, so that a reader can refuse another
  // format.
  std::function<void(std::string_view)> check_top_level_key;

  // Calls `handler` for every value. Throws an Error that names the file and the offset unless the file
  // is one JSON value within the limits. A handler refuses a value by calling `reject`.
  template <class Handler>
  void parse(Handler& handler) {
    Limited<Handler> limited{*this, handler};
    refills_left_ = kRefillsPerToken;
    const rapidjson::ParseResult result = Reader().Parse(*this, limited);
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
  // Stands between the parser and the handler, and enforces the limits.
  template <class Handler>
  struct Limited {
    JsonInput& input;
    Handler& handler;
    int depth = 0;

    bool Null() { return next().Null(); }
    bool Bool(bool value) { return next().Bool(value); }
    bool Int(int value) { return next().Int(value); }
    bool Uint(unsigned value) { return next().Uint(value); }
    bool Int64(int64_t value) { return next().Int64(value); }
    bool Uint64(uint64_t value) { return next().Uint64(value); }
    bool Double(double value) {
      if (std::isinf(value)) input.reject("a number is too large");
      return next().Double(value);
    }
    bool RawNumber(const char*, unsigned, bool) { return false; }
    bool String(const char* text, unsigned size, bool copy) { return next().String(text, size, copy); }
    bool Key(const char* text, unsigned size, bool copy) {
      if (depth == 1 && input.check_top_level_key) input.check_top_level_key({text, size});
      return next().Key(text, size, copy);
    }
    bool StartObject() { return descend() && next().StartObject(); }
    bool StartArray() { return descend() && next().StartArray(); }
    bool EndObject(unsigned count) { return ascend() && next().EndObject(count); }
    bool EndArray(unsigned count) { return ascend() && next().EndArray(count); }

    Handler& next() {
      input.refills_left_ = kRefillsPerToken;
      return handler;
    }
    bool descend() {
      if (++depth > kMaxNesting) input.reject_nesting();
      return true;
    }
    bool ascend() { return depth-- > 0; }
  };

  // A token's length is checked only when the buffer is refilled, so the limit is enforced up to two buffers
  // late.
  static constexpr size_t kBufferSize = 1 << 16;
  static constexpr size_t kRefillsPerToken = kMaxTokenBytes / kBufferSize + 1;

  void refill();
  [[noreturn]] void reject_nesting() const;
  [[noreturn]] void reject_syntax(const rapidjson::ParseResult& result) const;

  InputFile file_;
  uint64_t stored_size_;
  Progress progress_;
  std::vector<char> buffer_;
  size_t buffer_offset_ = 0;
  size_t refills_left_ = SIZE_MAX;  // before the current token is too long
  const char* next_;
  const char* end_;
};

}  // namespace gyre::json
