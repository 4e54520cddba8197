#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "profiler/buffer/profile_entry.h"

namespace gyre::buffer {

enum class RecordKind : uint8_t { kSample, kMarker, kOther };
constexpr size_t kRecordKinds = 3;

// The payload of the kThread entry that begins a record.
struct RecordHeader {
  static constexpr size_t kMaxWords = 8192;  // header and seal included

  uint32_t tid;
  uint16_t words;
  RecordKind kind;

  constexpr ProfileEntry entry() const {
    return {Tag::kThread, static_cast<uint64_t>(kind) << 48 | uint64_t{words} << 32 | tid};
  }
  static constexpr RecordHeader of(ProfileEntry entry) {
    const uint64_t payload = entry.payload();
    return {static_cast<uint32_t>(payload), static_cast<uint16_t>(payload >> 32),
            static_cast<RecordKind>((payload >> 48) % kRecordKinds)};
  }
};

// A record's checksum. It covers the record's words and its position since the ring began, so a record from
// an earlier lap does not match.
class Seal {
 public:
  explicit Seal(uint64_t position) : hash_((position + 1) * kMultiplier) {}

  void add(uint64_t word) {
    const auto product = static_cast<unsigned __int128>(word ^ hash_) * kMultiplier;
    hash_ = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  ProfileEntry entry() const { return {Tag::kSeal, hash_}; }

 private:
  static constexpr uint64_t kMultiplier = 0xd6e8feb86659fd93;

  uint64_t hash_;
};

struct alignas(64) RingHead {
  std::atomic<uint64_t> position;  // in words; only grows
  std::atomic<uint64_t> records[kRecordKinds];
};

// A ring of words in shared memory, with many writers and one reader (RecordReader).
//
// A writer, in any thread or signal handler, reserves a whole record with one atomic add, fills it, and
// publishes it with a release store of its seal. The header would not do for that, since the last lap may
// have left an equal one in the same place. A writer never waits: a full ring overwrites its oldest records.
// The number of laps so far, position / capacity, is the ring's generation.
//
// A writer may stall for a whole lap and then write over a newer record, or die halfway, and the process may
// corrupt any word. So a record is valid only if its seal matches its words and its position.
class RecordRing {
 public:
  // Fills one reserved record. Exactly the reserved number of words must be put.
  class Writer {
   public:
    uint64_t position() const { return start_; }

    void put(uint64_t word) {
      words_[next_++ & mask_].store(word, std::memory_order_relaxed);
      seal_.add(word);
    }
    void put(ProfileEntry entry) { put(entry.word()); }

    // Takes words_for(bytes.size()) words.
    [[gnu::always_inline]] void put_bytes(std::string_view bytes) {
      for_each_word(bytes, [&](uint64_t word) { put(word); });
    }

    void publish() {
      words_[start_ & mask_].store(header_.word(), std::memory_order_relaxed);
      words_[next_ & mask_].store(seal_.entry().word(), std::memory_order_release);  // pairs with `read`
    }

   private:
    friend RecordRing;
    Writer(const RecordRing& ring, uint64_t start, ProfileEntry header)
        : words_(ring.words_),
          mask_(ring.mask_),
          start_(start),
          next_(start + 1),
          header_(header),
          seal_(start) {
      seal_.add(header.word());
    }

    std::atomic<uint64_t>* words_;
    uint64_t mask_;
    uint64_t start_;
    uint64_t next_;
    ProfileEntry header_;
    Seal seal_;
  };

  static constexpr size_t kOverhead = 2;  // the header and the seal
  static constexpr size_t kMaxBody = RecordHeader::kMaxWords - kOverhead;
  static constexpr size_t words_for(size_t bytes) { return (bytes + 7) / 8; }

  RecordRing() = default;
  // The number of words is a power of two.
  RecordRing(RingHead& head, std::span<std::atomic<uint64_t>> words)
      : head_(&head), words_(words.data()), mask_(words.size() - 1) {}

  uint64_t capacity() const { return mask_ + 1; }
  std::span<std::atomic<uint64_t>> words() const { return {words_, capacity()}; }
  uint64_t position() const { return head_->position.load(std::memory_order_acquire); }
  uint64_t generation_of(uint64_t position) const { return position >> std::countr_one(mask_); }
  uint64_t records_begun(RecordKind kind) const {
    return head_->records[static_cast<size_t>(kind)].load(std::memory_order_acquire);
  }

  // `body_words` is at most kMaxBody. Records of kind kOther are not counted, which saves an atomic add.
  Writer reserve(uint32_t tid, RecordKind kind, size_t body_words) const {
    const auto words = static_cast<uint16_t>(body_words + kOverhead);
    // Release: a reader that sees this reservation also sees the thread's earlier records whole.
    const uint64_t start = head_->position.fetch_add(words, std::memory_order_release);
    // Release: a reader that counts this record also sees its reservation, and so does not take it for lost.
    if (kind != RecordKind::kOther)
      head_->records[static_cast<size_t>(kind)].fetch_add(1, std::memory_order_release);
    // The next atomic add must wait for this record's stores to finish, so the cache lines ahead are
    // prefetched.
    __builtin_prefetch(&words_[(start + kLookahead) & mask_], 1);
    __builtin_prefetch(&words_[(start + kLookahead + kWordsInLine) & mask_], 1);
    return {*this, start, RecordHeader{tid, words, kind}.entry()};
  }

  void write(uint32_t tid, RecordKind kind, std::span<const ProfileEntry> body) const {
    Writer writer = reserve(tid, kind, body.size());
    // Reading the record's last word first saves page faults. A read fault also maps the nearby pages that
    // the collector has allocated, while a write fault maps only one.
    at(writer.position() + body.size() + 1);
    for (const ProfileEntry entry : body) writer.put(entry);
    writer.publish();
  }

  // Copies the body of the record at `position`, if a whole one is there. `body` has room for kMaxBody.
  bool read(uint64_t position, RecordHeader& header, ProfileEntry* body) const {
    const ProfileEntry first = at(position);
    header = RecordHeader::of(first);
    if (first.tag() != Tag::kThread || header.words < kOverhead || header.words > RecordHeader::kMaxWords)
      return false;
    const ProfileEntry last(words_[(position + header.words - 1) & mask_].load(std::memory_order_acquire));
    if (last.tag() != Tag::kSeal) return false;
    Seal seal(position);
    seal.add(first.word());
    for (size_t i = 0; i < header.words - kOverhead; ++i) {
      body[i] = at(position + 1 + i);
      seal.add(body[i].word());
    }
    return seal.entry() == last;
  }

 private:
  static constexpr uint64_t kLookahead = 128;
  static constexpr uint64_t kWordsInLine = 8;

  ProfileEntry at(uint64_t position) const {
    return ProfileEntry(words_[position & mask_].load(std::memory_order_relaxed));
  }

  RingHead* head_ = nullptr;
  std::atomic<uint64_t>* words_ = nullptr;
  uint64_t mask_ = 0;
};

}  // namespace gyre::buffer
