// Cancels threads that compute and allocate before their next cancellation
// point, and threads that allow asynchronous cancellation. A profiler that calls
// write() or the like ends them early; one cancelled mid-sample leaves its locks held.
#include "host.h"

namespace {

pthread_barrier_t step;
bool finished, destroyed;

struct Guard {
  ~Guard() { destroyed = true; }
};

void* deferred(void*) {
  Guard guard;
  pthread_barrier_wait(&step);  // started
  pthread_barrier_wait(&step);  // the cancellation is now pending
  host_work(20 * MS);
  host_alloc();
  finished = true;
  pthread_testcancel();
  return nullptr;
}

void* asynchronous(void*) {
  pthread_barrier_wait(&step);
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
  for (;;) host_work(MS);
}

}  // namespace

int main() {
  pthread_barrier_init(&step, nullptr, 2);
  for (int round = 0; round < 12; round++) {
    finished = destroyed = false;
    pthread_t thread = host_thread(deferred, nullptr, 0);
    pthread_barrier_wait(&step);
    MUST(pthread_cancel(thread) == 0);
    pthread_barrier_wait(&step);
    CHECK(host_join(thread) == PTHREAD_CANCELED, "the thread was not cancelled");
    CHECK(finished, "the thread was cancelled before its cancellation point");
    CHECK(destroyed, "cancellation skipped a destructor");
  }
  for (int round = 0; round < 40; round++) {
    pthread_t thread = host_thread(asynchronous, nullptr, 0);
    pthread_barrier_wait(&step);
    host_work(4 * MS);
    MUST(pthread_cancel(thread) == 0);
    CHECK(host_join(thread) == PTHREAD_CANCELED, "the spinning thread was not cancelled");
  }
  return host_ok();
}
