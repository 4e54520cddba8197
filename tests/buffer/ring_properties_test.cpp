// Random interleavings of writers and the reader, one step at a time, against a plain model.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>
#include <optional>

#include "tests/buffer/test_ring.h"

namespace gyre::buffer {
namespace {

template <class Property>
void check_seeded(Property property) {
  setenv("RC_PARAMS", "seed=20260101 max_success=300 max_size=400", 0);
  EXPECT_TRUE(rc::check(property));
}

// Each step lets one writer do a little, or lets the reader drain.
class Interleaving {
 public:
  explicit Interleaving(size_t words) : ring_(words), reader_(ring_.ring()) {}

  void step(uint16_t choice) {
    const uint32_t tid = choice % 5;
    if (tid == 0) return drain();
    Pending& pending = writers_[tid];
    if (!pending.writer) {
      pending = {ring_.ring().reserve(tid, RecordKind::kSample, 1 + choice / 5 % 30), 1U + choice / 5 % 30, 0,
                 begun_++};
      return;
    }
    for (int count = choice / 5 % 40; count > 0 && pending.done < pending.length; --count) {
      pending.writer->put(TestRing::word(tid, pending.number, pending.done++));
    }
    if (pending.done < pending.length) return;
    pending.writer->publish();
    pending.writer.reset();
    ++published_;
  }

  void drain() {
    reader_.drain([&](const Record& record) {
      RC_ASSERT(TestRing::is_whole(record));
      RC_ASSERT(TestRing::number_of(record) >= next_number_[record.tid]);
      next_number_[record.tid] = TestRing::number_of(record) + 1;
      ++read_;
    });
    RC_ASSERT(read_ + lost() <= begun_);
  }

  void finish() {
    drain();
    reader_.give_up_on_holes();
  }

  uint64_t begun() const { return begun_; }
  uint64_t published() const { return published_; }
  uint64_t read() const { return read_; }
  uint64_t lost() const { return reader_.lost(RecordKind::kSample); }

 private:
  struct Pending {
    std::optional<RecordRing::Writer> writer;
    size_t length;
    size_t done;
    uint64_t number;
  };

  TestRing ring_;
  RecordReader reader_;
  std::map<uint32_t, Pending> writers_;
  std::map<uint32_t, uint64_t> next_number_;
  uint64_t begun_ = 0;
  uint64_t published_ = 0;
  uint64_t read_ = 0;
};

TEST(RingProperties, WithoutLapsEveryPublishedRecordIsReadOnceAndInOrder) {
  check_seeded([](const std::vector<uint16_t>& steps) {
    Interleaving run(1 << 14);
    for (const uint16_t step : steps) run.step(step);
    run.finish();
    RC_ASSERT(run.read() == run.published());
    RC_ASSERT(run.lost() == run.begun() - run.published());
  });
}

TEST(RingProperties, WithLapsNothingIsTornAndWhatIsNotReadIsCounted) {
  uint64_t lapped = 0;
  check_seeded([&](const std::vector<uint16_t>& steps) {
    Interleaving run(64);
    for (const uint16_t step : steps) run.step(step);
    run.finish();
    RC_ASSERT(run.read() + run.lost() == run.begun());
    lapped += run.published() - run.read();
  });
  EXPECT_GT(lapped, 100) << "the runs were meant to lap the ring";
}

TEST(RingProperties, DynamicStringsComeBackAsTheyWent) {
  check_seeded([](std::string text, const std::string& more) {
    text = (text + more).substr(0, kMaxDynamicString);
    ProfileEntry entries[dynamic_string_entries(kMaxDynamicString)];
    const ProfileEntry* end = put_dynamic_string(entries, Tag::kCodeLocation, text);
    RC_ASSERT(static_cast<size_t>(end - entries) == dynamic_string_entries(text.size()));
    const ProfileEntry* next = entries;
    char copy[kMaxDynamicString];
    RC_ASSERT(std::string(take_dynamic_string(next, end, copy)) == text);
    RC_ASSERT(next == end);
  });
}

TEST(RingProperties, BytesGoIntoWordsUnchanged) {
  check_seeded([](const std::string& text) {
    std::string copy;
    for_each_word(text,
                  [&](uint64_t word) { copy.append(reinterpret_cast<const char*>(&word), sizeof word); });
    RC_ASSERT(copy == text + std::string(-text.size() % 8, '\0'));
  });
}

TEST(RingProperties, TimesAndAddressesSurviveTheirShortPayloads) {
  check_seeded([](uint32_t high, uint32_t low, int32_t distance, uint16_t module) {
    const int64_t now = (int64_t{high} << 30) + low;
    RC_ASSERT(ProfileEntry(Tag::kTime, now + distance).time_near(now) == now + distance);
    const uintptr_t start = uintptr_t{high} << 15;
    const ProfileEntry location = ProfileEntry::location(module | 1, start + low);
    RC_ASSERT(location.module() == (module | 1));
    RC_ASSERT(location.offset_from(start) == low);
  });
}

}  // namespace
}  // namespace gyre::buffer
