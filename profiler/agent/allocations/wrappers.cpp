// The wrappers of the allocator's functions. A call that is not sampled costs a few instructions and ends in
// a tail call. A wrapper holds no lock or flag while the allocator runs, so the allocator may throw, call a
// new-handler, or never return.
#include <utility>

#include "platform/cpu/registers.h"
#include "profiler/agent/allocations/binding.h"
#include "profiler/agent/allocations/early_calls.h"
#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/allocations/state.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"

namespace gyre::agent::allocations {

constinit Route exported_route{Mode::kBeforeFirstCall, {}};
constinit Route rebound_route{Mode::kOff, {}};

namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

constexpr bool frees_first_argument(Shape shape) { return shape >= Shape::kRealloc; }

[[gnu::always_inline]] inline uint64_t product(Word count, Word size) {
  uint64_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes;
}

[[gnu::always_inline]] inline uint64_t size_asked(Shape shape, Word a, Word b, Word c) {
  switch (shape) {
    case Shape::kSizeFirst:
      return a;
    case Shape::kCalloc:
      return product(a, b);
    case Shape::kPosixMemalign:
      return c;
    case Shape::kReallocArray:
      return product(b, c);
    default:
      return b;
  }
}

Word block_given(Shape shape, Word result, Word a) {
  if (shape != Shape::kPosixMemalign) return result;
  return static_cast<int>(result) == 0 ? *reinterpret_cast<const Word*>(a) : 0;
}

// A realloc that fails keeps the old block, unless it was asked for no bytes.
bool old_block_is_gone(Word block, uint64_t size) { return block != 0 || size == 0; }

// The slow path before gyre has started. See early_calls.h.
[[gnu::noinline]] Word call_early(Word a, Word b, Word c, std::atomic<Call>& target, Shape shape) {
  {
    const ScopedErrno kept;
    find_exported_targets();
  }
  // A null target means that this call comes from dlsym, in the search above. dlsym copes with a failed
  // allocation.
  if (target.load(kRelaxed) == nullptr) return 0;
  const uint64_t distance = early_distance();
  const Mode mode = distance == 0 ? Mode::kOff : mode_of(1, distance == buffer::kEveryBlock);
  exported_route.mode.store(mode, kRelaxed);
  const Word result = target.load(kRelaxed)(a, b, c);
  if (mode == Mode::kOff) return result;
  const ScopedErrno kept;
  const uint64_t size = shape == Shape::kFree ? 0 : size_asked(shape, a, b, c);
  const Word block = shape == Shape::kFree ? 0 : block_given(shape, result, a);
  if (frees_first_argument(shape) && a != 0 && old_block_is_gone(block, size)) note_early_free(a);
  if (block == 0) return result;
  // `picks` reads the clock, which is impossible before libc is initialised. Until then the distance is
  // kEveryBlock.
  if (distance == buffer::kEveryBlock || picks(size, distance, mode))
    note_early_allocation(block, size, distance, GYRE_THIS_FRAME());
  return result;
}

[[gnu::noinline]] Word free_slowly(Word a, Word b, Word c, std::atomic<Call>& target) {
  if (is_early.load(kRelaxed)) return call_early(a, b, c, target, Shape::kFree);
  Tracker* tracker = a != 0 ? current_tracker() : nullptr;
  if (const auto row = tracker != nullptr ? tracker->take(a) : std::nullopt) {
    const ScopedErrno kept;
    tracker->retire(*row, GYRE_THIS_FRAME());
  }
  return target.load(kRelaxed)(a, b, c);
}

[[gnu::noinline]] Word allocate_slowly(Word a, Word b, Word c, std::atomic<Call>& target, Shape shape) {
  if (is_early.load(kRelaxed)) return call_early(a, b, c, target, shape);
  Tracker* tracker = current_tracker();
  if (tracker == nullptr) return target.load(kRelaxed)(a, b, c);
  const uint64_t size = size_asked(shape, a, b, c);
  const bool is_sampled = picks(size, tracker->distance(), rebound_route.mode.load(kRelaxed)) && !has_ended();
  const auto old = frees_first_argument(shape) && a != 0 ? tracker->take(a) : std::nullopt;

  const Word result = target.load(kRelaxed)(a, b, c);

  const ScopedErrno kept;
  const Word block = block_given(shape, result, a);
  if (old) old_block_is_gone(block, size) ? tracker->retire(*old, GYRE_THIS_FRAME()) : tracker->restore(*old);
  if (is_sampled && block != 0) tracker->add(block, size, GYRE_THIS_FRAME());
  return result;
}

template <Route& kRoute, size_t kFunction>
[[gnu::always_inline]] inline Word wrap(Word a, Word b, Word c) {
  constexpr Shape kShape = kFunctions[kFunction].shape;
  std::atomic<Call>& target = kRoute.targets[kFunction];
  const Mode mode = kRoute.mode.load(std::memory_order_acquire);
  if (mode == Mode::kOff) [[likely]]
    return target.load(kRelaxed)(a, b, c);
  if (!takes_every_call(mode) && (!frees_first_argument(kShape) || filter_at(a).load(kRelaxed) == 0) &&
      (kShape == Shape::kFree || (sampler.mode == mode && sampler.bytes.skips(size_asked(kShape, a, b, c)))))
      [[likely]] {
    return target.load(kRelaxed)(a, b, c);
  }
  return kShape == Shape::kFree ? free_slowly(a, b, c, target) : allocate_slowly(a, b, c, target, kShape);
}

template <size_t... kFunction>
Call rebound_wrapper(size_t function, std::index_sequence<kFunction...> /*unused*/) {
  static constexpr Call kWrappers[] = {wrap<rebound_route, kFunction>...};
  return kWrappers[function];
}

}  // namespace

Call rebound_wrapper(size_t function) {
  return rebound_wrapper(function, std::make_index_sequence<kFunctionCount>());
}

// The assembler name lets each wrapper have the common signature, and so end in a tail call, without clashing
// with libc's declaration.
#define GYRE_WRAP(name)                                                        \
  GYRE_EXPORT Word gyre_wrapped_##name(Word a, Word b, Word c) __asm__(#name); \
  Word gyre_wrapped_##name(Word a, Word b, Word c) { return wrap<exported_route, index_of(#name)>(a, b, c); }

GYRE_WRAP(malloc)
GYRE_WRAP(calloc)
GYRE_WRAP(realloc)
GYRE_WRAP(free)
GYRE_WRAP(posix_memalign)
GYRE_WRAP(aligned_alloc)
GYRE_WRAP(memalign)
GYRE_WRAP(valloc)
GYRE_WRAP(pvalloc)

}  // namespace gyre::agent::allocations
