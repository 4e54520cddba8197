#include "profiler/collector/history/memory_budget.h"

#include <malloc.h>
#include <sys/resource.h>

#include "platform/signal_safe/clock.h"
#include "platform/system/memory_left.h"
#include "platform/system/memory_reserve.h"
#include "profiler/buffer/channel.h"

namespace gyre::collector {
namespace {

constexpr uint64_t kLargestReserve = 64 << 20;
constexpr uint64_t kSmallestHistory = 1 << 20;
constexpr uint64_t kGrowthBetweenLooks = 2 << 20;

// The main thread's stack counts as address space too, and a stack that cannot grow is a SIGSEGV.
[[gnu::noinline]] void grow_stack() {
  constexpr size_t kDeepestUse = 512 << 10;
  [[maybe_unused]] volatile char pages[kDeepestUse];
  pages[0] = 0;
}

}  // namespace

MemoryBudget::MemoryBudget(const Settings& settings, History& history, Notes& notes)
    : settings_(settings),
      history_(history),
      notes_(notes),
      reserve_bytes_(std::min(kLargestReserve, address_space_left() / 4)) {
  // Each further arena of malloc's would take 64 MiB of address space.
  if (address_space_left() != UINT64_MAX) mallopt(M_ARENA_MAX, 1);
  if (rlimit stack{}; getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur >= 2 << 20) grow_stack();
  memory_reserve::hold(reserve_bytes_);
}

bool MemoryBudget::make_room_for_process(bool is_essential) {
  // As much as the reserve is also left for symbols.
  const uint64_t needed = buffer::Channel::size_for(settings_.ring_bytes) + history_.bytes() + reserve_bytes_;
  if (memory_reserve::is_held() && address_space_left() >= needed) return true;
  if (is_essential) {
    if (address_space_left() < needed - history_.bytes()) memory_reserve::give_up();
    return true;
  }
  notes_.add("address space",
             "some processes are not sampled: the collector has no address space left for their buffers "
             "(raise `ulimit -v`, or lower GYRE_BUFFER)");
  return false;
}

void MemoryBudget::watch() {
  history_at_last_look_ = std::min(history_at_last_look_, history_.bytes());
  const bool has_reserve = memory_reserve::is_held();
  if (std::exchange(had_reserve_, has_reserve) != has_reserve ||
      history_.bytes() > history_at_last_look_ + std::min(kGrowthBetweenLooks, history_.max_bytes() / 2)) {
    fit_history();
  }
  note_if_history_is_short();
}

void MemoryBudget::renew_reserve() {
  if (!memory_reserve::is_held() && address_space_left() > 2 * reserve_bytes_ + history_.bytes())
    memory_reserve::hold(reserve_bytes_);
}

void MemoryBudget::prepare_to_write() {
  if (history_.bytes() > kGrowthBetweenLooks) fit_history();
  // zlib and libdw allocate with malloc, which does not draw on the reserve by itself.
  if (address_space_left() < history_.bytes() + reserve_bytes_) memory_reserve::give_up();
}

void MemoryBudget::shed() {
  memory_reserve::give_up();
  limit_history(history_.bytes() / 2);
}

void MemoryBudget::fit_history() {
  const uint64_t address_space = address_space_left();
  const uint64_t owed_to_reserve = memory_reserve::is_held() ? 0 : std::min(address_space, reserve_bytes_);
  limit_history(std::min(address_space - owed_to_reserve, physical_memory_left()) / 2 + history_.bytes() / 2);
}

void MemoryBudget::limit_history(uint64_t bytes) {
  history_.set_max_bytes(std::min(std::max(bytes, kSmallestHistory), settings_.history_bytes));
  note_if_history_is_short();
  if (is_history_cut() && history_.bytes() > history_.max_bytes()) history_.seal(clock::now());
  history_at_last_look_ = history_.bytes();
}

void MemoryBudget::note_if_history_is_short() {
  if (is_history_cut() && history_.bytes() > history_.max_bytes() - history_.max_bytes() / 4)
    notes_.add("memory", "the collector is short of memory, and keeps less than GYRE_HISTORY");
}

}  // namespace gyre::collector
