#include "profiler/buffer/marker_store.h"

#include <array>

namespace gyre::buffer {
namespace {

// Reads words and bytes from a record's body, and notes if that runs past its end.
class BodyReader {
 public:
  explicit BodyReader(std::span<const ProfileEntry> body) : rest_(body) {}

  std::string_view bytes(size_t size) {
    const size_t words = RecordRing::words_for(size);
    overran_ |= words > rest_.size();
    if (overran_) return "";
    const std::string_view taken(reinterpret_cast<const char*>(rest_.data()), size);
    rest_ = rest_.subspan(words);
    return taken;
  }

  template <class T>
  T word() {
    T value{};
    const std::string_view taken = bytes(sizeof value);
    std::memcpy(&value, taken.data(), taken.size());
    return value;
  }

  bool overran() const { return overran_; }

 private:
  std::span<const ProfileEntry> rest_;
  bool overran_ = false;
};

using Packed = std::array<uint16_t, 4>;

}  // namespace

MarkerStore::Status MarkerStore::find(uint64_t reference, uint64_t generation, Scratch& scratch,
                                      Marker& marker) const {
  RecordHeader header{};
  if (!store_.read(reference, header, scratch.words)) return Status::kExpired;
  BodyReader body({scratch.words, header.words - RecordRing::kOverhead});
  const auto stamp = body.word<Stamp>();
  if (stamp.epoch != epoch_->load(std::memory_order_relaxed)) return Status::kReset;
  if (static_cast<uint32_t>(generation) - stamp.generation > 1) return Status::kExpired;

  const auto [kind, name_size, field_count, depth] = body.word<Packed>();
  if (kind > static_cast<uint16_t>(MarkerKind::kJitNote) || field_count > Marker::kMaxFields)
    return Status::kExpired;
  const auto start = body.word<int64_t>();
  marker = {
      static_cast<MarkerKind>(kind), body.bytes(name_size), {scratch.fields, field_count}, start, depth};
  for (MarkerField& field : std::span(scratch.fields, field_count)) {
    const Packed sizes = body.word<Packed>();
    field = {static_cast<FieldType>(sizes[0] % 4), body.bytes(sizes[1]), 0, ""};
    if (field.type == FieldType::kText) {
      field.text = body.bytes(sizes[2]);
    } else {
      field.number = body.word<double>();
    }
  }
  return body.overran() ? Status::kExpired : Status::kFound;
}

}  // namespace gyre::buffer
