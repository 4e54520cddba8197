// A process that writes anything at all into its channel and its allocation record, against the collector's
// own code for reading it.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <random>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/unwind/local_memory.h"
#include "profiler/buffer/allocation_record.h"
#include "profiler/collector/output.h"
#include "profiler/collector/process_set.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/profile.h"

namespace gyre::collector {
namespace {

using buffer::ProfileEntry;
using buffer::Tag;

constexpr size_t kRingBytes = 64 << 10;
constexpr size_t kChannelBytes = buffer::Channel::size_for(kRingBytes);

UniqueFd sealed_memory(size_t size) {
  UniqueFd memory(memfd_create("shared", MFD_ALLOW_SEALING));
  if (ftruncate(memory.get(), size) != 0 || fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    fail_errno("memfd");
  return memory;
}

class Scribbler {
 public:
  Scribbler(uint64_t seed, pid_t pid) : random_(seed), pid_(pid) {
    if (!record_.map(record_memory_.get(), buffer::kUsualDistance)) fail_errno("mmap");
    record_.header().coverage = buffer::AllocationHeader::kFromStart;
    bytes_ = static_cast<char*>(
        mmap(nullptr, kChannelBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0));
    channel_ = buffer::Channel(bytes_, kRingBytes);
    LocalAddressSpace([](const LoadedModule&, const char*) {
      return uint16_t{1};
    }).find_module(reinterpret_cast<uintptr_t>(&qsort_r), libc_);
  }
  ~Scribbler() {
    munmap(bytes_, kChannelBytes);
    record_.unmap();
  }

  std::vector<UniqueFd> descriptors() const {
    std::vector<UniqueFd> all;
    all.emplace_back(dup(memory_.get()));
    all.emplace_back(dup(record_memory_.get()));
    return all;
  }

  // Records with true seals get past the reader, and so test all that lies behind it.
  void act(bool scribbles) {
    switch (random_() % (scribbles ? 7 : 5)) {
      case 0:
        return write_sample();
      case 1:
        return write_marker();
      case 2:
        return channel_.buffer().ring().write(tid(), static_cast<buffer::RecordKind>(random_() % 4),
                                              entries());
      case 3:
        return post_event();
      case 4:
        return add_module();
      case 5:
        return scribble(random_() % kChannelBytes, random_() % 4096);
      default:
        return scribble(random_() % (sizeof(buffer::ChannelHeader) - sizeof(buffer::ModuleTable) + 512),
                        random_() % 3);
    }
  }

  void allocate(bool scribbles) {
    switch (random_() % (scribbles ? 5 : 3)) {
      case 0:
        return add_site();
      case 1:
        return add_block();
      case 2:
        return log_free();
      case 3:
        return scribble_on(&record_.header(), sizeof(buffer::AllocationHeader));
      default:
        scribble_on(&record_.sites[0], kRows * sizeof(buffer::SiteRow));
        return scribble_on(&record_.blocks[0], kRows * sizeof(buffer::BlockRow));
    }
  }

 private:
  static constexpr uint32_t kRows = 64;

  int64_t time() { return random_() % 4 != 0 ? clock::now() : static_cast<int64_t>(number()); }
  uint32_t site() { return random_() % 8 != 0 ? random_() % kRows : number(); }

  void add_site() {
    buffer::AllocationHeader& header = record_.header();
    const std::vector<ProfileEntry> stack = entries();
    buffer::SiteRow& row = record_.sites[random_() % kRows];
    row.first_entry = random_() % 4096;
    row.entry_count = stack.size();
    std::ranges::copy(stack, &record_.entries[row.first_entry]);
    for (buffer::Tally* tally : {&row.unlogged, &row.at_peak}) {
      tally->bytes += number();
      tally->blocks += number();
    }
    if (random_() % 8 == 0) header.peak_time = time();
    row.peak_time = header.peak_time.load();
    header.sites_used = kRows;
    header.has_new_unlogged = true;
  }

  void add_block() {
    buffer::BlockRow& row = record_.blocks[random_() % kRows];
    row.size = number();
    row.time = time();
    row.site = site();
    row.tid = tid();
    row.address = number();
    record_.header().blocks_used = kRows;
    record_.header().live_bytes = static_cast<int64_t>(number());
  }

  void log_free() {
    const buffer::FreedBlock freed{number(), number(), time(), time(), site(), site()};
    auto writer = record_.log().reserve(tid(), buffer::RecordKind::kOther, sizeof freed / 8);
    writer.put_bytes({reinterpret_cast<const char*>(&freed), sizeof freed});
    writer.publish();
  }

  void scribble_on(void* start, size_t size) {
    for (int i = 0; i < 4; ++i) static_cast<char*>(start)[random_() % size] = static_cast<char>(random_());
  }

  uint64_t number() { return random_() % 8 == 0 ? -(random_() % 3) : random_() >> random_() % 64; }
  uint32_t tid() {
    return random_() % 4 != 0 ? pid_ : 0x7ffffff0 + random_() % 32;
  }  // no real thread but its own

  std::string text(size_t longest) {
    std::string bytes(random_() % longest, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }

  std::vector<ProfileEntry> entries() {
    std::vector<ProfileEntry> all(random_() % 40);
    for (ProfileEntry& entry : all) {
      entry = random_() % 2 == 0 ? ProfileEntry::location(random_() % 6, libc_.start + number() % 2'000'000)
                                 : ProfileEntry(static_cast<Tag>(random_() % 24), number());
    }
    return all;
  }

  void write_sample() {
    std::vector<ProfileEntry> body = entries();
    body.insert(
        body.begin(),
        {{Tag::kSample, random_() % 6}, {Tag::kTime, clock::now()}, {Tag::kCpuTime, number() % 5'000'000}});
    channel_.buffer().ring().write(tid(), buffer::RecordKind::kSample, body);
  }

  void write_marker() {
    const std::string name = text(600);
    const std::string key = text(4);
    const buffer::MarkerField field{static_cast<buffer::FieldType>(random_() % 5), key,
                                    std::bit_cast<double>(number()), name};
    const std::vector fields(random_() % 20, field);
    const buffer::Marker marker{static_cast<buffer::MarkerKind>(random_() % 8), name, fields,
                                static_cast<int64_t>(number()), static_cast<uint16_t>(number())};
    channel_.buffer().add_marker(tid(), clock::now(), marker, entries());
  }

  void post_event() {
    channel_.ledger().post(
        {static_cast<buffer::EventKind>(random_() % 24), tid(), 0, number(), number(), text(40)});
  }

  void add_module() {
    const LoadedModule invented{
        .start = number(), .end = number(), .build_id_size = static_cast<uint8_t>(number())};
    const bool is_real = random_() % 2 == 0;
    channel_.tables().modules.add(is_real ? libc_ : invented,
                                  is_real ? "/lib/x86_64-linux-gnu/libc.so.6" : text(30));
  }

  void scribble(size_t offset, size_t size) {
    for (size_t i = offset; i <= offset + size && i < kChannelBytes; ++i)
      bytes_[i] = static_cast<char>(random_());
  }

  std::mt19937_64 random_;
  pid_t pid_;
  UniqueFd memory_ = sealed_memory(kChannelBytes);
  UniqueFd record_memory_ = sealed_memory(buffer::AllocationRecord::kFileBytes);
  buffer::AllocationRecord record_;
  char* bytes_;
  buffer::Channel channel_;
  LoadedModule libc_;
};

class Scribbling : public testing::Test {
 protected:
  static Settings settings() {
    setenv("GYRE_BUFFER", "64K", 1);
    setenv("GYRE_HISTORY", "1M", 1);
    setenv("GYRE_CLOCK", "timer", 1);
    setenv("GYRE_ALLOC", "on", 1);
    return read_settings();
  }

  buffer::Hello hello() const { return {.time = clock::now(), .own_pid = idle_.pid(), .has_allocations = 1}; }

  test::Process idle_{{"cat"}};
  const Settings settings_ = settings();
  Notes notes_{[](const std::string&) {}};
  ProcessSet processes_{settings_, notes_};
};

TEST_F(Scribbling, TheCollectorSurvivesAndWritesAValidFile) {
  const test::TempDir directory;
  size_t samples = 0;
  size_t markers = 0;
  size_t allocations = 0;
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    const int64_t start = clock::now();
    processes_.set_state(buffer::RecordingState::kRecording, start);
    Scribbler process(seed, idle_.pid());
    ASSERT_TRUE(processes_.add_process(idle_.pid(), hello(), process.descriptors()));
    for (int step = 0; step < 600; ++step) {
      process.act(step > 150);
      process.allocate(step > 150);
      if (step % 20 == 0) processes_.poll();
    }
    processes_.end_process(idle_.pid());
    write_profile(processes_.snapshot({start, processes_.seal()}), processes_.facts(),
                  directory / "profile.json");
    const test::Profile profile = test::read_profile(directory / "profile.json");
    samples += profile.samples().rows.size();
    for (const test::Marker& marker : profile.markers())
      ++(marker.name == "Native allocation" ? allocations : markers);
    EXPECT_LE(processes_.history().bytes(), 1 << 20);
  }
  EXPECT_GT(samples, 100);
  EXPECT_GT(markers, 100);
  EXPECT_GT(allocations, 100);
}

TEST_F(Scribbling, AChannelThatCouldShrinkIsRefused) {
  std::vector<UniqueFd> unsealed;
  unsealed.emplace_back(memfd_create("channel", 0));
  ASSERT_EQ(ftruncate(unsealed[0].get(), kChannelBytes), 0);
  EXPECT_FALSE(processes_.add_process(idle_.pid(), {}, std::move(unsealed)));
  EXPECT_FALSE(processes_.add_process(idle_.pid(), hello(), {}));
  EXPECT_THAT(notes_.all(), testing::Contains(testing::HasSubstr("no sealed buffer")));
}

}  // namespace
}  // namespace gyre::collector
