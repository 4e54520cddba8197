// Uses SIGURG for what it was made for: to hear of a socket's out-of-band data. That signal comes from
// the kernel, as a profiler's do. The host must get one for each byte, and no other.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "host.h"

static volatile sig_atomic_t notices;

static void on_urgent(int signal) { notices += signal == SIGURG; }

static void connect_on_loopback(int* sender, int* receiver) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  MUST(bind(listener, &address, length) == 0 && listen(listener, 1) == 0);
  MUST(getsockname(listener, &address, &length) == 0);
  *sender = socket(AF_INET, SOCK_STREAM, 0);
  MUST(setsockopt(*sender, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
  MUST(connect(*sender, &address, length) == 0 && (*receiver = accept(listener, NULL, NULL)) >= 0);
}

int main(void) {
  int sender, receiver;
  connect_on_loopback(&sender, &receiver);
  CHECK(signal(SIGURG, on_urgent) == SIG_DFL, "SIGURG already had a handler");
  MUST(fcntl(receiver, F_SETOWN, getpid()) == 0);

  for (int sent = 1; sent <= 200; sent++) {
    // The second half has the signal describe the socket, just as it describes a perf event.
    if (sent == 100) MUST(fcntl(receiver, F_SETSIG, SIGURG) == 0);
    char byte = (char)sent;
    MUST(send(sender, &byte, 1, MSG_OOB) == 1);
    for (int i = 0; i < 2000 && notices < sent; i++) host_work(MS);
    host_work(2 * MS);
    CHECK(notices == sent, "%d signals for %d urgent bytes", notices, sent);
    MUST(recv(receiver, &byte, 1, MSG_OOB) == 1 && byte == (char)sent);
  }
  return host_ok();
}
