// The functions that -fsanitize=thread makes the compiler call. Only those that the scenarios need are here.
#include "tests/ordering/hooks.h"

using gyre::ordering::on_atomic;
using gyre::ordering::on_fence;
using gyre::ordering::on_plain_access;
using gyre::ordering::Operation;

#define GYRE_SITE reinterpret_cast<gyre::ordering::Site>(__builtin_return_address(0))

#define GYRE_ATOMIC_HOOKS(bits)                                                                    \
  uint##bits##_t __tsan_atomic##bits##_load(void* address, std::memory_order order) {              \
    return on_atomic({Operation::kLoad, address, (bits) / 8, 0, order, GYRE_SITE});                \
  }                                                                                                \
  void __tsan_atomic##bits##_store(void* address, uint##bits##_t value, std::memory_order order) { \
    on_atomic({Operation::kStore, address, (bits) / 8, value, order, GYRE_SITE});                  \
  }                                                                                                \
  uint##bits##_t __tsan_atomic##bits##_fetch_add(void* address, uint##bits##_t value,              \
                                                 std::memory_order order) {                        \
    return on_atomic({Operation::kAdd, address, (bits) / 8, value, order, GYRE_SITE});             \
  }

#define GYRE_PLAIN_HOOKS(size)                                                               \
  void __tsan_read##size(void* address) { on_plain_access(address, size, false); }           \
  void __tsan_write##size(void* address) { on_plain_access(address, size, true); }           \
  void __tsan_unaligned_read##size(void* address) { on_plain_access(address, size, false); } \
  void __tsan_unaligned_write##size(void* address) { on_plain_access(address, size, true); }

extern "C" {

GYRE_ATOMIC_HOOKS(8)
GYRE_ATOMIC_HOOKS(32)
GYRE_ATOMIC_HOOKS(64)
void __tsan_atomic_thread_fence(std::memory_order order) { on_fence(order, GYRE_SITE); }

GYRE_PLAIN_HOOKS(1)
GYRE_PLAIN_HOOKS(2)
GYRE_PLAIN_HOOKS(4)
GYRE_PLAIN_HOOKS(8)
GYRE_PLAIN_HOOKS(16)
void __tsan_read_range(void* address, size_t size) { on_plain_access(address, size, false); }
void __tsan_write_range(void* address, size_t size) { on_plain_access(address, size, true); }

// The compiler leaves memcpy to the sanitizer's runtime, so the linker sends its calls here.
void* __real_memcpy(void* to, const void* from, size_t size);
void* __wrap_memcpy(void* to, const void* from, size_t size) {
  on_plain_access(from, size, false);
  on_plain_access(to, size, true);
  return __real_memcpy(to, from, size);
}
// Clang calls these from version 16 on.
void* __tsan_memcpy(void* to, const void* from, size_t size) { return __wrap_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, size_t size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void* /*address*/) {}
void __tsan_vptr_update(void* /*address*/, void* /*value*/) {}
void __tsan_atomic_signal_fence(std::memory_order /*order*/) {}

}  // extern "C"
