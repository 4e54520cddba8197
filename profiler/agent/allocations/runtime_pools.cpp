#include "profiler/agent/allocations/runtime_pools.h"

#include <sys/mman.h>

#include <cstring>

#include "platform/cpu/registers.h"
#include "profiler/agent/allocations/state.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/rebinding.h"
#include "profiler/runtimes/languages.h"

namespace gyre::agent::allocations {
namespace {

std::atomic<decltype(&mmap)> next_mmap;
std::atomic<decltype(&munmap)> next_munmap;

// Files, shared memory and address space that is only reserved are no pools.
bool is_pool(int protection, int flags) {
  return (protection & PROT_WRITE) != 0 &&
         (flags & (MAP_ANONYMOUS | MAP_SHARED | MAP_FIXED | MAP_NORESERVE)) == MAP_ANONYMOUS;
}

void* map_pool(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  void* pool = next_mmap.load()(address, size, protection, flags, file, offset);
  if (pool == MAP_FAILED || !is_pool(protection, flags)) return pool;
  const ScopedErrno kept;
  const Mode mode = rebound_route.mode.load(std::memory_order_acquire);
  if (Tracker* tracker = mode != Mode::kOff ? current_tracker() : nullptr;
      tracker != nullptr && picks(size, tracker->distance(), mode) && !has_ended()) {
    tracker->add(sys::to_word(pool), size, GYRE_THIS_FRAME());
  }
  return pool;
}

int unmap_pool(void* pool, size_t size) {
  Tracker* tracker = rebound_route.mode != Mode::kOff && pool != nullptr ? current_tracker() : nullptr;
  if (const auto row = tracker != nullptr ? tracker->take(sys::to_word(pool)) : std::nullopt) {
    const ScopedErrno kept;
    tracker->retire(*row, GYRE_THIS_FRAME());
  }
  return next_munmap.load()(pool, size);
}

// As the loader would bind it, so an executable's own definition counts too.
template <class Function>
bool find_first(const char* name, std::atomic<Function>& next) {
  visit_modules([&](const LoadedImage& image) {
    void* found = image.find(name);
    if (found != nullptr) next = reinterpret_cast<Function>(found);
    return found != nullptr;
  });
  return next != nullptr;
}

void follow_pools_in(const LoadedImage& image, buffer::AllocationHeader& header) {
  for (const runtimes::Language* language : runtimes::languages()) {
    const auto [symbol, hidden_symbol] = language->pools;
    if (symbol == nullptr || image.find(symbol) == nullptr) continue;
    if ((hidden_symbol != nullptr && image.find(hidden_symbol) != nullptr) ||
        !find_first("mmap", next_mmap) || !find_first("munmap", next_munmap)) {
      header.pools = buffer::AllocationHeader::kPoolsHidden;
      continue;
    }
    header.pools = buffer::AllocationHeader::kPoolsSeen;
    // munmap comes first, since a pool whose end was missed would look like a leak.
    bind_within_module(image.dynamic_section(), "munmap", reinterpret_cast<void*>(unmap_pool));
    for (const char* name : {"mmap", "mmap64"})
      bind_within_module(image.dynamic_section(), name, reinterpret_cast<void*>(map_pool));
  }
}

}  // namespace

void follow_runtime_pools(buffer::AllocationHeader& header) {
  visit_modules([&](const LoadedImage& image) {
    follow_pools_in(image, header);
    return false;
  });
}

void follow_runtime_pools_at(uintptr_t address, buffer::AllocationHeader& header) {
  const uintptr_t start = loaded_modules::find(address).start;
  if (start != 0 && std::memcmp(reinterpret_cast<const void*>(start), ELFMAG, SELFMAG) == 0)
    follow_pools_in(LoadedImage(start), header);
}

}  // namespace gyre::agent::allocations
