// Keeps structs in the ways of C, some of which must give no type, and waits until its standard input closes.
// With an argument it aborts instead, for a core file. tests/heap/types_test.cpp has the counts.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
  struct node* next;
  long id;
  char* name;
};

typedef struct {
  long id[3];
} cell;

struct table {
  size_t count;
  cell** cells;
};

struct link {
  struct link* next;
  struct link* previous;
};
struct job {
  long id[5];
  struct link in_queue;
};

struct part {
  long id[3];
};
struct packet {
  size_t count;
  struct part* parts[];
};

struct local {
  long id[3];
};

struct shelf {
  struct on_shelf* item;
  long id;
};
struct on_shelf {
  long id[3];
};

// None of these may give a block its name.
struct behind_void {
  long id[3];
};
struct in_union {
  long id[3];
};
struct one_view {
  long id[3];
};
struct other_view {
  double id[3];
};
struct too_large {
  long id[40];
};
struct too_small {
  long id[3];
};

// Defined in typed_library.c, which is another unit or a library.
struct opaque;
struct opaque* make_opaque(void);

struct shop {
  struct node* nodes;
  struct table table;
  struct link queue;
  struct packet* packet;
  struct opaque* opaque;
  struct shelf* shelves;  // its length is stored nowhere
  void* behind_void;
  union {
    struct in_union* pointer;
    long number;
  } either;
  struct one_view* one_view;
  struct other_view* other_view;
  struct too_large* too_large;
  struct too_small* too_small;
  uint64_t number;
  uintptr_t address;
} g_shop;

static void escape(const void* block) { __asm__ volatile("" : : "r"(block) : "memory"); }

enum { kFreed = 3000, kLostSize = 5000 };
static void* freed[kFreed];

// Frees what another thread has allocated, and leaves blocks in its own cache.
static void* free_and_sleep(void* done) {
  for (int i = 0; i < kFreed; ++i) {
    free(freed[i]);
    freed[i] = NULL;
  }
  pthread_barrier_wait(done);
  pause();
  return NULL;
}

__attribute__((noinline)) static void fill(long nodes) {
  for (long i = 0; i < nodes; ++i) {
    struct node* node = calloc(1, sizeof *node);
    node->next = g_shop.nodes;
    g_shop.nodes = node;
    if (i < kFreed) freed[i] = calloc(1, 8 + i % 400);
  }
  g_shop.nodes->name = strdup("a secret");
  g_shop.table = (struct table){300, calloc(300, sizeof(cell*))};
  for (int i = 0; i < 200; ++i) g_shop.table.cells[i] = calloc(1, sizeof(cell));
  g_shop.queue = (struct link){&g_shop.queue, &g_shop.queue};
  for (int i = 0; i < 50; ++i) {
    struct job* job = calloc(1, sizeof *job);
    job->in_queue = (struct link){g_shop.queue.next, &g_shop.queue};
    g_shop.queue.next->previous = &job->in_queue;
    g_shop.queue.next = &job->in_queue;
  }
  g_shop.packet = calloc(1, sizeof(struct packet) + 20 * sizeof(struct part*));
  for (int i = 0; i < 20; ++i) g_shop.packet->parts[i] = calloc(1, sizeof(struct part));
  g_shop.shelves = calloc(16, sizeof(struct shelf));
  for (int i = 0; i < 16; ++i) g_shop.shelves[i].item = calloc(1, sizeof(struct on_shelf));
  g_shop.opaque = make_opaque();

  g_shop.behind_void = calloc(1, sizeof(struct behind_void));
  g_shop.either.pointer = calloc(1, sizeof(struct in_union));
  g_shop.one_view = calloc(1, sizeof(struct one_view));
  g_shop.other_view = (struct other_view*)g_shop.one_view;
  void* volatile small = calloc(1, 100);
  g_shop.too_large = small;
  g_shop.too_small = calloc(1, 3 << 20);
  g_shop.number = (uintptr_t)calloc(1, kLostSize);
  g_shop.address = (uintptr_t)calloc(1, 700);
}

__attribute__((noinline)) static void scrub_stack(void) {
  char frames[1 << 14] = {0};
  escape(frames);
}

int main(int argc, char** argv) {
  (void)argv;
  struct local* own = calloc(1, sizeof *own);
  const char* nodes = getenv("NODES");
  fill(nodes != NULL ? atol(nodes) : 5000);
  pthread_t thread;
  pthread_barrier_t done;
  pthread_barrier_init(&done, NULL, 2);
  pthread_create(&thread, NULL, free_and_sleep, &done);
  pthread_barrier_wait(&done);
  scrub_stack();
  if (argc > 1) abort();
  char byte = '\n';
  if (write(STDOUT_FILENO, &byte, 1) == 1) {
    while (read(STDIN_FILENO, &byte, 1) > 0) {
    }
  }
  escape(own);
  free(own);
  return 0;
}
