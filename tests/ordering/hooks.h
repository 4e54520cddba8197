#pragma once

#include <atomic>

#include "tests/ordering/explorer.h"

// What the instrumented code calls in place of its accesses to memory. Outside a scenario's threads, these
// act on real memory.
namespace gyre::ordering {

struct Operation {
  enum Kind { kLoad, kStore, kAdd };

  Kind kind;
  void* address;
  size_t size;
  uint64_t operand;
  std::memory_order order;
  Site site;
};

uint64_t on_atomic(const Operation& operation);
void on_fence(std::memory_order order, Site site);
void on_plain_access(const void* address, size_t size, bool is_write);

}  // namespace gyre::ordering
