#include "tests/ordering/weak_memory.h"

#include <algorithm>
#include <cstring>

namespace gyre::ordering {
namespace {

using Clock = std::array<uint32_t, kMostThreads>;

constexpr Clock kNeverMet = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};

bool acquires(std::memory_order order) {
  return order != std::memory_order_relaxed && order != std::memory_order_release;
}

bool releases(std::memory_order order) { return order >= std::memory_order_release; }

void join(Clock& clock, const Clock& other) {
  for (size_t thread = 0; thread < kMostThreads; ++thread)
    clock[thread] = std::max(clock[thread], other[thread]);
}

bool includes_any(const Clock& clock, const Clock& steps) {
  for (size_t thread = 0; thread < kMostThreads; ++thread) {
    if (steps[thread] <= clock[thread]) return true;
  }
  return false;
}

}  // namespace

size_t WeakMemory::object_at(void* address, size_t size) {
  const size_t index = std::ranges::find(objects_, address, &Object::address) - objects_.begin();
  if (index == objects_.size()) {
    uint64_t value = 0;
    std::memcpy(&value, address, size);
    objects_.push_back({address, size, {Store{value, 0, false, {}, {}}}});
  }
  return index;
}

bool WeakMemory::has_store_since(size_t object, size_t number) const {
  return std::ranges::any_of(objects_[object].stores,
                             [&](const Store& store) { return store.number >= number; });
}

std::vector<size_t> WeakMemory::readable(const Access& access, size_t since) const {
  const std::vector<Store>& stores = objects_[access.object].stores;
  std::vector<size_t> places;
  for (size_t place = stores.size(); place-- > 0;) {
    if (stores[place].number >= since) places.push_back(place);
    if (includes_any(threads_[access.thread].clock, stores[place].met_at)) break;
  }
  return places;
}

std::vector<size_t> WeakMemory::followable(const Access& access, size_t since) const {
  const std::vector<Store>& stores = objects_[access.object].stores;
  std::vector<size_t> places = readable(access, since);
  std::erase_if(places,
                [&](size_t place) { return place + 1 < stores.size() && stores[place + 1].is_update; });
  return places;
}

const WeakMemory::Store& WeakMemory::read(const Access& access, size_t place) {
  Thread& thread = threads_[access.thread];
  Store& store = objects_[access.object].stores[place];
  store.met_at[access.thread] = std::min(store.met_at[access.thread], take_step(access.thread));
  join(acquires(access.order) ? thread.clock : thread.acquired_by_next_fence, store.released);
  return store;
}

void WeakMemory::write(const Access& access, size_t place, Store store) {
  const Thread& thread = threads_[access.thread];
  store.met_at[access.thread] = take_step(access.thread);
  join(store.released, releases(access.order) ? thread.clock : thread.released_by_fence);
  if (access.order == std::memory_order_seq_cst) sequential_.push_back({access, store.number, false});
  std::vector<Store>& stores = objects_[access.object].stores;
  stores.insert(stores.begin() + place + 1, store);
}

uint64_t WeakMemory::load(const Access& access, size_t place) {
  const Store& store = read(access, place);
  if (access.order == std::memory_order_seq_cst) sequential_.push_back({access, store.number, true});
  return store.value;
}

void WeakMemory::store(const Access& access, size_t place, uint64_t value) {
  write(access, place, {value, store_count_++, false, {}, kNeverMet});
}

// The new store continues the release sequence of the old one.
uint64_t WeakMemory::fetch_add(const Access& access, size_t place, uint64_t addend) {
  const Store old = read(access, place);
  write(access, place, {old.value + addend, store_count_++, true, old.released, kNeverMet});
  return old.value;
}

void WeakMemory::fence(size_t thread, std::memory_order order) {
  Thread& own = threads_[thread];
  take_step(thread);
  if (acquires(order)) join(own.clock, own.acquired_by_next_fence);
  if (releases(order)) own.released_by_fence = own.clock;
}

bool WeakMemory::access_plainly(size_t thread, uintptr_t address, size_t size, bool is_write) {
  const PlainAccess access{thread, take_step(thread), address, address + size};
  const auto races = [&](const PlainAccess& earlier) {
    return earlier.start < access.end && access.start < earlier.end &&
           earlier.step > threads_[thread].clock[earlier.thread];
  };
  const bool has_race =
      std::ranges::any_of(plain_writes_, races) || (is_write && std::ranges::any_of(plain_reads_, races));
  (is_write ? plain_writes_ : plain_reads_).push_back(access);
  return !has_race;
}

// An access's place among those of its object: a load comes between the store that it read and the next.
size_t WeakMemory::rank_of(const SequentialAccess& sequential) const {
  const std::vector<Store>& stores = objects_[sequential.access.object].stores;
  return 2 * (std::ranges::find(stores, sequential.store, &Store::number) - stores.begin()) +
         sequential.is_load;
}

// Takes away an access that no other must precede, until none is left or the rest form a cycle.
bool WeakMemory::has_total_order() const {
  std::vector<const SequentialAccess*> left;
  left.reserve(sequential_.size());
  for (const SequentialAccess& sequential : sequential_) left.push_back(&sequential);
  const auto can_be_first = [&](const SequentialAccess* later) {
    return std::ranges::none_of(left, [&](const SequentialAccess* earlier) {
      return (earlier->access.thread == later->access.thread && earlier < later) ||
             (earlier->access.object == later->access.object && rank_of(*earlier) < rank_of(*later));
    });
  };
  while (!left.empty()) {
    const auto first = std::ranges::find_if(left, can_be_first);
    if (first == left.end()) return false;
    left.erase(first);
  }
  return true;
}

void WeakMemory::write_back() const {
  for (const Object& object : objects_) std::memcpy(object.address, &object.stores.back().value, object.size);
}

}  // namespace gyre::ordering
