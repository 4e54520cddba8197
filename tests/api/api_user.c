/* Uses the API as its argument says. C99, and linked with nothing. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <gyre/gyre.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static double cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

__attribute__((noinline)) void burn(double ms) {
  for (const double end = cpu_ms() + ms; cpu_ms() < end;)
    for (volatile int i = 0; i < 50000; ++i) continue;
}

__attribute__((noinline)) void nap(int ms) { poll(NULL, 0, ms); }

__attribute__((noinline)) void markers(void) {
  const struct gyre_field fields[] = {gyre_number("rows", 42), gyre_bytes("size", 4096),
                                      gyre_duration("took", 2.5e6), gyre_text("table", "users")};
  gyre_span_begin("request");
  gyre_span_begin("parse");
  burn(30);
  gyre_span_end();
  gyre_marker("cache miss", "users/7");
  gyre_marker_fields("query", fields, 4, GYRE_WITH_STACK);
  gyre_span_end();
  for (int i = 1; i <= 3; ++i) {
    gyre_counter("queue depth", i * 10);
    gyre_frame();
    burn(20);
  }
  gyre_jit_note("fib", "inline the callee", "too big");
  gyre_span_begin("never ends");
}

__attribute__((noinline)) void interpret(void) {
  gyre_label_push_at("inner.py:f", 12, "Python");
  burn(100);
  nap(200);
  gyre_label_pop();
}

__attribute__((noinline)) void labels(void) {
  char name[] = "outer";
  gyre_label_push(name);
  name[0] = 'X';
  interpret();
  gyre_label_pop();
}

static void jank(void) {
  int idle[2];
  if (pipe(idle) != 0) return;
  for (int turn = 0; turn < 30; ++turn) {
    gyre_heartbeat();
    if (turn == 8) burn(400);
    if (turn == 16) nap(400);
    poll(&(struct pollfd){.fd = idle[0], .events = POLLIN}, 1, turn == 24 ? 1500 : 10);
  }
}

static void misuse(void) {
  char long_name[2000] = "";
  const char* misleading[] = {
      "0x1234", "f (in libc.so.6)", "g (a.js:3)[0]", "bad \xff\xfe bytes", "\"\n</script>", "", NULL};
  const struct gyre_field fields[] = {gyre_number("type", 1), gyre_number("type", NAN), gyre_text(NULL, NULL),
                                      gyre_text("stack", "\xc3")};
  while (strlen(long_name) < 1900) memcpy(long_name + strlen(long_name), "\xe2\x82\xac", 4);
  gyre_label_pop();
  gyre_span_end();
  gyre_marker(NULL, NULL);
  gyre_marker_fields(long_name, fields, 4, ~0U);
  gyre_marker_fields("none", NULL, 1000, 0);
  gyre_counter(NULL, INFINITY);
  gyre_jit_register(NULL, (size_t)-1, NULL, NULL);
  gyre_jit_retire(NULL);
  for (size_t i = 0; i < sizeof misleading / sizeof *misleading; ++i) gyre_label_push(misleading[i]);
  gyre_label_push(long_name);
  burn(50);
  for (int i = 0; i < 5000; ++i) gyre_label_push(long_name), gyre_span_begin("deep");
  burn(30);
  if (gyre_dump(NULL) == 0 || gyre_dump("/no/such/directory/x.json") == 0) puts("a bad dump succeeded");
}

static void control(void) {
  gyre_marker("before the start", "");
  gyre_start();
  gyre_marker("before the reset", "");
  gyre_reset();
  gyre_marker("dumped", "");
  burn(50);
  printf("dump: %d\n", gyre_dump("dump.json"));
  gyre_marker("first", "");
  gyre_stop();
  gyre_marker("between", "");
  gyre_start();
  gyre_marker("second", "");
}

static void requests(void) {
  for (int turn = 0; turn < 10; ++turn) {
    gyre_span_begin("request");
    burn(turn < 3 ? 100 : 10);
    gyre_span_end();
    nap(turn < 3 ? 100 : 20);
  }
}

/* Each is numbered, so that a torn or mixed one would show. */
static void flood(void) {
  char name[32];
  for (int i = 0; i < 200000; ++i) {
    snprintf(name, sizeof name, "m%d", i);
    gyre_marker(name, name + 1);
  }
}

static void* generate(const void* code, size_t size) {
  const int access = PROT_READ | PROT_WRITE | PROT_EXEC;
  char* page = memcpy(mmap(NULL, size, access, MAP_PRIVATE, open("/dev/zero", O_RDONLY), 0), code, size);
  __builtin___clear_cache(page, page + size);
  return page;
}

/* One address holds two functions in turn. */
static void generated(void) {
#ifdef __aarch64__
  /* stp x29, x30, [sp, #-16]!; mov x29, sp; 1: subs x0, x0, #1; b.ne 1b; ldp x29, x30, [sp], #16; ret */
  static const unsigned spin[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
  /* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
  static const unsigned char spin[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif
  void* page = generate(spin, sizeof spin);
  void (*run)(long) = NULL;
  memcpy(&run, &page, sizeof run);
  for (int round = 0; round < 2; ++round) {
    gyre_jit_register(page, sizeof spin, round == 0 ? "first" : "second",
                      round == 0 ? "Baseline" : "Optimized");
    for (const double end = cpu_ms() + (round == 0 ? 100 : 300); cpu_ms() < end;) run(1000000);
    gyre_jit_retire(page);
  }
}

/* A stub with no frame pointer, such as Python makes for each of its functions. */
__attribute__((noinline)) void stub(void) {
#ifdef __aarch64__
  /* Here Python's has one: stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
  static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
  /* sub $8,%rsp; call *%rdi; add $8,%rsp; ret */
  static const unsigned char code[] = {0x48, 0x83, 0xec, 0x08, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x08, 0xc3};
#endif
  void* page = generate(code, sizeof code);
  void (*run)(void (*)(void)) = NULL;
  memcpy(&run, &page, sizeof run);
  gyre_jit_register(page, sizeof code, "py::f", "");
  run(interpret);
  gyre_jit_retire(page);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } parts[] = {{"markers", markers},     {"labels", labels},     {"jank", jank},
               {"misuse", misuse},       {"control", control},   {"flood", flood},
               {"generated", generated}, {"requests", requests}, {"stub", stub}};
  for (int word = 1; word < argc; ++word)
    for (size_t i = 0; i < sizeof parts / sizeof *parts; ++i)
      if (strcmp(argv[word], parts[i].name) == 0) parts[i].run();
  return 0;
}
