#include "json/json_input.h"

namespace gyre::json {
namespace {

constexpr size_t kBufferSize = 1 << 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

JsonInput::JsonInput(const std::string& path, bool show_progress)
    : file_(path),
      stored_size_(file_.stored_size()),
      progress_(show_progress ? "reading " + path : ""),
      buffer_(kBufferSize + 1),
      next_(buffer_.data()),
      end_(buffer_.data()) {
  refill();
  if (head().starts_with(kByteOrderMark)) next_ += kByteOrderMark.size();
  if (next_ == end_) fail("{} is empty", path);
}

void JsonInput::refill() {
  buffer_offset_ += end_ - buffer_.data();
  const size_t count = file_.read({buffer_.data(), kBufferSize});
  buffer_[count] = 0;
  next_ = buffer_.data();
  end_ = next_ + count;
  progress_.update(file_.stored_offset(), stored_size_);
}

void JsonInput::reject(std::string_view problem) const {
  fail("{}: {}, at byte {}", path(), problem, Tell());
}

void JsonInput::reject_syntax(const rapidjson::ParseResult& result) const {
  if (!result.IsError()) fail("{} is not valid JSON, at byte {}: a null character.", path(), Tell());
  if (next_ == end_ && result.Code() == rapidjson::kParseErrorDocumentEmpty) fail("{} is empty", path());
  if (next_ == end_) fail("{} is truncated: its JSON ends early, at byte {}", path(), Tell());
  fail("{} is not valid JSON, at byte {}: {}", path(), result.Offset(),
       rapidjson::GetParseError_En(result.Code()));
}

}  // namespace gyre::json
