#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "profiler/collector/sources/perf_source.h"
#include "profiler/stopper/protocol.h"

namespace gyre::collector {

class StopSource;

// The collector's link to its stopper, the process that does the stopping. It is started by the first order.
class StopperLink {
 public:
  explicit StopperLink(SourceContext& context) : context_(context) {}

  // `stack_bytes` is how much of the stack each sample copies.
  void watch(StopSource& source, LiveThread& thread, uint32_t stack_bytes);
  void forget(const StopSource& source, const LiveThread& thread);
  // Sends the orders that are waiting, and hands each report to its source. It never waits.
  void exchange();
  bool was_started() const { return was_started_; }

 private:
  void start();
  void send_orders();

  SourceContext& context_;
  UniqueFd socket_;
  bool was_started_ = false;
  std::deque<stopper::Order> orders_;
  absl::flat_hash_map<uint64_t, std::pair<StopSource*, LiveThread*>> watched_;  // by the threads' serials
};

// Samples the threads that have `is_sampled_outside` where perf is refused. The stopper stops each for a
// moment while it runs, and this walks the copy of its stack.
class StopSource : public Source {
 public:
  StopSource(SourceContext& context, std::shared_ptr<LiveProcess> process, PerfPool& perf, StopperLink& link)
      : Source(context, std::move(process)), perf_(perf), link_(link) {}
  ~StopSource() override { forget_all(); }

  void drain() override;
  void poll(int64_t now) override;
  void follow_state() override { forget_all(); }
  void end_thread(LiveThread& thread) override;

  // `extra` is what follows the report in its message.
  void add(LiveThread& thread, const stopper::Report& report, std::string_view extra);

 private:
  void forget_all();

  PerfPool& perf_;
  StopperLink& link_;
  PerThread<uint32_t> watched_;  // with the size of their copies
  uint32_t stack_bytes_ = 16 << 10;
  WalkedStack stack_;
};

}  // namespace gyre::collector
