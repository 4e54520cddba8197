// Defines operator new and delete in the program, as calls of mimalloc's own functions.
#include <mimalloc-new-delete.h>
