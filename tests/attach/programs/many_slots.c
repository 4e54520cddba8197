// Has more slots bound to pthread_create than gyre rewrites in one stop, and has changed the protection of
// two pages of them. Says "ready", and checks them when its input is closed.
#include <dlfcn.h>

#include "tests/hosts/programs/host.h"

enum { SLOTS = 200000 };
#define SLOTS_IN_PAGE (PAGE / sizeof(void*))

extern void* volatile sealed_slots[SLOTS];
extern void* volatile open_slots[];
__asm__(
    ".pushsection .data.rel.ro, \"aw\"\n"
    ".balign 65536\n"
    "sealed_slots: .rept 200000; .quad pthread_create; .endr\n"
    ".section .data\n"
    ".balign 65536\n"
    "open_slots: .rept 8192; .quad pthread_create; .endr\n"
    ".popsection");

static int is_writable(void* volatile* slot) {
  void* const value = *slot;
  int ends[2];
  MUST(pipe(ends) == 0 && write(ends[1], (const void*)&value, sizeof value) == sizeof value);
  return read(ends[0], (void*)slot, sizeof value) == sizeof value;
}

int main(void) {
  void* volatile* const unsealed = &sealed_slots[SLOTS_IN_PAGE];
  const void* const original = sealed_slots[0];
  MUST(mprotect((void*)unsealed, PAGE, PROT_READ | PROT_WRITE) == 0);
  MUST(mprotect((void*)open_slots, PAGE, PROT_READ) == 0);
  signal(SIGUSR1, SIG_IGN);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6 && getchar() == EOF);

  const void* const wrapper = dlsym(RTLD_DEFAULT, "pthread_create");
  MUST(wrapper != original && open_slots[0] == wrapper);
  for (int i = 0; i < SLOTS; i++) CHECK(sealed_slots[i] == wrapper, "slot %d is as it was", i);
  MUST(is_writable(unsealed) && !is_writable(open_slots));
  MUST(!is_writable(unsealed - 1) && !is_writable(unsealed + SLOTS_IN_PAGE));
  return 0;
}
