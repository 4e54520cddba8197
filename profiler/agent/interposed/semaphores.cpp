// The wrapper of sem_post(). Python's locks are semaphores, which have no owner. So the stack that posts to
// one stands for its holder.
#include <linux/futex.h>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/sampling/lock_holding.h"

using namespace gyre::agent;

namespace {

[[gnu::noinline]] int post_and_record(sem_t* semaphore) {
  const int64_t time = gyre::clock::now();
  const int result = next::sem_post(semaphore);
  record_wake(gyre::sys::to_word(semaphore), time, GYRE_THIS_FRAME());
  return result;
}

}  // namespace

GYRE_EXPORT int sem_post(sem_t* semaphore) noexcept {
  return claim_awaited_wake(gyre::sys::to_word(semaphore), FUTEX_WAKE) ? post_and_record(semaphore)
                                                                       : next::sem_post(semaphore);
}
