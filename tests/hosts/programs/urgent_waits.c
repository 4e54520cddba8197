// Keeps SIGURG blocked and takes it by every call that waits for a signal, whether it was sent before
// the wait or during it. Each must return for the host's own signal, once, and never for a sample's.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

#include "host.h"

static sigset_t urgent, none;
static volatile sig_atomic_t handled;
static int queue, epoll;
static pthread_t waiter;

static void on_urgent(int signal) { handled += signal == SIGURG; }

static int by_handler(int result) {
  const int once = result == -1 && errno == EINTR && handled == 1;
  handled = 0;
  return once;
}

static int by_sigwait(void) {
  int number = 0;
  return sigwait(&urgent, &number) == 0 && number == SIGURG;
}

static int by_sigtimedwait(void) {
  siginfo_t info;
  return sigtimedwait(&urgent, &info, &(struct timespec){5, 0}) == SIGURG && info.si_value.sival_int == 42;
}

static int by_signalfd(void) {
  struct signalfd_siginfo info;
  return poll(&(struct pollfd){.fd = queue, .events = POLLIN}, 1, 5000) == 1 &&
         read(queue, &info, sizeof info) == sizeof info && info.ssi_int == 42;
}

static int by_sigsuspend(void) { return by_handler(sigsuspend(&none)); }
static int by_ppoll(void) { return by_handler(ppoll(NULL, 0, &(struct timespec){5, 0}, &none)); }
static int by_pselect(void) {
  return by_handler(pselect(0, NULL, NULL, NULL, &(struct timespec){5, 0}, &none));
}
static int by_epoll(void) { return by_handler(epoll_pwait(epoll, &(struct epoll_event){0}, 1, 5000, &none)); }

static void send_to(int whole_process) {
  const union sigval value = {.sival_int = 42};
  MUST((whole_process ? sigqueue(getpid(), SIGURG, value) : pthread_sigqueue(waiter, SIGURG, value)) == 0);
}

static void* send_later(void* whole_process) {
  host_work(6 * MS);
  send_to(*(int*)whole_process);
  host_work(3 * MS);
  return NULL;
}

static void expect_quiet(const char* name) {
  host_work(6 * MS);
  CHECK(handled == 0 && host_is_blocked(SIGURG), "after %s, SIGURG is not blocked", name);
  CHECK(sigtimedwait(&urgent, NULL, &(struct timespec){0, 0}) == -1, "after %s, a signal is left", name);
  CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, &none) == 0, "after %s, ppoll is interrupted", name);
}

static void take(int (*wait)(void), const char* name) {
  for (int whole_process = 0; whole_process <= 1; whole_process++) {
    const char* target = whole_process ? "process" : "thread";
    send_to(whole_process);
    host_work(6 * MS);
    CHECK(wait(), "%s missed a signal that was pending for the %s", name, target);
    expect_quiet(name);
    pthread_t sender = host_thread(send_later, &whole_process, 0);
    CHECK(wait(), "%s missed a signal that was sent to the %s", name, target);
    host_join(sender);
    expect_quiet(name);
  }
}

int main(void) {
  waiter = pthread_self();
  urgent = host_set_of(SIGURG);
  sigemptyset(&none);
  MUST(signal(SIGURG, on_urgent) != SIG_ERR);
  host_mask(SIG_BLOCK, SIGURG);
  MUST((queue = signalfd(-1, &urgent, SFD_NONBLOCK)) >= 0 && (epoll = epoll_create1(0)) >= 0);
  host_work(50 * MS);
  take(by_sigwait, "sigwait");
  take(by_sigtimedwait, "sigtimedwait");
  take(by_signalfd, "signalfd");
  take(by_sigsuspend, "sigsuspend");
  take(by_ppoll, "ppoll");
  take(by_pselect, "pselect");
  take(by_epoll, "epoll_pwait");
  return host_ok();
}
