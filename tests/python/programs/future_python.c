// Exports what CPython does, with a version that gyre cannot know.
#include "tests/end_to_end/programs/burn.h"

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy";

__attribute__((noinline)) int _PyEval_EvalFrameDefault(void) {
  BURN(100);
  return _PyRuntime[100];
}

int main(void) { return _PyEval_EvalFrameDefault(); }
