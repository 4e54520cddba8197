// Real threads, signals and processes on one ring, under ThreadSanitizer.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "tests/buffer/test_ring.h"

namespace gyre::buffer {
namespace {

class CheckingReader {
 public:
  explicit CheckingReader(const TestRing& ring) : reader_(ring.ring()) {}

  void drain() {
    reader_.drain([&](const Record& record) {
      EXPECT_TRUE(TestRing::is_whole(record));
      EXPECT_GE(TestRing::number_of(record), next_number_[record.tid]);
      next_number_[record.tid] = TestRing::number_of(record) + 1;
      ++read_;
    });
  }

  // Returns the number of records lost.
  uint64_t finish() {
    drain();
    reader_.give_up_on_holes();
    return reader_.lost(RecordKind::kSample);
  }

  uint64_t read() const { return read_; }

 private:
  RecordReader reader_;
  std::map<uint32_t, uint64_t> next_number_;
  uint64_t read_ = 0;
};

constexpr uint32_t kWriters = 8;
constexpr uint64_t kRecordsEach = 10'000;

// Drains while the writers run. `midway(number)` is called in the middle of each record.
template <class Midway>
void run_writers(const TestRing& ring, CheckingReader& reader, Midway midway) {
  std::atomic<uint32_t> running = kWriters;
  std::vector<std::jthread> writers;
  for (uint32_t tid = 1; tid <= kWriters; ++tid) {
    writers.emplace_back([&, tid] {
      for (uint64_t number = 0; number < kRecordsEach; ++number)
        ring.write(tid, number, 1 + number % 23, [&] { midway(number); });
      --running;
    });
  }
  while (running > 0) reader.drain();
}

TEST(RingStress, ARoomyRingLosesNothing) {
  const TestRing ring(1 << 21);
  CheckingReader reader(ring);
  run_writers(ring, reader, [](uint64_t number) {
    if (number % 500 == 0) std::this_thread::yield();
  });
  EXPECT_EQ(reader.finish(), 0);
  EXPECT_EQ(reader.read(), kWriters * kRecordsEach);
}

TEST(RingStress, WritersThatStallForLapsTearNothing) {
  const TestRing ring(512);
  CheckingReader reader(ring);
  run_writers(ring, reader, [&](uint64_t number) {
    // Stays in the middle of its record until the ring has gone round twice.
    const uint64_t start = ring.ring().position();
    while (number % 100 == 0 && ring.ring().position() < start + 1024)
      ring.ring().reserve(0, RecordKind::kOther, 30);
  });
  const uint64_t lost = reader.finish();
  EXPECT_GT(lost, 0);
  EXPECT_EQ(reader.read() + lost, kWriters * kRecordsEach);
}

const TestRing* handlers_ring;
thread_local uint64_t handled;
std::atomic<uint64_t> all_handled;

TEST(RingStress, AWriterIsInterruptedByItsOwnHandler) {
  const TestRing ring(1 << 21);
  handlers_ring = &ring;
  struct sigaction action {};
  action.sa_handler = [](int) {
    handlers_ring->write(gettid() + kWriters, handled++, 9);
    ++all_handled;
  };
  ASSERT_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
  CheckingReader reader(ring);
  run_writers(ring, reader, [](uint64_t number) {
    if (number % 10 == 0) raise(SIGUSR1);
  });
  EXPECT_EQ(reader.finish(), 0);
  EXPECT_EQ(all_handled, kWriters * kRecordsEach / 10);
  EXPECT_EQ(reader.read(), kWriters * kRecordsEach + all_handled);
}

TEST(RingStress, AWriterKilledHalfwayCostsOnlyItsOwnRecord) {
  constexpr uint32_t kVictims = 20;
  const TestRing ring(1 << 16);
  CheckingReader reader(ring);
  for (uint32_t victim = 1; victim <= kVictims; ++victim) {
    const pid_t child = fork();
    if (child == 0) {
      ring.write(victim, 0, 10);
      ring.write(victim, 1, 40, [] { kill(getpid(), SIGKILL); });
      _exit(0);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFSIGNALED(status));
    ring.write(1000, victim, 10);
    reader.drain();
    EXPECT_EQ(reader.read(), 2 * victim);
  }
  EXPECT_EQ(reader.finish(), kVictims);
}

}  // namespace
}  // namespace gyre::buffer
