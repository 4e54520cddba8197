#pragma once

#include <atomic>
#include <cstdint>

#include "platform/unwind/rule_cache.h"
#include "profiler/buffer/function_table.h"
#include "profiler/buffer/ledger.h"
#include "profiler/buffer/lock_watch.h"
#include "profiler/buffer/module_table.h"
#include "profiler/buffer/profile_buffer.h"

namespace gyre::buffer {

enum class RecordingState : uint32_t {
  kStopped,  // only a slow timer runs, so that each thread notices a start
  kRecording,
  kEnded,  // no clock runs
};

// A process stops sampling while the header's `heartbeat` is older than this, since the collector may be
// dead.
constexpr int64_t kLongestAbsence = 30'000'000'000;

// The fixed part of a channel.
struct ChannelHeader {
  // Written by the collector. A process also sets `state` itself, when it asks for a start or a stop.
  std::atomic<RecordingState> state;
  std::atomic<int32_t> doorbell;   // the collector's pid, if the process can wake it with a signal
  std::atomic<int64_t> heartbeat;  // when the collector last drained the rings
  // Signs of life for a process that waits for an answer: see Patience.
  std::atomic<uint32_t> advances;  // passes of the collector's main loop in which its work advanced
  std::atomic<uint32_t> turns;     // passes in which it did not
  std::atomic<uint64_t> ledger_consumed;
  // Answers to requests, as futex words. Each request has a number, its ticket, and is answered in
  // replies[ticket % 64] with ticket << 8 | errno.
  std::atomic<uint32_t> replies[64];
  // A message that the process is to print, because the collector cannot reach its standard error.
  std::atomic<uint32_t> notice_size;
  char notice[1024];
  RuleCache::Bucket taught_rules[8192];  // see HandOverReader

  // Written by the process.
  alignas(64) std::atomic<uint32_t> marker_epoch;
  std::atomic<uint32_t> modules_unloaded;
  std::atomic<uint32_t> children_not_sampled;
  std::atomic<uint32_t> unknown_runtime;  // language << 16 | version, of one whose frames cannot be read
  RingHead ring;
  RingHead store;
  RingHead ledger;
  alignas(64) LockWatch locks;  // written by the collector too
};

// What the ids in a stack mean. Written by the process.
struct ChannelTables {
  ModuleTable modules;
  FunctionTable functions;
};

// The memory that one process shares with the collector: a sealed memfd. Its front holds the header and the
// ledger. Its back holds the tables, the main ring and the marker store, which the collector does not map for
// a quiet process. The process can corrupt any of it, so the collector takes the sizes
// from its own settings and checks all that it reads.
class Channel {
 public:
  static constexpr size_t kLargestPage = 64 << 10;
  static constexpr size_t kHeaderBytes = (sizeof(ChannelHeader) / kLargestPage + 1) * kLargestPage;
  static constexpr size_t kLedgerBytes = 512 << 10;
  static constexpr size_t kFrontBytes = kHeaderBytes + kLedgerBytes;
  static constexpr size_t kTableBytes = (sizeof(ChannelTables) / kLargestPage + 1) * kLargestPage;
  static constexpr size_t size_for(size_t ring_bytes) { return kFrontBytes + kTableBytes + 2 * ring_bytes; }

  Channel() = default;
  Channel(char* memory, size_t ring_bytes) : Channel(memory, memory + kFrontBytes, ring_bytes) {}
  // If `back` is null, the rings there can only tell their capacity and position.
  Channel(char* front, char* back, size_t ring_bytes)
      : header_(reinterpret_cast<ChannelHeader*>(front)), tables_(reinterpret_cast<ChannelTables*>(back)) {
    const auto ring_at = [](RingHead& head, char* part, size_t offset, size_t bytes) {
      char* words = part == nullptr ? nullptr : part + offset;
      return RecordRing(head, {reinterpret_cast<std::atomic<uint64_t>*>(words), bytes / 8});
    };
    ledger_ = Ledger(ring_at(header_->ledger, front, kHeaderBytes, kLedgerBytes), header_->ledger_consumed);
    const RecordRing store = ring_at(header_->store, back, kTableBytes + ring_bytes, ring_bytes);
    buffer_ = ProfileBuffer(ring_at(header_->ring, back, kTableBytes, ring_bytes),
                            MarkerStore(store, header_->marker_epoch));
  }

  ChannelTables& tables() const { return *tables_; }
  ChannelHeader& header() const { return *header_; }
  const Ledger& ledger() const { return ledger_; }
  const ProfileBuffer& buffer() const { return buffer_; }

  // How much of the three rings has been touched, and so is resident.
  uint64_t bytes_written() const {
    const auto used = [](const RingHead& head, uint64_t bytes) {
      return std::min(head.position.load(std::memory_order_relaxed), bytes / 8) * 8;
    };
    const uint64_t ring_bytes = buffer_.ring().capacity() * 8;
    return used(header_->ledger, kLedgerBytes) + used(header_->ring, ring_bytes) +
           used(header_->store, ring_bytes);
  }

 private:
  ChannelHeader* header_ = nullptr;
  ChannelTables* tables_ = nullptr;
  Ledger ledger_;
  ProfileBuffer buffer_;
};

}  // namespace gyre::buffer
