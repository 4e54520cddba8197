// A thread that is too large for one part, from the history through a Gecko file and back.
#include <gmock/gmock.h>

#include "profiler/collector/output.h"
#include "profiler/formats/formats.h"
#include "profiler/formats/read_profiles.h"
#include "tests/support/files.h"

namespace gyre::collector {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr uint32_t kSpans = 60'000;

// The n-th span has a root, and below it the digits of n in base 16, the lowest first. Every tenth is a wait,
// and has a marker.
Snapshot numbered_spans(uint32_t distinct_stacks) {
  History history(size_t{64} << 20, 0, 0);
  const auto module = std::make_shared<Module>(Module::Identity{"app", "", 1 << 20, true}, nullptr);
  const auto thread =
      std::make_shared<ThreadInfo>(ThreadInfo{0, 1, "app", 0, 0, true, std::make_shared<ProcessInfo>()});
  for (uint32_t number = 1; number <= kSpans; ++number) {
    Segment& segment = history.current();
    const uint32_t owner = segment.modules.intern(module);
    uint32_t stack = segment.push(kNone, {Frame::kNative, owner, 1});
    for (const uint32_t shift : {0, 4, 8, 12, 16, 16, 16})
      stack = segment.push(stack, {Frame::kNative, owner, 16 + (number % distinct_stacks >> shift & 15)});
    Track& track = segment.track(thread);
    const int64_t end = number * kMs;
    if (number % 10 != 0) {
      segment.append(track.spans, {end, kMs, stack, 0, Span::kUser});
    } else {
      segment.append(track.spans, {end - kMs / 2, 0, stack, 0, Span::kWait});
      segment.append(track.absences, {end - kMs, end, kMs, 0, Absence::kExact});
      segment.append(track.markers,
                     {0, number * kMs, segment.intern("mark"), stack, 0, 0, buffer::MarkerKind::kInstant});
    }
    if (number % 20'000 == 0) history.seal(number * kMs);
  }
  return history.snapshot({0, kSpans * kMs});
}

model::Profile written_and_read(const Snapshot& snapshot) {
  const test::TempDir dir;
  const Summary summary = write_profile(snapshot, {"app", "perf", kMs, kMs, {}}, dir / "a.json");
  EXPECT_EQ(summary.running_rows, kSpans / 10 * 9);
  EXPECT_EQ(summary.waiting_rows, kSpans / 10);
  return read_profiles({dir / "a.json"}, false);
}

void expect_numbered_spans(const model::Profile& profile, uint32_t distinct_stacks) {
  uint32_t expected = 0;
  uint32_t wrong = 0;
  profile.threads.at(0).spans.for_each([&](const model::Span& span) {
    uint64_t number = 0;
    uint32_t stack = span.stack;
    for (; profile.stacks[stack].prefix != kNone; stack = profile.stacks[stack].prefix)
      number = number * 16 + profile.leaf(stack).offset - 16;
    ++expected;
    if (number != expected % distinct_stacks || std::abs(span.time - expected) > 0.002 ||
        profile.leaf(stack).offset != 1)
      ++wrong;
  });
  EXPECT_EQ(expected, kSpans);
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(profile.threads.at(0).markers.size(), kSpans / 10);
}

TEST(SnapshotStream, KeepsEachStackOnceOverSeveralParts) {
  const model::Profile profile = written_and_read(numbered_spans(16));
  expect_numbered_spans(profile, 16);
  EXPECT_EQ(profile.stacks.size(), 2 + 16 * 7) << "with [no stack] and the root";
}

TEST(SnapshotStream, BeginsANewTableWhenTheStacksAreTooMany) {
  const Snapshot snapshot = numbered_spans(UINT32_MAX);
  const model::Profile profile = written_and_read(snapshot);
  ASSERT_GT(profile.stacks.size(), most_named_stacks(snapshot.history_limit));
  expect_numbered_spans(profile, UINT32_MAX);
}

TEST(SnapshotStream, GivesEachMarkerItsNameThoughTooManyToKeep) {
  constexpr uint32_t kMarkers = 250'000, kNames = 110'000;
  const auto name_of = [](uint32_t number) {
    return (number % 7 == 0 ? "é" : "e") + std::to_string(number % kNames);
  };
  History history(size_t{64} << 20, 0, 0);
  const auto thread =
      std::make_shared<ThreadInfo>(ThreadInfo{0, 1, "app", 0, 0, true, std::make_shared<ProcessInfo>()});
  Segment& segment = history.current();
  for (uint32_t number = 0; number < kMarkers; ++number) {
    segment.append(segment.track(thread).markers, {0, (number + 1) * kMs, segment.intern(name_of(number)),
                                                   kNone, 0, 0, buffer::MarkerKind::kInstant});
  }
  history.seal(kMarkers * kMs);
  const test::TempDir dir;
  write_profile(history.snapshot({0, kMarkers * kMs}), {"app", "perf", kMs, kMs, {}}, dir / "a.json");

  const model::Profile profile = read_profiles({dir / "a.json"}, false);
  const auto& markers = profile.threads.at(0).markers;
  ASSERT_EQ(markers.size(), kMarkers);
  for (uint32_t number = 0; number < kMarkers; ++number) ASSERT_EQ(markers[number].name, name_of(number));
}

TEST(Formats, AreNamedByTheirExtensions) {
  for (const char* path : {"a.pb", "a.pb.gz", "a.json.pb.gz"}) EXPECT_TRUE(is_pprof(path)) << path;
  for (const char* path : {"a", "a.gz", "a.json.gz", "a.svg", "a.pprof", "a.pb/b"})
    EXPECT_EQ(recording_format(path).name, "gecko") << path;
  EXPECT_EQ(format_named_by("a.svg")->name, "svg");
  EXPECT_EQ(extension_start("a.b.pprof.gz"), 3);
}

}  // namespace
}  // namespace gyre::collector
