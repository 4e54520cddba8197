// C++ code for a C host: leaves nested frames by throwing or by pthread_exit
// and counts the destructors that ran.
#include <pthread.h>

#include <stdexcept>

namespace {

struct Counted {
  int* destroyed;
  ~Counted() { ++*destroyed; }
};

[[gnu::noinline]] void descend(int depth, int* destroyed, void (*leave)()) {
  Counted counted{destroyed};
  if (depth > 1) {
    descend(depth - 1, destroyed, leave);
  } else {
    leave();
  }
}

}  // namespace

extern "C" void plugin_throw(int depth, int* destroyed) {
  try {
    descend(depth, destroyed, [] { throw std::runtime_error("expected"); });
  } catch (const std::runtime_error&) {
  }
}

extern "C" void plugin_exit_thread(int depth, int* destroyed) {
  descend(depth, destroyed, [] { pthread_exit(nullptr); });
}
