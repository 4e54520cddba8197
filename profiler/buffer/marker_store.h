#pragma once

#include <span>
#include <string_view>

#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

enum class MarkerKind : uint8_t {
  kInstant,
  kSpanBegin,  // written when a span begins, so that one which never ends is still shown
  kSpan,       // a complete span, written when it ends
  kCounter,    // its one field is the value
  kFrame,
  kJitNote,
};

enum class FieldType : uint8_t { kNumber, kBytes, kDuration, kText };

struct MarkerField {
  FieldType type;
  std::string_view key;
  double number;  // nanoseconds for a duration
  std::string_view text;
};

struct Marker {
  static constexpr size_t kMaxFields = 16;
  static constexpr size_t kMaxKey = 64;
  static constexpr size_t kMaxText = 1024;

  MarkerKind kind;
  std::string_view name;  // at most kMaxDynamicString bytes
  std::span<const MarkerField> fields = {};
  int64_t start = 0;   // of a span or a frame; the record in the main ring has the end time
  uint16_t depth = 0;  // of a span: how many of its thread's spans enclose it
};

// Holds the names and fields of markers, in a second ring. The kMarker entries of the main ring refer to them
// by position.
//
// Each marker is stamped with the main ring's generation and with the store's epoch. It expires when either
// ring has wrapped around past it, or when a reset begins a new epoch.
class MarkerStore {
 public:
  // Room to read one marker into.
  struct Scratch {
    ProfileEntry words[RecordRing::kMaxBody];
    MarkerField fields[Marker::kMaxFields];
  };

  MarkerStore() = default;
  MarkerStore(RecordRing store, std::atomic<uint32_t>& epoch) : store_(store), epoch_(&epoch) {}

  // Stores a marker, and returns its position, which is the payload of its kMarker entry.
  [[gnu::always_inline]] uint64_t add(const Marker& marker, uint64_t generation) const {
    size_t words = 3 + RecordRing::words_for(marker.name.size());
    for (const MarkerField& field : marker.fields) {
      words += 1 + RecordRing::words_for(field.key.size()) +
               (field.type == FieldType::kText ? RecordRing::words_for(field.text.size()) : 1);
    }
    RecordRing::Writer writer = store_.reserve(0, RecordKind::kOther, words);
    writer.put(std::bit_cast<uint64_t>(
        Stamp{static_cast<uint32_t>(generation), epoch_->load(std::memory_order_relaxed)}));
    writer.put(
        pack(static_cast<uint64_t>(marker.kind), marker.name.size(), marker.fields.size(), marker.depth));
    writer.put(marker.start);
    writer.put_bytes(marker.name);
    for (const MarkerField& field : marker.fields) {
      writer.put(pack(static_cast<uint64_t>(field.type), field.key.size(), field.text.size(), 0));
      writer.put_bytes(field.key);
      if (field.type == FieldType::kText) {
        writer.put_bytes(field.text);
      } else {
        writer.put(std::bit_cast<uint64_t>(field.number));
      }
    }
    writer.publish();
    return writer.position();
  }

  enum class Status { kFound, kExpired, kReset };

  // Reads the marker at the position `reference`. `generation` is the main ring's present one. On success
  // `marker` points into `scratch`.
  Status find(uint64_t reference, uint64_t generation, Scratch& scratch, Marker& marker) const;

  void reset() const { epoch_->fetch_add(1); }

 private:
  struct Stamp {
    uint32_t generation;
    uint32_t epoch;
  };

  static uint64_t pack(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    return a | b << 16 | c << 32 | d << 48;
  }

  RecordRing store_;
  std::atomic<uint32_t>* epoch_ = nullptr;
};

}  // namespace gyre::buffer
