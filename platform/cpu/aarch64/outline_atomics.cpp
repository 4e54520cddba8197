// libgcc picks its atomic instructions when a library is loaded, and asks for the CPU's features by a private
// name of glibc's. This leads that to libgyre.so's own getauxval, so that it needs no further import.
#include <sys/auxv.h>

extern "C" unsigned long __getauxval(unsigned long type) { return getauxval(type); }
