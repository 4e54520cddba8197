#include <atomic>

#include "tests/ordering/scenarios.h"

namespace gyre::ordering {
namespace {

using Order = std::memory_order;
using Word = std::atomic<uint32_t>;

template <Order kStore, Order kLoad>
void pass_message() {
  Word data = 0;
  Word flag = 0;
  const auto send = [&] {
    data.store(1, Order::relaxed);
    flag.store(1, kStore);
  };
  const auto receive = [&] {
    const uint32_t is_sent = flag.load(kLoad);
    require(data.load(Order::relaxed) >= is_sent, "old data");
  };
  run_threads({receive, send});
}

template <Order kSenders, Order kReceivers>
void pass_plain_data_between_fences() {
  uint32_t data = 0;
  Word flag = 0;
  const auto send = [&] {
    data = 1;
    std::atomic_thread_fence(kSenders);
    flag.store(1, Order::relaxed);
  };
  const auto receive = [&] {
    if (flag.load(Order::relaxed) == 0) return;
    std::atomic_thread_fence(kReceivers);
    require(data == 1, "old data");
  };
  run_threads({send, receive});
}

template <Order kStore, Order kLoad>
void store_then_load() {
  Word words[2] = {};
  uint32_t seen[2] = {};
  const auto side = [&](int own) {
    words[own].store(1, kStore);
    seen[own] = words[1 - own].load(kLoad);
  };
  run_threads({[&] { side(0); }, [&] { side(1); }});
  require(seen[0] + seen[1] > 0, "each missed the other");
}

template <Order kStore>
void store_crosswise() {
  Word words[2] = {};
  const auto side = [&](int own) {
    words[own].store(1, kStore);
    words[1 - own].store(2, kStore);
  };
  run_threads({[&] { side(0); }, [&] { side(1); }});
  require(words[0] + words[1] > 2, "both first stores came last");
}

template <Order kStore, Order kLoad>
void read_independent_stores() {
  Word words[2] = {};
  bool saw_it_first[2] = {};
  const auto read = [&](int own) {
    const uint32_t first = words[own].load(kLoad);
    saw_it_first[own] = first > words[1 - own].load(kLoad);
  };
  run_threads({[&] { read(0); }, [&] { words[0].store(1, kStore); }, [&] { read(1); },
               [&] { words[1].store(1, kStore); }});
  require(!saw_it_first[0] || !saw_it_first[1], "the readers disagree");
}

void read_twice() {
  Word word = 0;
  const auto write = [&] {
    word.store(1, Order::relaxed);
    word.store(2, Order::relaxed);
  };
  const auto read = [&] {
    const uint32_t first = word.load(Order::relaxed);
    require(word.load(Order::relaxed) >= first, "it went back");
  };
  run_threads({read, write});
}

void add_thrice() {
  Word sum = 0;
  const auto add = [&] { sum.fetch_add(1, Order::relaxed); };
  run_threads({add, add, add});
  require(sum == 3, "an addition is lost");
}

constexpr Litmus kLitmusTests[] = {
    {{"MessageByReleaseAndAcquire", pass_message<Order::release, Order::acquire>}, false, 3},
    {{"MessageWithoutRelease", pass_message<Order::relaxed, Order::acquire>}, true, 0},
    {{"MessageWithoutAcquire", pass_message<Order::release, Order::relaxed>}, true, 0},
    {{"DataBetweenFences", pass_plain_data_between_fences<Order::release, Order::acquire>}, false, 2},
    {{"DataWithoutReleaseFence", pass_plain_data_between_fences<Order::acquire, Order::acquire>}, true, 0},
    {{"DataWithoutAcquireFence", pass_plain_data_between_fences<Order::release, Order::release>}, true, 0},
    {{"SequentialDekker", store_then_load<Order::seq_cst, Order::seq_cst>}, false, 3},
    {{"WeakDekker", store_then_load<Order::release, Order::acquire>}, true, 0},
    {{"SequentialCrosswiseStores", store_crosswise<Order::seq_cst>}, false, 3},
    {{"WeakCrosswiseStores", store_crosswise<Order::release>}, true, 0},
    {{"SequentialIndependentStores", read_independent_stores<Order::seq_cst, Order::seq_cst>}, false, 15},
    {{"WeakIndependentStores", read_independent_stores<Order::release, Order::acquire>}, true, 0},
    {{"CoherentReads", read_twice}, false, 6},
    {{"AtomicAdditions", add_thrice}, false, 6},
};

}  // namespace

std::span<const Litmus> litmus_tests() { return kLitmusTests; }

}  // namespace gyre::ordering
