#include "profiler/buffer/channel.h"

#include <gmock/gmock.h>

#include <memory>

#include "profiler/buffer/invitation.h"
#include "profiler/buffer/stack_encoder.h"

namespace gyre::buffer {
namespace {

using testing::ElementsAre;
using Status = MarkerStore::Status;

class ChannelTest : public testing::Test {
 protected:
  static constexpr size_t kRingBytes = 64 << 10;

  ProfileEntry add(const Marker& marker) {
    channel_.buffer().add_marker(7, 1234, marker);
    ProfileEntry entry{};
    reader_.drain([&](const Record& record) { entry = record.body[0]; });
    return entry;
  }

  Status find(ProfileEntry entry) {
    return channel_.buffer().find_marker(entry, channel_.buffer().ring().position(), *scratch_, found_);
  }

  void lap_ring(int laps) {
    const std::vector<ProfileEntry> filler(1022, {Tag::kLine, 1});
    for (int i = 0; i < 8 * laps; ++i) channel_.buffer().ring().write(7, RecordKind::kSample, filler);
  }

  std::vector<RingHead> memory_ = std::vector<RingHead>(Channel::size_for(kRingBytes) / sizeof(RingHead));
  Channel channel_{reinterpret_cast<char*>(memory_.data()), kRingBytes};
  RecordReader reader_{channel_.buffer().ring()};
  std::unique_ptr<MarkerStore::Scratch> scratch_ = std::make_unique<MarkerStore::Scratch>();
  Marker found_{};
};

TEST_F(ChannelTest, AMarkerKeepsItsNameAndFields) {
  const MarkerField fields[] = {{FieldType::kText, "path", 0, "/a/longer/path"},
                                {FieldType::kBytes, "size", 4096, ""}};
  ASSERT_EQ(find(add({MarkerKind::kSpan, "read file", fields, 99, 3})), Status::kFound);
  EXPECT_EQ(found_.kind, MarkerKind::kSpan);
  EXPECT_EQ(found_.name, "read file");
  EXPECT_EQ(found_.start, 99);
  EXPECT_EQ(found_.depth, 3);
  ASSERT_EQ(found_.fields.size(), 2);
  EXPECT_EQ(found_.fields[0].text, "/a/longer/path");
  EXPECT_EQ(found_.fields[1].key, "size");
  EXPECT_EQ(found_.fields[1].number, 4096);
}

TEST_F(ChannelTest, AMarkerExpiresWhenTheRingHasLappedIt) {
  const ProfileEntry entry = add({MarkerKind::kInstant, "old"});
  lap_ring(1);
  EXPECT_EQ(find(entry), Status::kFound);
  lap_ring(1);
  EXPECT_EQ(find(entry), Status::kExpired);
  EXPECT_EQ(find(add({MarkerKind::kInstant, "new"})), Status::kFound);
}

TEST_F(ChannelTest, AMarkerExpiresWhenTheStoreHasLappedIt) {
  const std::string name(kMaxDynamicString, 'x');
  const ProfileEntry entry = add({MarkerKind::kInstant, name});
  for (size_t i = 0; i < kRingBytes / name.size(); ++i) add({MarkerKind::kInstant, name});
  EXPECT_EQ(find(entry), Status::kExpired);
}

TEST_F(ChannelTest, AResetExpiresAllEarlierMarkers) {
  const ProfileEntry before = add({MarkerKind::kInstant, "before"});
  channel_.buffer().reset();
  EXPECT_EQ(find(before), Status::kReset);
  EXPECT_EQ(find(add({MarkerKind::kInstant, "after"})), Status::kFound);
}

TEST_F(ChannelTest, AFullLedgerKeepsTheOldAndStillTakesRequests) {
  uint64_t posted = 0;
  while (channel_.ledger().post({.kind = EventKind::kThreadStart, .value = posted, .text = "worker"}))
    ++posted;
  EXPECT_TRUE(channel_.ledger().post({.kind = EventKind::kExit, .value = posted}));
  RecordReader reader(channel_.ledger().ring());
  uint64_t next = 0;
  channel_.ledger().drain(reader, [&](const Event& event) { EXPECT_EQ(event.value, next++); });
  EXPECT_EQ(next, posted + 1);
  EXPECT_TRUE(channel_.ledger().post({EventKind::kThreadEnd}));
}

TEST_F(ChannelTest, AModuleKeepsItsIdWhenAnotherTakesItsAddress) {
  ModuleTable& modules = channel_.tables().modules;
  const LoadedModule module{.start = 0x1000, .end = 0x9000};
  const uint16_t first = modules.add(module, "liba.so");
  EXPECT_NE(modules.add(module, "libb.so"), first);
  EXPECT_EQ(modules.add(module, "liba.so"), first);
  LoadedModule found;
  std::string_view path;
  ASSERT_TRUE(modules.find(first, found, path));
  EXPECT_EQ(path, "liba.so");
  EXPECT_FALSE(modules.find(3, found, path));
}

TEST(Text, IsCutAtTheEdgeOfACharacter) {
  const std::string text = std::string(510, 'a') + "\u20ac" + "tail";
  EXPECT_EQ(cut_text(text.c_str(), 512).size(), 510);
  EXPECT_EQ(cut_text(text.c_str(), 513).size(), 513);
  EXPECT_EQ(cut_text(nullptr, 512), "");
}

TEST(Invitation, PassesThroughTheEnvironment) {
  const EnvironmentEntry entry = to_environment({.name = 0xfe01, .first_pid = 42, .interval = 1000});
  const std::string_view value = std::string_view(entry.data()).substr(Invitation::kVariable.size() + 1);
  Invitation copy;
  ASSERT_TRUE(from_environment(value, copy));
  EXPECT_EQ(copy.name, 0xfe01);
  EXPECT_EQ(copy.first_pid, 42);
  EXPECT_FALSE(from_environment(value.substr(2), copy));
  EXPECT_FALSE(from_environment("off", copy));
}

// Frame N has the address N and the stack pointer 100 N.
std::vector<std::string> encode(size_t frames, const LabelStack* labels, bool whole = true) {
  std::vector<ProfileEntry> entries(StackEncoder::kMaxEntries);
  StackEncoder encoder(entries.data(), labels);
  for (uintptr_t i = 1; i <= frames; ++i) encoder({i, 100 * i, 0});
  const auto stack = encoder.finish(whole);
  std::vector<std::string> names;
  char text[kMaxDynamicString];
  for (const ProfileEntry *next = stack.data(), *end = next + stack.size(); next != end;) {
    if (next->tag() == Tag::kCodeLocation) {
      names.emplace_back(take_dynamic_string(next, end, text));
    } else {
      names.push_back(next->tag() == Tag::kGap ? "gap" : std::to_string(next->payload()));
      ++next;
    }
  }
  return names;
}

TEST(StackEncoder, PutsALabelBetweenItsPusherAndTheNextFrame) {
  const auto labels = std::make_unique<LabelStack>();
  labels->push({400, 0, "by 4", ""});
  labels->push({208, 0, "by 2", ""});
  labels->push({200, 0, "by 2 again", ""});
  labels->push({100, 0, "by 1", ""});
  EXPECT_THAT(encode(5, labels.get()),
              ElementsAre("by 1", "1", "by 2 again", "by 2", "2", "3", "by 4", "4", "5"));
  EXPECT_THAT(encode(3, labels.get(), false),
              ElementsAre("by 1", "1", "by 2 again", "by 2", "2", "3", "gap", "by 4"));
}

TEST(StackEncoder, KeepsBothEndsOfADeepStack) {
  EXPECT_THAT(encode(StackEncoder::kMaxFrames, nullptr), testing::Not(testing::Contains("gap")));
  for (const size_t depth : {StackEncoder::kMaxFrames + 1, StackEncoder::kMaxFrames + 2, size_t{50'000}}) {
    const std::vector<std::string> names = encode(depth, nullptr);
    const size_t gap = std::ranges::find(names, "gap") - names.begin();
    ASSERT_EQ(gap, StackEncoder::kMaxFrames / 2);
    for (size_t i = 0; i < gap; ++i) ASSERT_EQ(names[i], std::to_string(i + 1));
    for (size_t i = gap + 1; i < names.size(); ++i)
      ASSERT_EQ(names[i], std::to_string(depth - (names.size() - 1 - i)));
  }
}

TEST(LabelStack, PopsStillMatchAfterItOverflows) {
  const auto labels = std::make_unique<LabelStack>();
  labels->pop();
  for (int i = 0; i < 2000; ++i) labels->push({0, 0, "deep", ""});
  EXPECT_EQ(labels->size(), LabelStack::kMaxDepth);
  for (int i = 0; i < 1999; ++i) labels->pop();
  labels->push({0, 0, "next", "kind"});
  ASSERT_EQ(labels->size(), 2);
  EXPECT_EQ((*labels)[1].name, "next");
  EXPECT_EQ((*labels)[1].category, "kind");
}

}  // namespace
}  // namespace gyre::buffer
