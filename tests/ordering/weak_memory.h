#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace gyre::ordering {

constexpr size_t kMostThreads = 4;

// The memory of one execution, by the rules of C++20.
//
// Each atomic object keeps all its stores, in their modification order. A load may read any of them that is
// not older than one which it knows of through happens-before, and a store may go in anywhere after that one.
// This class says what is allowed, and the explorer chooses.
//
// Sequential consistency is asked only of program order and of the order at each object, and a seq_cst fence
// counts as acq_rel. Both allow more than C++ does, and so can only raise a false alarm.
class WeakMemory {
 public:
  struct Access {
    size_t thread;
    size_t object;
    std::memory_order order;
  };

  // An object begins with the value that real memory has at its address.
  size_t object_at(void* address, size_t size);

  // Stores are numbered as they are made. This is the next number.
  size_t store_count() const { return store_count_; }
  bool has_store_since(size_t object, size_t number) const;

  // The places in the modification order that a load may read, among the stores from number `since` on.
  std::vector<size_t> readable(const Access& access, size_t since) const;
  // Those of them that a new store may follow, which are also those that a read-modify-write may read.
  std::vector<size_t> followable(const Access& access, size_t since) const;

  uint64_t load(const Access& access, size_t place);
  void store(const Access& access, size_t place, uint64_t value);
  uint64_t fetch_add(const Access& access, size_t place, uint64_t addend);
  void fence(size_t thread, std::memory_order order);

  // Notes an access that is not atomic. False if it races with an earlier one.
  bool access_plainly(size_t thread, uintptr_t address, size_t size, bool is_write);

  // Whether the seq_cst accesses fit in one order. If not, C++ has no such execution.
  bool has_total_order() const;

  // Puts each object's last value in real memory, as a thread that had joined the others would see it.
  void write_back() const;

 private:
  // For each thread, how many of its steps happen before some point.
  using Clock = std::array<uint32_t, kMostThreads>;

  struct Store {
    uint64_t value;
    size_t number;
    bool is_update;  // made by a read-modify-write, so nothing may come between it and the store before it
    Clock released;  // what a thread learns by acquiring it
    Clock met_at;    // the step at which each thread first wrote or read it
  };
  struct Object {
    void* address;
    size_t size;
    std::vector<Store> stores;
  };
  struct Thread {
    Clock clock;
    Clock released_by_fence;
    Clock acquired_by_next_fence;
  };
  struct PlainAccess {
    size_t thread;
    uint32_t step;
    uintptr_t start;
    uintptr_t end;
  };
  struct SequentialAccess {
    Access access;
    size_t store;  // the number of the store that it read or made
    bool is_load;
  };

  uint32_t take_step(size_t thread) { return ++threads_[thread].clock[thread]; }
  const Store& read(const Access& access, size_t place);
  void write(const Access& access, size_t place, Store store);
  size_t rank_of(const SequentialAccess& sequential) const;

  std::vector<Object> objects_;
  size_t store_count_ = 1;  // all initial values have the number 0
  std::array<Thread, kMostThreads> threads_{};
  std::vector<PlainAccess> plain_reads_;
  std::vector<PlainAccess> plain_writes_;
  std::vector<SequentialAccess> sequential_;
};

}  // namespace gyre::ordering
