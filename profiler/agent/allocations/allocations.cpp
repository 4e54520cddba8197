#include "profiler/agent/allocations/allocations.h"

#include "profiler/agent/allocations/binding.h"
#include "profiler/agent/allocations/early_calls.h"
#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/allocations/runtime_pools.h"
#include "profiler/agent/allocations/state.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/rebinding.h"

namespace gyre::agent::allocations {
namespace {

using buffer::AllocationHeader;
using buffer::AllocationRecord;

// Trackers and records are never unmapped, so a thread can safely go on using one that has been replaced.
Tracker* tracker = nullptr;
AllocationRecord* record_in_use = nullptr;

// A pointer to `tracker`, kept in a page that the kernel zeroes in the child of a fork. A child of the raw
// fork system call runs no fork handler, and this keeps it from writing to its parent's record.
std::atomic<Tracker*>* tracker_of_this_process = nullptr;

// Replaces the record's shared mappings with private ones, so that a thread which still writes there does no
// harm.
void release_record(const AllocationRecord* record) {
  if (record == nullptr) return;
  record->for_each_mapping([](char* start, size_t size) {
    sys::map(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE);
  });
}

void turn_off() {
  exported_route.mode = rebound_route.mode = Mode::kOff;
  if (tracker_of_this_process != nullptr) *tracker_of_this_process = nullptr;
}

bool make_tracker(AllocationRecord& record) {
  if (tracker_of_this_process == nullptr) tracker_of_this_process = map_object<std::atomic<Tracker*>>();
  if (tracker_of_this_process == nullptr) return false;
  sys::call(SYS_madvise, tracker_of_this_process, cpu::page_size(), MADV_WIPEONFORK);
  tracker = map_object<Tracker>(connection.invitation().allocation_distance);
  if (tracker != nullptr) tracker->use(record);
  return tracker != nullptr;
}

// Leaves `tracker` null if allocations cannot be recorded, and puts the reason in the record's header.
Reach set_up_tracker(AllocationRecord& record, bool is_late) {
  AllocationHeader& header = record.header();
  const Reach reach = bind_allocator();
  if (reach == Reach::kNone) {
    header.coverage = AllocationHeader::kAllocatorInProgram;
  } else if (!make_tracker(record)) {
    header.ran_out_of_room = true;
  } else {
    follow_runtime_pools(header);
    header.outlasts_recording = is_late;
    // An allocator that precedes gyre in the loader's search order has already returned blocks that gyre
    // never saw.
    header.coverage =
        is_late || reach == Reach::kRebound ? AllocationHeader::kFromAttach : AllocationHeader::kFromStart;
  }
  return reach;
}

}  // namespace

bool has_ended() { return recording_state() == buffer::RecordingState::kEnded; }

Tracker* current_tracker() {
  // The mode is read first. If this thread is preempted here while a new recording begins, the exchange below
  // fails, and the new recording stays on.
  Mode mode = rebound_route.mode.load(std::memory_order_acquire);
  Tracker* current = tracker_of_this_process->load(std::memory_order_acquire);
  if (!has_ended()) return current;
  // The blocks of an attach keep their stacks for a later heap snapshot, for as long as any of them lives.
  if (current != nullptr && current->header().outlasts_recording && current->header().live_bytes > 0)
    return current;
  // A closed connection is no reason to turn sampling off: it also closes briefly while it is being replaced.
  if (connection.open && rebound_route.mode.compare_exchange_strong(mode, Mode::kOff))
    exported_route.mode.compare_exchange_strong(mode, Mode::kOff);
  return nullptr;
}

void begin() {
  find_exported_targets();
  turn_off();
  const bool is_late = !is_early.exchange(false) || is_behind_libc();
  tracker = nullptr;
  release_record(std::exchange(record_in_use, connection.allocations()));
  const Reach reach = record_in_use == nullptr ? Reach::kNone : set_up_tracker(*record_in_use, is_late);
  replay_early_calls(reach == Reach::kExported ? tracker : nullptr);
  if (tracker == nullptr) return;
  *tracker_of_this_process = tracker;
  static uint32_t serial = 1;  // serial 1 is that of the calls before start-up
  const Mode mode = mode_of(++serial, tracker->distance() == buffer::kEveryBlock);
  rebound_route.mode = mode;
  if (reach == Reach::kExported) exported_route.mode = mode;
}

void end_early_calls() {
  find_exported_targets();
  if (is_early) turn_off();
  is_early = false;
  replay_early_calls(nullptr);
  if (tracker == nullptr && !is_behind_libc()) bypass_wrappers();
}

void note_new_library(uintptr_t address) {
  if (Tracker* current = rebound_route.mode != Mode::kOff ? current_tracker() : nullptr)
    follow_runtime_pools_at(address, current->header());
}

void after_fork() {
  sampler = {};
  AllocationRecord* record = connection.allocations();
  if (tracker != nullptr && record != nullptr) {
    tracker->use(*record);
    *tracker_of_this_process = tracker;
  } else {
    tracker = nullptr;
    turn_off();
  }
  release_record(std::exchange(record_in_use, record));
}

}  // namespace gyre::agent::allocations
