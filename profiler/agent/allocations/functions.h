#pragma once

#include <atomic>
#include <cstdint>
#include <iterator>
#include <string_view>

// The allocator's functions, and the two ways in which their calls come to gyre.
namespace gyre::agent::allocations {

// Every argument and result is a word, and none has more than three arguments.
using Word = uintptr_t;
using Call = Word (*)(Word, Word, Word);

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

// libgyre.so defines the first kExported of these. The others it must not define: whose operator new a
// module gets depends on how it was loaded, and libc's reallocarray calls whichever realloc is in force.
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
    {"tc_free", Shape::kFree},
    {"tc_free_sized", Shape::kFree},
    {"mi_free", Shape::kFree},
};
constexpr size_t kFunctionCount = std::size(kFunctions);

constexpr size_t index_of(std::string_view name) {
  size_t index = 0;
  while (kFunctions[index].name != name) ++index;
  return index;
}

enum class Mode : uint8_t { kOff, kSampling, kEveryCall };

struct Route {
  std::atomic<Mode> mode;
  std::atomic<Call> targets[kFunctionCount];  // what the wrappers forward to
};

// The functions that libgyre.so defines, and those that are bound to it at run time. They are apart since
// a library ahead of gyre may be the target of the one, and pass its calls on to the other.
extern constinit Route exported_route;
extern constinit Route rebound_route;

// The wrapper of a function on `rebound_route`.
Call rebound_wrapper(size_t function);

// Fills in the targets of `exported_route`.
void find_exported_targets();

}  // namespace gyre::agent::allocations
