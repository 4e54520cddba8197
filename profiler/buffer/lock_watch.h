#pragma once

#include <atomic>
#include <cstdint>
#include <span>

namespace gyre::buffer {

// The locks whose holders the collector is looking for. It can see from outside who waits, but not the stack
// of a thread that is running, so it asks the process here. Each word is an address in the process, or 0.
struct LockWatch {
  using Word = std::atomic<uintptr_t>;

  std::span<Word, 8> bucket_of(uintptr_t futex) { return awaited_wakes[futex * 0x9e3779b97f4a7c15 >> 59]; }

  // Null unless the futex's next wake is awaited.
  Word* find_awaited(uintptr_t futex) {
    for (Word& word : bucket_of(futex)) {
      if (word.load(std::memory_order_relaxed) == futex) return &word;
    }
    return nullptr;
  }

  // Where contended locks keep the thread id of their owner, or a runtime's global lock its own mark for that
  // thread. A CPU sample says which of these its thread holds.
  Word owner_fields[8];
  // Futexes of locks that have no owner. The first thread to wake one clears the word and records its stack.
  // So a lock costs one stack for each poll of the collector, however often it changes hands.
  Word awaited_wakes[32][8];
};

}  // namespace gyre::buffer
