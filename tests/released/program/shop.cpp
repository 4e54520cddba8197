// Calls every function of the first release's gyre.h, and gives a profile a little of everything. With an
// argument it only builds its heap, says "ready" and waits for its input to end.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <mutex>
#include <thread>
#include <utility>

#include "gyre.h"

namespace shop {

struct Item {
  virtual ~Item() = default;
  Item* next = nullptr;
  char name[40] = {};
};

struct Receipt : Item {};

Item* cart;
Receipt* volatile last_receipt;
std::mutex till;
volatile unsigned checksum;

double cpu_ms() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

[[gnu::always_inline]] inline void add_up() {
  for (unsigned i = 0; i < 200'000; ++i) checksum = checksum + i;
}

[[gnu::noinline]] void compute(double milliseconds) {
  for (const double end = cpu_ms() + milliseconds; cpu_ms() < end;) add_up();
}

[[gnu::noinline]] void use_kernel(double milliseconds) {
  static char zeros[1 << 22];
  const int file = open("/dev/zero", O_RDONLY);
  for (const double end = cpu_ms() + milliseconds; cpu_ms() < end;)
    checksum = read(file, zeros, sizeof zeros);
  close(file);
}

[[gnu::noinline]] void fill_cart(int items) {
  for (int i = 0; i < items; ++i) {
    Item* item = new Item;
    item->next = cart;
    cart = item;
  }
}

[[gnu::noinline]] void leak_receipts() {
  for (int i = 0; i < 3; ++i) last_receipt = new Receipt;
}

[[gnu::noinline]] void checkout(int order) {
  const gyre::Span span("checkout");
  const gyre::Label label("price list", 12, "Pricing");
  gyre_counter("orders", order);
  compute(20);
  gyre_frame();
  gyre_heartbeat();
}

[[gnu::noinline]] void run_generated_code() {
  // mov $0x4000000, %ecx; 1: dec %ecx; jnz 1b; ret
  constexpr unsigned char kLoop[] = {0xb9, 0, 0, 0, 4, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
  void* code = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(code, kLoop, sizeof kLoop);
  gyre_jit_register(code, sizeof kLoop, "discount", "Optimized");
  gyre_jit_note("discount", "inline tax", "done");
  for (const double end = cpu_ms() + 40; cpu_ms() < end;) reinterpret_cast<void (*)()>(code)();
  gyre_jit_retire(code);
}

[[gnu::noinline]] void queue_at_till() {
  till.lock();
  std::thread customer([] {
    pthread_setname_np(pthread_self(), "customer");
    const std::lock_guard turn(till);
  });
  usleep(80'000);
  till.unlock();
  customer.join();
}

}  // namespace shop

int main(int argc, char** argv) {
  if (argc > 1) {
    shop::fill_cart(std::atoi(argv[1]));
    shop::leak_receipts();
    std::puts("ready");
    std::fflush(stdout);
    return std::getchar() == EOF ? 0 : 1;
  }
  gyre_marker("forgotten", "before the reset");
  gyre_reset();
  gyre_start();
  shop::fill_cart(4);
  for (int order = 1; order <= 3; ++order) shop::checkout(order);
  if (gyre_dump("early.json.gz") != 0) return 1;

  gyre_marker("opened", "café");
  const gyre_field fields[] = {gyre_number("items", 4), gyre_bytes("size", 2048), gyre_duration("wait", 5e6),
                               gyre_text("payer", "card")};
  gyre_marker_fields("paid", fields, 4, GYRE_WITH_STACK);
  gyre_label_push("stock");
  shop::use_kernel(40);
  gyre_label_pop();
  shop::run_generated_code();
  shop::queue_at_till();
  shop::fill_cart(6);
  delete std::exchange(shop::cart, shop::cart->next);
  if (fork() == 0) {
    shop::leak_receipts();
    shop::compute(30);
    return 0;
  }
  wait(nullptr);
  gyre_span_begin("closing");
  shop::compute(10);
  gyre_stop();
  return 0;
}
