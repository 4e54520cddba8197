#include "platform/system/memory_reserve.h"

#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <new>
#include <span>
#include <utility>

namespace gyre::memory_reserve {
namespace {

std::mutex mutex;
std::span<char> reserve;
std::atomic<bool> failed;
std::atomic<unsigned> times_given_up;

void on_failed_allocation() {
  // Another thread may have given the reserve up since this allocation failed, which is worth one more try
  // too.
  static thread_local unsigned times_seen = 0;
  give_up();
  if (const unsigned times = times_given_up; std::exchange(times_seen, times) != times) return;
  note_failure();
  throw std::bad_alloc();
}

}  // namespace

void hold(size_t bytes) {
  std::set_new_handler(on_failed_allocation);
  const std::lock_guard lock(mutex);
  if (!reserve.empty()) return;
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages != MAP_FAILED) reserve = {static_cast<char*>(pages), bytes};
}

bool give_up() {
  const std::lock_guard lock(mutex);
  const std::span<char> pages = std::exchange(reserve, {});
  if (pages.empty()) return false;
  munmap(pages.data(), pages.size());
  ++times_given_up;
  return true;
}

bool is_held() {
  const std::lock_guard lock(mutex);
  return !reserve.empty();
}

bool has_failed() { return failed; }

void note_failure() { failed = true; }

}  // namespace gyre::memory_reserve
