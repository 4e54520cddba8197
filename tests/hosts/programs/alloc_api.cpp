// Uses every allocation function, including the aligned ones and the error paths.
// A malloc wrapper that adds a header, misses a function or skips an overflow
// check breaks alignment, usable sizes, error codes or the new-handler.
#include "host.h"

#include <malloc.h>

#include <new>

namespace {

volatile size_t huge = SIZE_MAX / 2;
int handler_calls;

void use_and_free(const char* name, void* block, size_t alignment, size_t size) {
  CHECK(block != nullptr, "%s failed", name);
  CHECK(uintptr_t(block) % alignment == 0, "%s is not aligned to %zu", name, alignment);
  size_t usable = malloc_usable_size(block);
  CHECK(usable >= size, "%s has %zu usable bytes of %zu", name, usable, size);
  memset(block, 0x77, usable);
  char* grown = static_cast<char*>(realloc(block, 2 * size));
  CHECK(grown != nullptr && grown[0] == 0x77 && grown[size - 1] == 0x77, "realloc after %s lost data", name);
  free(grown);
}

void check_successes(size_t alignment, size_t size) {
  void* block = nullptr;
  MUST(posix_memalign(&block, alignment, size) == 0);
  use_and_free("posix_memalign", block, alignment, size);
  use_and_free("aligned_alloc", aligned_alloc(alignment, size), alignment, size);
  use_and_free("memalign", memalign(alignment, size), alignment, size);
  use_and_free("valloc", valloc(size), PAGE, size);
  use_and_free("pvalloc", pvalloc(size), PAGE, (size + PAGE - 1) / PAGE * PAGE);
  use_and_free("malloc", malloc(size), 16, size);
  use_and_free("reallocarray", reallocarray(nullptr, size, 2), 16, 2 * size);

  char* zeroed = static_cast<char*>(calloc(size, 1));
  CHECK(zeroed != nullptr && zeroed[0] == 0 && zeroed[size - 1] == 0, "calloc did not clear");
  use_and_free("calloc", zeroed, 16, size);

  block = operator new(size, std::align_val_t(alignment));
  CHECK(uintptr_t(block) % alignment == 0, "operator new is not aligned to %zu", alignment);
  operator delete(block, std::align_val_t(alignment));
}

void check_failures() {
  void* block = nullptr;
  CHECK(posix_memalign(&block, 24, 8) == EINVAL, "posix_memalign took a bad alignment");
  errno = 0;
  CHECK(malloc(huge) == nullptr && errno == ENOMEM, "a huge malloc did not give ENOMEM");
  CHECK(calloc(huge + 2, 2) == nullptr, "calloc missed an overflow");
  CHECK(reallocarray(nullptr, huge + 2, 2) == nullptr, "reallocarray missed an overflow");
  CHECK(realloc(malloc(8), 0) == nullptr, "realloc to 0 bytes returned a block");

  std::set_new_handler([] {
    handler_calls++;
    std::set_new_handler(nullptr);
  });
  try {
    operator delete(operator new(huge));
    host_fail("a huge operator new returned");
  } catch (const std::bad_alloc&) {
    CHECK(handler_calls == 1, "the new-handler ran %d times", handler_calls);
  }
}

}  // namespace

int main() {
  for (int round = 0; round < 480; round++) {
    size_t alignment = size_t{16} << (round % 12);
    check_successes(alignment, alignment * (1 + round % 5));
    host_work(MS);
  }
  check_failures();
  return host_ok();
}
