// The definition of a struct that typed_structs.c only declares.
#include <stdlib.h>

struct inner {
  long id[3];
};
struct opaque {
  long id;
  struct inner* inner;
};
struct library_local {
  long id[3];
};

_Thread_local struct library_local* t_library;

struct opaque* make_opaque(void) {
  struct opaque* opaque = calloc(1, sizeof *opaque);
  opaque->inner = calloc(1, sizeof(struct inner));
  t_library = calloc(1, sizeof *t_library);
  return opaque;
}
