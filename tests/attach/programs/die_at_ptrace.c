// Preloaded into gyre: kills it just after its Nth ptrace call, with N from DIE_AT_PTRACE.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

long ptrace(long request, long tid, long address, long data) {
  static int count;
  long (*next)(long, long, long, long) = dlsym(RTLD_NEXT, "ptrace");
  const long result = next(request, tid, address, data);
  const char* last = getenv("DIE_AT_PTRACE");
  if (last != NULL && ++count == atoi(last)) raise(SIGKILL);
  return result;
}
