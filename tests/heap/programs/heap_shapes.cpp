// Builds one of several heaps that are hard to walk, prints the number of live objects of each class as JSON,
// and waits until its standard input closes.
//
// usage: heap_shapes SHAPE
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

struct Object {
  virtual ~Object() = default;
};
struct Kept : Object {
  Kept* next = nullptr;
};
struct Lost : Object {};
struct Churned : Object {};
struct InRegister : Object {};
struct InThreadLocal : Object {};
struct InOwnMapping : Object {};
struct Element : Object {
  long fields[3] = {};
};

Kept* g_kept;
Element* g_array;
thread_local InThreadLocal* t_local;

namespace {

constexpr size_t kPage = 4096;
constexpr size_t kMiB = 1 << 20;
int kept_count = 0;
std::atomic<bool> finished = false;

void escape(const void* block) { asm volatile("" : : "r"(block) : "memory"); }

Kept* keep(void* block) {
  Kept* kept = new (block) Kept;
  kept->next = g_kept;
  ++kept_count;
  return g_kept = kept;
}

// Keeps a third of the blocks. The others go to the cache, the fast bins and all other bins.
void keep_and_free(int count, size_t largest) {
  std::mt19937 random(count);
  std::vector<void*> freed;
  for (int i = 0; i < count; ++i) {
    void* block = std::calloc(1, sizeof(Kept) + random() % (i % 2 == 0 ? 100 : largest));
    if (i % 3 == 0) {
      keep(block);
    } else {
      freed.push_back(block);
    }
  }
  for (void*& block : freed) std::free(std::exchange(block, nullptr));
}

void wait_for_input_to_close() {
  std::fflush(stdout);
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {
  }
  finished = true;
}

void report_and_wait() {
  std::printf("{\"Kept\": %d}\n", kept_count);
  wait_for_input_to_close();
}

void in_sleeping_thread(void (*work)()) {
  static std::atomic<bool> done;
  done = false;
  std::thread([=] {
    work();
    done = true;
    pause();
  }).detach();
  while (!done) usleep(1000);
}

void arenas() {
  keep_and_free(3000, 3000);
  in_sleeping_thread([] { keep_and_free(3001, 3000); });
  in_sleeping_thread([] {  // three heaps in one arena
    for (int i = 0; i < 1400; ++i) keep(std::malloc(100'000 + i));
    keep_and_free(300, 3000);
  });
  std::thread([] { keep_and_free(3002, 500); }).join();
  report_and_wait();
}

void mapped() {
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  for (size_t alignment = 16; alignment <= 2 * kMiB; alignment *= 2) {
    keep(memalign(alignment, 100));
    keep(memalign(alignment, 300'000));
    keep(std::realloc(memalign(alignment, 200'000), 9 * kMiB));
    std::free(memalign(alignment, 400'000));
  }
  keep(std::calloc(1, size_t{1} << 30));
  // The program's own data, which looks like the headers of such blocks.
  auto* own = static_cast<size_t*>(
      mmap(nullptr, 64 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  own[3 * kPage / sizeof(size_t) + 1] = 2 * kPage + 2;
  own[9 * kPage / sizeof(size_t) + 1] = 40 * kPage + 2;
  report_and_wait();
}

void foreign_break() {
  for (const intptr_t size : {4096, 13, 100'000, 8}) {
    keep_and_free(600, 3000);
    std::memset(sbrk(size), 0x21, size);
  }
  keep_and_free(600, 3000);
  report_and_wait();
}

// With a mapping in its way, the main arena goes on in mappings of its own.
void blocked_break() {
  keep_and_free(300, 3000);
  const uintptr_t above = (reinterpret_cast<uintptr_t>(sbrk(0)) + 2 * kPage) / kPage * kPage;
  escape(
      mmap(reinterpret_cast<void*>(above), kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  keep_and_free(9000, 3000);
  report_and_wait();
}

// The child has the caches of threads that it does not have.
void forked() {
  in_sleeping_thread([] { keep_and_free(3000, 500); });
  if (fork() != 0) {
    wait(nullptr);
    return;
  }
  std::fprintf(stderr, "%d\n", getpid());
  report_and_wait();
}

void first_thread_ends() {
  keep_and_free(300, 3000);
  std::thread(report_and_wait).detach();
  pthread_exit(nullptr);
}

// Has up to 64 Churned at any time, and spends nearly all of it in malloc.
void churn() {
  void* blocks[64] = {};
  for (std::minstd_rand random; !finished;) {
    void*& block = blocks[random() % std::size(blocks)];
    std::free(block);
    const size_t largest = random() % 64 == 0 ? 400'000 : random() % 4 == 0 ? 4000 : 120;
    block = new (std::malloc(sizeof(Churned) + random() % largest)) Churned;
  }
}

void busy(int threads) {
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  keep_and_free(3000, 3000);
  std::printf("{\"Kept\": %d}\n", kept_count);
  std::fflush(stdout);
  for (int i = 1; i < threads; ++i) std::thread(churn).detach();
  churn();
}

[[gnu::noinline]] void scrub_stack() {
  char frames[1 << 14] = {};
  escape(frames);
}

[[gnu::noinline]] void scatter() {
  t_local = new InThreadLocal;
  g_array = new Element[7];
  void* own = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<Object**>(own) = new InOwnMapping;
  std::strcpy(reinterpret_cast<char*>(keep(std::malloc(100))) + sizeof(Kept), "a secret of the program");
  std::thread([] {  // its stack outlives it
    Object* volatile lost = new Lost;
    escape(lost);
  })
      .join();
}

void roots() {
  scatter();
  std::puts("{}");
  std::fflush(stdout);
  Object* held = new InRegister;
  scrub_stack();
  char byte = 0;
#ifdef __aarch64__
  register long descriptor asm("x0") = 0, count asm("x2") = 1, call asm("x8") = 63;  // read
  register char* buffer asm("x1") = &byte;
  register Object* kept asm("x19") = held;
  asm volatile("svc #0" : "+r"(descriptor), "+r"(kept) : "r"(buffer), "r"(count), "r"(call) : "memory");
#else
  long call = 0;  // read
  asm volatile("syscall" : "+a"(call), "+b"(held) : "D"(0), "S"(&byte), "d"(1) : "rcx", "r11", "memory");
#endif
}

// A buffer is made of freed chunks, whose links still point to the end of a lost object.
[[gnu::noinline]] void leave_links() {
  void* lost[2];
  void* freed[2];
  for (int i = 0; i < 2; ++i) {
    lost[i] = new (std::calloc(1, 2000)) Lost;
    freed[i] = std::malloc(5000);
    keep(std::calloc(1, 2000));
    escape(lost[i]);
    escape(freed[i]);
  }
  for (void* block : freed) std::free(block);
  g_array = static_cast<Element*>(std::malloc(5000));
}

void leftovers() {
  leave_links();
  scrub_stack();
  report_and_wait();
}

void damaged(bool header) {
  keep_and_free(300, 3000);
  std::puts("{}");
  std::fflush(stdout);
  void* volatile block = std::malloc(40);
  if (!header) std::free(block);
  std::memset(static_cast<char*>(block) - (header ? 8 : 0), 0x58, 8);
  escape(block);
  std::fputs("damaged\n", stderr);
  wait_for_input_to_close();
  _exit(0);
}

// Prints the addresses of two blocks that are kept and one that is lost, which only a freed one points to.
[[gnu::noinline]] void list_blocks() {
  const void* first = keep(std::malloc(sizeof(Kept)));
  const void* second = keep(std::malloc(sizeof(Kept)));
  Object* lost = new Lost;
  auto* freed =
      static_cast<Object* volatile*>(std::calloc(8, sizeof lost));  // NOLINT(bugprone-sizeof-expression)
  freed[4] = lost;
  std::printf("%p %p %p\n", first, second, static_cast<void*>(lost));
  std::free(const_cast<Object**>(freed));
}

void listed() {
  list_blocks();
  scrub_stack();
  wait_for_input_to_close();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view shape = argc > 1 ? argv[1] : "";
  if (shape == "arenas") arenas();
  if (shape == "mapped") mapped();
  if (shape == "foreign_break") foreign_break();
  if (shape == "blocked_break") blocked_break();
  if (shape == "forked") forked();
  if (shape == "first_thread_ends") first_thread_ends();
  if (shape == "busy_alone") busy(1);
  if (shape == "busy_threads") busy(3);
  if (shape == "roots") roots();
  if (shape == "leftovers") leftovers();
  if (shape == "damaged_header") damaged(true);
  if (shape == "damaged_cache") damaged(false);
  if (shape == "listed") listed();
}
