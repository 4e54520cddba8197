#include "json/json_input.h"

#include <rapidjson/error/en.h>

namespace gyre::json {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

JsonInput::JsonInput(const std::string& path, bool show_progress)
    : file_(path),
      stored_size_(file_.stored_size()),
      progress_(show_progress ? "reading " + name() : ""),
      buffer_(kBufferSize + 1),
      next_(buffer_.data()),
      end_(buffer_.data()) {
  refill();
  if (head().starts_with(kByteOrderMark)) next_ += kByteOrderMark.size();
  if (next_ == end_) fail("{} is empty", name());
}

void JsonInput::refill() {
  if (refills_left_-- == 0) {
    reject(fmt::format("a string, a number or a run of whitespace is longer than the limit of {} MiB",
                       kMaxTokenBytes >> 20));
  }
  buffer_offset_ += end_ - buffer_.data();
  const size_t count = file_.read({buffer_.data(), kBufferSize});
  buffer_[count] = 0;
  next_ = buffer_.data();
  end_ = next_ + count;
  progress_.update(file_.stored_offset(), stored_size_);
}

void JsonInput::reject(std::string_view problem) const {
  fail("{}: {}, at byte {}", name(), problem, Tell());
}

void JsonInput::reject_nesting() const {
  reject(fmt::format("values are nested too deeply: the limit is {} levels", kMaxNesting));
}

void JsonInput::reject_syntax(const rapidjson::ParseResult& result) const {
  if (!result.IsError()) fail("{} is not valid JSON, at byte {}: a null character.", name(), Tell());
  if (next_ == end_ && result.Code() == rapidjson::kParseErrorDocumentEmpty) fail("{} is empty", name());
  if (next_ == end_) fail("{} is truncated: its JSON ends early, at byte {}", name(), Tell());
  fail("{} is not valid JSON, at byte {}: {}", name(), result.Offset(),
       rapidjson::GetParseError_En(result.Code()));
}

}  // namespace gyre::json
