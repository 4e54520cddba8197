#pragma once

#include "platform/system/perf_clock.h"
#include "profiler/collector/sources/channel_mapping.h"
#include "profiler/collector/sources/expected_programs.h"
#include "profiler/collector/sources/hand_over_reader.h"
#include "profiler/collector/sources/source.h"

namespace gyre::collector {

class ChannelSource;

// Something that a process has asked for.
struct Request {
  pid_t pid;
  std::shared_ptr<ChannelSource> channel;
  buffer::EventKind kind;
  int64_t time;
  uint64_t value;
  std::string text;
};

// What the channels of one recording have in common.
struct ChannelPool {
  ChannelMapping::Whole whole_mappings;
  bool uses_perf = false;
  PerfClocks perf_clocks;
  ExpectedPrograms expected_programs;
  std::vector<Request> requests;
  std::unique_ptr<buffer::MarkerStore::Scratch> scratch = std::make_unique<buffer::MarkerStore::Scratch>();
};

// Reads the memory that libgyre.so shares with the collector: samples and markers from the ring, and threads
// and requests from the ledger. Its words may be anything. It also gives the threads their perf clocks.
class ChannelSource : public Source, public std::enable_shared_from_this<ChannelSource> {
 public:
  // Throws an Error unless `memory` is a sealed channel.
  ChannelSource(SourceContext& context, std::shared_ptr<LiveProcess> process, ChannelPool& pool,
                const UniqueFd& memory);

  void drain() override;
  void poll(int64_t now) override;
  void add_to(Snapshot::Process& snapshot) override;
  void follow_state() override;
  void end_thread(LiveThread& thread) override;
  void end_process() override;

  buffer::ChannelHeader& header() const { return mapping_.front().header(); }
  void reply(uint64_t ticket, int error) const;

  // By an id in the channel's table. Null if there is no such module.
  const PlacedModule* module(uint16_t id);
  // Finds the files of all the modules in that table, while the process may still have them.
  void place_all_modules();
  // For a stack that the library has walked.
  uint32_t intern_stack(Segment& segment, StackDecoder::Entries stack) {
    return context_.stacks.intern(
        segment, process_, stack, [this](uint16_t id) { return module(id); },
        mapping_.whole().tables().functions);
  }

 private:
  struct ThreadState {
    std::vector<Snapshot::OpenSpan> open_spans;
    PerfClocks::Clock perf_clock;
    bool perf_was_tried = false;
    int perf_signal = 0;    // 0 while the library allows no perf clock
    bool is_named = false;  // by the program, and not after its creator
  };
  struct Values;

  void drain_ring();
  void count_losses(int64_t now);
  void prepare_ring(uint64_t words);

  // In channel_records.cpp.
  void apply(const buffer::Event& event, int64_t now);
  void decode(const buffer::Record& record, int64_t now);
  void add_sample(LiveThread& thread, const Values& values, StackDecoder::Entries stack);
  void add_lock_stacks(const LiveThread& thread, const Values& values, StackDecoder::Entries entries);
  void add_marker(LiveThread& thread, const Values& values, StackDecoder::Entries stack);

  ChannelPool& pool_;
  ChannelMapping mapping_;
  buffer::RecordReader ring_reader_;
  buffer::RecordReader ledger_reader_;
  HandOverReader hand_overs_{process_, header().taught_rules};
  std::vector<PlacedModule> modules_;
  uint32_t modules_placed_ = 0;
  PerThread<ThreadState> threads_;
  uint64_t words_prepared_ = 0;
  bool has_spans_ = false;  // in this recording
  // These are in the history already.
  uint64_t samples_lost_ = 0;
  uint64_t markers_lost_ = 0;
  uint64_t children_lost_ = 0;
};

}  // namespace gyre::collector
