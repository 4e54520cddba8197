#pragma once

#include <atomic>
#include <cstdint>
#include <iterator>
#include <string_view>

// The table of allocator functions that gyre wraps. A call reaches a wrapper by one of two routes: through a
// symbol that libgyre.so exports, or through a GOT slot that gyre has rebound.
namespace gyre::agent::allocations {

// One signature fits all these functions: they take at most three arguments, and each argument and result
// fits a word.
using Word = uintptr_t;
using Call = Word (*)(Word, Word, Word);

// Which arguments give a function's size. The shapes from kRealloc on free their first argument.
enum class Shape : uint8_t {
  kSizeFirst,
  kSizeSecond,
  kCalloc,
  kPosixMemalign,
  kRealloc,
  kReallocArray,
  kFree,
};

struct Function {
  const char* name;
  Shape shape;
};

// libgyre.so exports the first kExported of these, and must not export the others. Which operator new a
// module gets depends on how it was loaded, and libc's reallocarray calls whichever realloc is bound.
constexpr size_t kExported = 9;
constexpr Function kFunctions[] = {
    {"malloc", Shape::kSizeFirst},
    {"calloc", Shape::kCalloc},
    {"realloc", Shape::kRealloc},
    {"free", Shape::kFree},
    {"posix_memalign", Shape::kPosixMemalign},
    {"aligned_alloc", Shape::kSizeSecond},
    {"memalign", Shape::kSizeSecond},
    {"valloc", Shape::kSizeFirst},
    {"pvalloc", Shape::kSizeFirst},

    {"reallocarray", Shape::kReallocArray},
    {"free_sized", Shape::kFree},
    {"free_aligned_sized", Shape::kFree},
    // operator new and new[]: plain, nothrow, aligned, and both.
    {"_Znwm", Shape::kSizeFirst},
    {"_Znam", Shape::kSizeFirst},
    {"_ZnwmRKSt9nothrow_t", Shape::kSizeFirst},
    {"_ZnamRKSt9nothrow_t", Shape::kSizeFirst},
    {"_ZnwmSt11align_val_t", Shape::kSizeFirst},
    {"_ZnamSt11align_val_t", Shape::kSizeFirst},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", Shape::kSizeFirst},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", Shape::kSizeFirst},
    // operator delete and delete[]: the same, and sized.
    {"_ZdlPv", Shape::kFree},
    {"_ZdaPv", Shape::kFree},
    {"_ZdlPvRKSt9nothrow_t", Shape::kFree},
    {"_ZdaPvRKSt9nothrow_t", Shape::kFree},
    {"_ZdlPvSt11align_val_t", Shape::kFree},
    {"_ZdaPvSt11align_val_t", Shape::kFree},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", Shape::kFree},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", Shape::kFree},
    {"_ZdlPvm", Shape::kFree},
    {"_ZdaPvm", Shape::kFree},
    {"_ZdlPvmSt11align_val_t", Shape::kFree},
    {"_ZdaPvmSt11align_val_t", Shape::kFree},
    // jemalloc's, tcmalloc's and mimalloc's own, which programs mix with the standard ones.
    {"mallocx", Shape::kSizeFirst},
    {"rallocx", Shape::kRealloc},
    {"dallocx", Shape::kFree},
    {"sdallocx", Shape::kFree},
    {"tc_malloc", Shape::kSizeFirst},
    {"tc_malloc_skip_new_handler", Shape::kSizeFirst},
    {"tc_valloc", Shape::kSizeFirst},
    {"tc_pvalloc", Shape::kSizeFirst},
    {"tc_new", Shape::kSizeFirst},
    {"tc_new_nothrow", Shape::kSizeFirst},
    {"tc_newarray", Shape::kSizeFirst},
    {"tc_newarray_nothrow", Shape::kSizeFirst},
    {"tc_calloc", Shape::kCalloc},
    {"tc_memalign", Shape::kSizeSecond},
    {"tc_posix_memalign", Shape::kPosixMemalign},
    {"tc_realloc", Shape::kRealloc},
    {"tc_free", Shape::kFree},
    {"tc_free_sized", Shape::kFree},
    {"tc_cfree", Shape::kFree},
    {"tc_delete", Shape::kFree},
    {"tc_delete_sized", Shape::kFree},
    {"tc_delete_nothrow", Shape::kFree},
    {"tc_deletearray", Shape::kFree},
    {"tc_deletearray_sized", Shape::kFree},
    {"tc_deletearray_nothrow", Shape::kFree},
    {"mi_malloc", Shape::kSizeFirst},
    {"mi_malloc_small", Shape::kSizeFirst},
    {"mi_malloc_aligned", Shape::kSizeFirst},
    {"mi_zalloc", Shape::kSizeFirst},
    {"mi_zalloc_small", Shape::kSizeFirst},
    {"mi_zalloc_aligned", Shape::kSizeFirst},
    {"mi_new", Shape::kSizeFirst},
    {"mi_new_nothrow", Shape::kSizeFirst},
    {"mi_new_aligned", Shape::kSizeFirst},
    {"mi_new_aligned_nothrow", Shape::kSizeFirst},
    {"mi_calloc", Shape::kCalloc},
    {"mi_calloc_aligned", Shape::kCalloc},
    {"mi_mallocn", Shape::kCalloc},
    {"mi_new_n", Shape::kCalloc},
    {"mi_memalign", Shape::kSizeSecond},
    {"mi_aligned_alloc", Shape::kSizeSecond},
    {"mi_posix_memalign", Shape::kPosixMemalign},
    {"mi_realloc", Shape::kRealloc},
    {"mi_realloc_aligned", Shape::kRealloc},
    {"mi_rezalloc", Shape::kRealloc},
    {"mi_new_realloc", Shape::kRealloc},
    {"mi_reallocn", Shape::kReallocArray},
    {"mi_reallocarray", Shape::kReallocArray},
    {"mi_recalloc", Shape::kReallocArray},
    {"mi_new_reallocn", Shape::kReallocArray},
    {"mi_free", Shape::kFree},
    {"mi_free_size", Shape::kFree},
    {"mi_free_aligned", Shape::kFree},
    {"mi_free_size_aligned", Shape::kFree},
    {"mi_cfree", Shape::kFree},
    // This name always means libc's free, even where another allocator hides `free`.
    {"__libc_free", Shape::kFree},
};
constexpr size_t kFunctionCount = std::size(kFunctions);

constexpr size_t index_of(std::string_view name) {
  size_t index = 0;
  while (kFunctions[index].name != name) ++index;
  return index;
}

// The state of a route. Each start of sampling makes a new value with `mode_of`, so a thread can tell that
// its ByteSampler was seeded for an earlier recording.
enum class Mode : uint32_t { kOff, kBeforeFirstCall };

constexpr Mode mode_of(uint32_t serial, bool takes_every_call) {
  return static_cast<Mode>(2 * serial + (takes_every_call ? 1 : 0));
}
constexpr bool takes_every_call(Mode mode) { return static_cast<uint32_t>(mode) % 2 != 0; }

struct Route {
  std::atomic<Mode> mode;
  std::atomic<Call> targets[kFunctionCount];  // what the wrappers forward to
};

// The two routes have separate targets. Otherwise a library that precedes gyre, and forwards its calls to
// gyre's exports, would be called again from there without end.
extern constinit Route exported_route;
extern constinit Route rebound_route;

// The wrapper of a function on `rebound_route`.
Call rebound_wrapper(size_t function);

}  // namespace gyre::agent::allocations
