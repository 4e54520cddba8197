// A record of 64 frames, unwound and written, beside libunwind's own walk of the same stack.
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <pthread.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <vector>

#include "platform/signal_safe/clock.h"
#include "platform/unwind/local_memory.h"
#include "profiler/buffer/stack_encoder.h"

namespace gyre {
namespace {

constexpr int kFrames = 64;
constexpr int kCallers = 3;  // a thread's own frames, and the one that measures

RuleCache::Bucket rules[8192];
LocalAddressSpace space([](const LoadedModule&, const char*) { return uint16_t{1}; });
Unwinder unwinder(space, rules);

// Every frame is a function of its own, as in a real stack.
template <int Depth>
[[gnu::noinline]] void descend(void (*work)(void*), void* argument) {
  volatile char locals[32 + Depth];
  locals[0] = 0;
  if constexpr (Depth == 1) {
    work(argument);
  } else {
    descend<Depth - 1>(work, argument);
  }
  locals[1] = locals[0];
}

// Runs `work` at the bottom of a thread's stack of kFrames frames.
template <class Work>
void at_depth(Work work) {
  const auto start = [](void* argument) -> void* {
    descend<kFrames - kCallers - 1>([](void* same) { (*static_cast<Work*>(same))(); }, argument);
    return nullptr;
  };
  pthread_t thread;
  pthread_create(&thread, nullptr, start, &work);
  pthread_join(thread, nullptr);
}

class Sampler {
 public:
  // Returns the number of frames.
  [[gnu::always_inline]] size_t record(const ucontext_t& context) {
    LocalStack stack({cpu::stack_pointer(context) - cpu::kRedZone, pthread_self()}, false);
    entries_[0] = {buffer::Tag::kSample, 0};
    entries_[1] = {buffer::Tag::kTime, clock::now()};
    entries_[2] = {buffer::Tag::kCpuTime, 0};
    buffer::StackEncoder encoder(&entries_[3], nullptr);
    const size_t frames =
        encoder.finish(unwinder.walk(cpu::Registers::of_context(context), stack, encoder)).size();
    ring_.write(1, buffer::RecordKind::kSample, {entries_.data(), 3 + frames});
    return frames;
  }

 private:
  buffer::RingHead head_{};
  std::vector<std::atomic<uint64_t>> words_ = std::vector<std::atomic<uint64_t>>(1 << 20);
  buffer::RecordRing ring_{head_, words_};
  std::vector<buffer::ProfileEntry> entries_ =
      std::vector<buffer::ProfileEntry>(buffer::RecordRing::kMaxBody);
};

class Libunwind {
 public:
  [[gnu::always_inline]] size_t walk(ucontext_t context) const {
    unw_cursor_t cursor;
    init_(&cursor, &context);
    size_t frames = 1;
    while (step_(&cursor) > 0) ++frames;
    return frames;
  }

 private:
  // Linked in, it would take over this program's exceptions.
  void* library_ = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  decltype(&unw_init_local) init_ =
      reinterpret_cast<decltype(init_)>(dlsym(library_, "_ULx86_64_init_local"));
  decltype(&unw_step) step_ = reinterpret_cast<decltype(step_)>(dlsym(library_, "_ULx86_64_step"));
};

// Both are timed in each iteration, so that a noisy machine slows them alike.
void unwind_and_write(benchmark::State& state) {
  constexpr int kOurWalks = 200;
  constexpr int kTheirWalks = 10;
  Sampler sampler;
  const Libunwind libunwind;
  int64_t ours = 0;
  int64_t theirs = 0;
  size_t frames = 0;
  size_t their_frames = 0;
  for ([[maybe_unused]] auto iteration : state) {
    at_depth([&] {
      ucontext_t context;
      getcontext(&context);
      sampler.record(context);
      libunwind.walk(context);
      const int64_t start = clock::thread_cpu_time();
      for (int i = 0; i < kOurWalks; ++i) frames = sampler.record(context);
      const int64_t middle = clock::thread_cpu_time();
      for (int i = 0; i < kTheirWalks; ++i) their_frames = libunwind.walk(context);
      theirs += clock::thread_cpu_time() - middle;
      ours += middle - start;
    });
  }
  if (frames != kFrames || their_frames != kFrames) state.SkipWithError("the stack is not 64 frames deep");
  const auto iterations = static_cast<double>(state.iterations());
  state.counters["gyre_ns"] = ours / iterations / kOurWalks;
  state.counters["unw_step_ns"] = theirs / iterations / kTheirWalks;
  state.counters["times_as_fast"] = state.counters["unw_step_ns"] / state.counters["gyre_ns"];
}
BENCHMARK(unwind_and_write)->Iterations(1000);

void unwind_with_cold_rules(benchmark::State& state) {
  Sampler sampler;
  at_depth([&] {
    ucontext_t context;
    getcontext(&context);
    for ([[maybe_unused]] auto iteration : state) {
      unwinder.forget_rules();
      sampler.record(context);
    }
  });
  state.SetItemsProcessed(state.iterations() * kFrames);
}
BENCHMARK(unwind_with_cold_rules);

}  // namespace
}  // namespace gyre
