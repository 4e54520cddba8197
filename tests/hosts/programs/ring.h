// What the hosts that wait on an io_uring share.
#pragma once

#include <liburing.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "host.h"

enum { RING_ENTRIES = 1024 };

static inline void open_ring(struct io_uring* ring, unsigned flags) {
  const int error = io_uring_queue_init(RING_ENTRIES, ring, flags);
  if (error == -ENOSYS || error == -EPERM || (error == -EINVAL && flags != 0))
    host_skip("io_uring is forbidden or too old");
  CHECK(error == 0, "io_uring_queue_init: %s", strerror(-error));
  if ((ring->features & IORING_FEAT_CQE_SKIP) == 0) host_skip("io_uring is too old");
}

static inline int64_t micros_on(clockid_t clock) {
  struct timespec now;
  MUST(clock_gettime(clock, &now) == 0);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Queues a request that completes when `timer`, a timerfd, expires in `micros`.
static inline struct io_uring_sqe* queue_alarm(struct io_uring* ring, int timer, long micros) {
  const struct itimerspec soon = {.it_value = {0, micros * 1000}};
  MUST(timerfd_settime(timer, 0, &soon, NULL) == 0);
  struct io_uring_sqe* request = io_uring_get_sqe(ring);
  io_uring_prep_poll_add(request, timer, POLLIN);
  return request;
}

// Queues a chain of requests that post no completion. They run in the kernel during the next wait, so that
// most of the thread's CPU time, and most ticks of a CPU timer, fall inside that wait. The next request
// follows them.
static inline void queue_busywork(struct io_uring* ring, int timer) {
  queue_alarm(ring, timer, 300)->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
  for (int i = 0; i < RING_ENTRIES - 8; i++) {
    struct io_uring_sqe* request = io_uring_get_sqe(ring);
    io_uring_prep_nop(request);
    request->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
  }
}

// Hands the queued requests to the kernel's side of the ring without a system call, and counts them.
static inline unsigned publish(struct io_uring* ring) {
  const unsigned count = ring->sq.sqe_tail - ring->sq.sqe_head;
  ring->sq.sqe_head = ring->sq.sqe_tail;
  io_uring_smp_store_release(ring->sq.ktail, ring->sq.sqe_tail);
  return count;
}

static inline unsigned reap(struct io_uring* ring) {
  const unsigned count = io_uring_cq_ready(ring);
  io_uring_cq_advance(ring, count);
  return count;
}
