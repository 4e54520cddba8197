#include "profiler/collector/sources/channel_source.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <climits>
#include <csignal>

#include "profiler/collector/sources/script_frames.h"

namespace gyre::collector {

using buffer::RecordKind;

ChannelSource::ChannelSource(SourceContext& context, std::shared_ptr<LiveProcess> process, ChannelPool& pool,
                             const UniqueFd& memory)
    : Source(context, std::move(process)),
      pool_(pool),
      mapping_(memory, context.settings.ring_bytes, pool.whole_mappings),
      ring_reader_(mapping_.front().buffer().ring()),
      ledger_reader_(mapping_.front().ledger().ring()) {
  process_.waits.watch = &header().locks;
}

// The ledger comes first: a thread's start is in it before its samples are in the ring.
void ChannelSource::drain() {
  if (ledger_reader_.is_behind())
    mapping_.front().ledger().drain(ledger_reader_,
                                    [&](const buffer::Event& event) { apply(event, clock::now()); });
  int64_t now = clock::now();
  if (context_.is_recording() && header().heartbeat < now - buffer::kLongestAbsence) {
    context_.notes.add("absence",
                       fmt::format("samples may be missing: the collector was stopped or held up for over "
                                   "{} s, after which processes take none",
                                   buffer::kLongestAbsence / clock::kSecond));
  }
  if (ring_reader_.is_behind()) {
    drain_ring();
    now = clock::now();
  }
  mapping_.release_if_unused(now);
  header().heartbeat = now;
  count_losses(now);
  if (const uint32_t runtime = header().unknown_runtime.exchange(0))
    note_unknown_runtime(context_.notes, runtime >> 16, runtime, process_.info->name);
  if (const uint32_t count = header().modules_unloaded;
      std::exchange(process_.modules_unloaded, count) != count)
    process_.code.note_unload();
  process_.gyre_resident_bytes = mapping_.front().bytes_written();
}

void ChannelSource::drain_ring() {
  constexpr unsigned kRecordsBetweenHeartbeats = 1024;
  const buffer::RecordRing ring = mapping_.whole().buffer().ring();
  ring_reader_.follow(ring);
  const uint64_t before = ring_reader_.position();
  int64_t now = clock::now();
  unsigned records = 0;
  ring_reader_.drain([&](const buffer::Record& record) {
    if (records++ % kRecordsBetweenHeartbeats == 0) {
      header().heartbeat = now = clock::now();
      if (history_.current_is_full(now)) history_.seal(now);
    }
    decode(record, now);
  });
  if (const uint64_t words = ring_reader_.position() - before; words > 0) {
    prepare_ring(2 * words);
    context_.pace.note_fill(static_cast<double>(words) / ring.capacity(), now);
  }
}

void ChannelSource::count_losses(int64_t now) {
  const auto add = [&](Loss::Cause cause, uint64_t& counted, uint64_t total) {
    constexpr uint64_t kBelievable = uint64_t{1} << 40;
    if (total <= counted || total > kBelievable) return false;
    history_.add_loss(cause, total - std::exchange(counted, total),
                      std::max(process_.info->start, std::min(now, context_.pace.last_poll())));
    return true;
  };
  if (!process_.is_tracked) add(Loss::kProcessesNotSampled, children_lost_, header().children_not_sampled);
  add(Loss::kRingLapped, samples_lost_, ring_reader_.lost(RecordKind::kSample));
  if (add(Loss::kMarkersLost, markers_lost_, ring_reader_.lost(RecordKind::kMarker))) {
    for (auto& [thread, state] : threads_) state.open_spans.clear();  // their ends may be among the lost
  }
}

// On the ring's first lap, has the kernel make the pages for so many more words, to spare the handler that.
void ChannelSource::prepare_ring(uint64_t words) {
  constexpr uint64_t kStep = (64 << 10) / sizeof(uint64_t);  // what one fault maps
  const auto ring = mapping_.whole().buffer().ring().words();
  const uint64_t wanted = std::min(ring_reader_.position(), ring.size()) + std::min(words, 16 * kStep);
  const uint64_t end = std::min((wanted / kStep + 1) * kStep, ring.size());
  if (wanted < kStep / 4 || end <= words_prepared_) return;  // a short process needs none
  madvise(&ring[words_prepared_], (end - words_prepared_) * sizeof(uint64_t), MADV_POPULATE_WRITE);
  words_prepared_ = end;
}

void ChannelSource::reply(uint64_t ticket, int error) const {
  std::atomic<uint32_t>& word = header().replies[ticket % std::size(header().replies)];
  word.store(static_cast<uint32_t>(ticket << 8 | error), std::memory_order_release);
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

// Only threads that run get a perf clock, so that idle and short-lived threads cost nothing.
void ChannelSource::poll(int64_t /*now*/) {
  header().state = context_.state;
  for (const auto& [tid, thread] : process_.threads) {
    if (!pool_.uses_perf || process_.is_leaving()) return;
    if (thread.last_sampled < context_.state_since || thread.info->end != 0 || thread.is_sampled_outside)
      continue;
    ThreadState& state = threads_[&thread];
    if (thread.switches_often) {
      state.perf_clock = nullptr;
      state.perf_was_tried = false;
      continue;
    }
    if (state.perf_signal == 0 || std::exchange(state.perf_was_tried, true)) continue;
    state.perf_clock = pool_.perf_clocks.start(process_.pid(), thread.info->tid, context_.settings.interval,
                                               state.perf_signal);
    pool_.uses_perf = !pool_.perf_clocks.refusal();
  }
}

void ChannelSource::add_to(Snapshot::Process& snapshot) {
  absl::flat_hash_map<uint64_t, const ThreadState*> by_serial;
  for (const auto& [thread, state] : threads_) by_serial[thread->info->serial] = &state;
  for (Snapshot::Thread& thread : snapshot.threads) {
    if (const ThreadState* state = by_serial[thread.info.serial]) thread.open_spans = state->open_spans;
  }
}

void ChannelSource::follow_state() {
  header().state = context_.state;
  has_spans_ = false;
  for (auto& [thread, state] : threads_) {
    state.perf_clock = nullptr;
    state.perf_was_tried = false;
    if (!context_.is_recording()) state.open_spans.clear();
  }
  if (context_.is_recording()) return;
  for (auto& [tid, thread] : process_.threads) thread.span_state = SpanState::kUnused;
}

void ChannelSource::end_thread(LiveThread& thread) {
  const auto state = threads_.extract(&thread);
  if (state.empty()) return;
  Segment& segment = history_.current();
  for (const Snapshot::OpenSpan& span : state.mapped().open_spans) {
    segment.append(segment.track(thread.info).markers,
                   {span.start, thread.info->end, segment.intern(span.name), kNone, 0, 0,
                    buffer::MarkerKind::kSpanBegin});
  }
}

void ChannelSource::end_process() {
  process_.waits.watch = nullptr;
  if (ring_reader_.is_behind()) {
    ring_reader_.follow(mapping_.whole().buffer().ring());
    ring_reader_.give_up_on_holes();
  }
  count_losses(clock::now());
}

const PlacedModule* ChannelSource::module(uint16_t id) {
  if (id >= modules_.size() || modules_[id].module == nullptr) {
    LoadedModule loaded;
    std::string_view path;
    if (!mapping_.whole().tables().modules.find(id, loaded, path)) return nullptr;
    modules_.resize(std::max<size_t>(modules_.size(), id + 1));
    modules_[id] = process_.files.place(loaded, std::string(path.substr(0, PATH_MAX)));
  }
  return &modules_[id];
}

void ChannelSource::place_all_modules() {
  while (modules_placed_ < mapping_.whole().tables().modules.size()) module(++modules_placed_);
}

}  // namespace gyre::collector
