// Prints, for each of its call sites, a tag, the address and the line at each level of inlining.
#include <link.h>

#include <cstdint>
#include <cstdio>

#define ALONE __attribute__((noinline))
#define INLINED __attribute__((always_inline)) inline

volatile int work = 1;

extern "C" ALONE void site(const char* tag, int line, int second_line = 0, int third_line = 0) {
  const uintptr_t address =
      reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1 - _r_debug.r_map->l_addr;
  std::printf("%s %lu %d %d %d\n", tag, address, line, second_line, third_line);
}

namespace shop {

struct Item {
  int price;
};
using Count = unsigned long;

template <class T>
INLINED T weigh(T value, int outer_line, int middle_line) {
  site("inlined", outer_line, middle_line, __LINE__);
  return value + work;
}

class Cart {
 public:
  INLINED int subtotal(const Item& item, int outer_line) const {
    return weigh(item.price, outer_line, __LINE__);
  }
  int total(const Item& item) const;
};

ALONE int Cart::total(const Item& item) const {
  site("method", __LINE__);
  return subtotal(item, __LINE__) + work;
}

static INLINED int discount(const Item* item, const Count count, int outer_line) {
  site("static_inlined", outer_line, __LINE__);
  return item->price + static_cast<int>(count) + work;
}

namespace {

struct Till {
  INLINED int ring(void (*bell)(const char*, int, int, int), int outer_line) const {
    site("anonymous_inlined", outer_line, __LINE__);
    return bell == nullptr ? 0 : work;
  }
};

}  // namespace

// Its constant and unused arguments invite a clone.
static ALONE int checkout(const Item& item, int factor, long /*unused*/) {
  site("static", __LINE__);
  return discount(&item, 2, __LINE__) * factor + Till().ring(site, __LINE__);
}

ALONE int browse(int start) {
  const auto alone = [](int value) ALONE {
    site("lambda", __LINE__);
    return value + work;
  };
  const auto inlined = [](double value, int outer_line) __attribute__((always_inline)) {
    site("lambda_inlined", outer_line, __LINE__);
    return value + work;
  };
  return alone(start) + static_cast<int>(inlined(1, __LINE__));
}

__attribute__((cold)) ALONE void complain() { work = 2; }

ALONE int refund(int amount) {
  if (amount > 0) {
    complain();
    site("cold", __LINE__);
    amount *= work;
  }
  return amount + work;
}

}  // namespace shop

int main() {
  site("main", __LINE__);
  const shop::Item item = {work};
  work = shop::Cart().total(item) + shop::checkout(item, 3, 0) + shop::browse(work) + shop::refund(work);
}
