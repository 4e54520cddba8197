// Has a thread in each of the calls that a stop disturbs. When its standard input closes it ends them, and
// prints those that did not return as they should.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>
#include <thread>
#include <vector>

namespace {

constexpr ssize_t kLarge = 4 << 20;
char g_bytes[kLarge];
std::atomic<bool> finished = false;
std::vector<std::jthread> threads;

struct Channel {
  explicit Channel(bool socket = false) {
    if ((socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) != 0) std::perror("channel");
  }
  bool put(ssize_t size) const { return write(ends[1], g_bytes, size) == size; }
  void drain() const {
    for (char bytes[1 << 16]; read(ends[0], bytes, sizeof bytes) > 0;) {
    }
  }
  int ends[2] = {};
};

void expect(const char* name, const std::function<bool()>& call) {
  threads.emplace_back([=] {
    if (!call()) std::printf("%s was disturbed\n", name);
  });
}

int wait_in_epoll(const Channel& channel, int timeout_ms) {
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, channel.ends[0], &event);
  const int ready = epoll_wait(epoll, &event, 1, timeout_ms);
  close(epoll);
  return ready;
}

bool repeat(const std::function<bool()>& call) {
  while (!finished) {
    if (!call()) return false;
  }
  return true;
}

}  // namespace

int main() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const Channel bell, full, timed(true), half(true);
  const timeval long_time{600, 0};
  setsockopt(timed.ends[0], SOL_SOCKET, SO_RCVTIMEO, &long_time, sizeof long_time);
  half.put(1);

  char bytes[3];
  pollfd rung{bell.ends[0], POLLIN, 0};
  expect("epoll_wait", [&] { return wait_in_epoll(bell, -1) == 1; });
  expect("a long epoll_wait", [&] { return wait_in_epoll(bell, 600'000) == 1; });
  expect("a short epoll_wait", [&] { return repeat([&] { return wait_in_epoll(bell, 5) >= 0; }); });
  expect("poll", [&] { return poll(&rung, 1, 600'000) == 1; });
  expect("usleep", [] { return repeat([] { return usleep(3000) == 0; }); });
  expect("sigwaitinfo", [&] { return sigwaitinfo(&signals, nullptr) == SIGUSR1; });
  expect("recv with a timeout", [&] { return recv(timed.ends[0], bytes, 1, 0) == 1; });
  expect("recv of all", [&] { return recv(half.ends[0], bytes + 1, 2, MSG_WAITALL) == 2; });
  expect("write", [&] {
    const bool whole = full.put(kLarge);
    return close(full.ends[1]) == 0 && whole;
  });
  std::puts("ready");
  std::fflush(stdout);

  if (char byte = 0; read(STDIN_FILENO, &byte, 1) != 0) std::puts("read was disturbed");
  finished = true;
  for (const Channel* channel : {&bell, &timed, &half}) channel->put(1);
  kill(getpid(), SIGUSR1);
  full.drain();
  threads.clear();
}
