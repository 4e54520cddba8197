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

void on_failed_allocation() {
  if (give_up()) return;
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
  return !pages.empty() && munmap(pages.data(), pages.size()) == 0;
}

bool is_held() {
  const std::lock_guard lock(mutex);
  return !reserve.empty();
}

bool has_failed() { return failed; }

void note_failure() { failed = true; }

}  // namespace gyre::memory_reserve
