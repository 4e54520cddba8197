// Goes through frames of many shapes. A test follows it an instruction at a time, from its first SIGTRAP on.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

void frameless(void);
void saves_registers(void);
void aligns_and_stores(void (*callee)(void));
void aligns_and_keeps(void);
void calls_helpers(void);
void has_new_instructions(void (*callee)(void));

static volatile int sink;

FRAME static int compare(const void* left, const void* right) {
  return *(const int*)left - *(const int*)right;
}

FRAME static void uses_libc(void) {
  int numbers[] = {3, 1, 2, sink};
  qsort(numbers, 4, sizeof numbers[0], compare);
  char text[32];
  sink = snprintf(text, sizeof text, "%d %s", numbers[0], "x");
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void uses_assembly(void) {
  frameless();
  saves_registers();
  aligns_and_keeps();
  calls_helpers();
  sink++;
}

FRAME static void has_varying_size(size_t size) {
  _Alignas(64) volatile char aligned[64];
  volatile char* varying = alloca(size);
  aligned[0] = varying[0] = 1;
  aligns_and_stores(uses_assembly);
  sink += aligned[0] + varying[0];
}

FRAME static void chooses(int choice) {
  switch (choice) {
    case 0:
      uses_libc();
      break;
    case 1:
      has_varying_size(100 + sink % 2);
      break;
    case 2:
      raise(SIGUSR1);
      break;
    case 3:
      sink = getpid();
      break;
    case 4:
      sink *= 3;
      break;
    default:
      return;
  }
  sink++;
}

static void on_signal(int number) { sink += number; }

FRAME static void ends(void) { _exit(0); }

FRAME static void* never_returns(void* unused) {
  raise(SIGTRAP);
  for (sink = 0; unused == NULL; unused = &unused) {
    for (volatile int choice = 0; choice < 6; choice++) chooses(choice);
  }
  has_new_instructions(ends);
  abort();
}

int main(int count, char** arguments) {
  signal(SIGUSR1, on_signal);
  if (count == 1 || strcmp(arguments[1], "thread") != 0) never_returns(NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, never_returns, NULL);
  return pthread_join(thread, NULL);
}
