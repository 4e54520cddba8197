// twin_stacks PLUGIN...: allocates at stacks that begin alike, with the same caller and stack pointer, and
// differ only further out. Each function in main's loop, and each plugin, asks for a size of its own.
#include <alloca.h>
#include <dlfcn.h>
#include <gyre/gyre.h>
#include <stdlib.h>

enum { kRounds = 1000, kFirstRoom = 64, kSecondRoom = 512 };

static void allocate(size_t size) { free(malloc(size)); }

static void left(void) { allocate(1); }
static void right(void) { allocate(2); }

static void allocate_with_room(size_t room, size_t size) {
  volatile char* unused = alloca(room);
  unused[0] = 0;
  allocate(size);
}

// The two rooms add up to the same. The inner one is not cleared, and so keeps the other call's return
// address where that was. Only the frame pointer then tells the stacks apart.
static void shallow(size_t room) {
  volatile char* unused = alloca(room);
  unused[0] = 0;
  allocate_with_room(kFirstRoom + kSecondRoom - room, 3);
}

static void deep(size_t room) {
  volatile char* unused = alloca(room);
  unused[0] = 0;
  allocate_with_room(kFirstRoom + kSecondRoom - room, 4);
}

static void perhaps_labelled(volatile int has_label) {
  if (has_label) gyre_label_push("tagged");
  allocate(has_label ? 5 : 6);
  if (has_label) gyre_label_pop();
}

int main(int count, char** arguments) {
  void (*const twins[])(size_t) = {shallow, deep};
  const size_t rooms[] = {kFirstRoom, kSecondRoom};
  for (int round = 0; round < kRounds; ++round) {
    left();
    right();
    for (volatile int twin = 0; twin < 2; ++twin) twins[twin](rooms[twin]);
    perhaps_labelled(round % 2);
  }
  // Each is loaded where the one before was.
  for (int index = 1; index < count; ++index) {
    void* plugin = dlopen(arguments[index], RTLD_NOW);
    void (*run)(void (*)(size_t)) = dlsym(plugin, "run_twin");
    for (int round = 0; round < kRounds; ++round) run(allocate);
    dlclose(plugin);
  }
  return 0;
}
