// Expects errno and the floating-point flags to stay as it left them: at the
// start of main, across computation, and across successful malloc and free.
// A failed call, or a logarithm for the next sampling distance, changes them.
#include "host.h"

#include <fenv.h>

#define ERRNO (*(volatile int*)&errno)

int main(void) {
  CHECK(ERRNO == 0, "errno is %d at the start of main", ERRNO);
  MUST(fesetround(FE_UPWARD) == 0 && feclearexcept(FE_ALL_EXCEPT) == 0);

  for (int round = 0; round < 500; round++) {
    int mark = 1000 + round;
    ERRNO = mark;
    host_work(MS);
    CHECK(ERRNO == mark, "errno became %d during computation", ERRNO);
    for (int i = 0; i < 50; i++) {
      void* block = malloc(16 << (i % 13));
      CHECK(ERRNO == mark, "errno became %d in malloc", ERRNO);
      free(block);
      CHECK(ERRNO == mark, "errno became %d in free", ERRNO);
    }
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0, "floating-point flags %#x were raised",
          fetestexcept(FE_ALL_EXCEPT));
    CHECK(fegetround() == FE_UPWARD, "the rounding mode changed");
  }
  return host_ok();
}
