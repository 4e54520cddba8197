// Threads that each wait for another kind of thing, and are named for it. It prints the port that it listens
// on, and whether it could make a thread wait in a page fault.
//
// usage: waiters MS
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <mutex>
#include <string>
#include <thread>

std::condition_variable g_reply_ready;

namespace {

template <class Work>
void start(const char* name, Work work) {
  std::thread([=] {
    pthread_setname_np(pthread_self(), name);
    work();
  }).detach();
}

void read_byte(int descriptor) {
  char byte = 0;
  if (read(descriptor, &byte, 1) < 0) std::perror("read");
}

void wait_on(std::condition_variable& condition) {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  condition.wait(lock, [] { return false; });
}

// Listens at an address, which gets its port if it has none, and connects to it.
template <class Address>
void start_connection(Address& address, int family, const char* client_name, const char* server_name) {
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = socket(family, SOCK_STREAM, 0);
  const int client = socket(family, SOCK_STREAM, 0);
  if (bind(listener, generic, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, generic, &size) != 0 || connect(client, generic, size) != 0) {
    std::perror("connect");
  }
  const int server = accept(listener, nullptr, nullptr);
  start(server_name, [=] { read_byte(server); });
  start(client_name, [=] { read_byte(client); });
  if (family != AF_INET) return;
  start("acceptor", [=] { accept(listener, nullptr, nullptr); });
  start("poller", [=] {
    pollfd entry{client, POLLIN, 0};
    poll(&entry, 1, -1);
  });
}

void start_child() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) std::perror("pipe");
  int input[2];
  if (pipe2(input, O_CLOEXEC) != 0) std::perror("pipe");
  const pid_t child = fork();
  if (child == 0) {
    dup2(input[0], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execlp("cat", "cat", nullptr);
    _exit(1);
  }
  // It has run its program once that has echoed this.
  if (write(input[1], "x", 1) == 1) read_byte(ends[0]);
  start("piped", [descriptor = ends[0]] { read_byte(descriptor); });
  start("parent", [=] { waitpid(child, nullptr, 0); });
}

// Nobody answers the fault, so it lasts as one for a slow disk would.
bool start_fault() {
  const auto size = static_cast<size_t>(getpagesize());
  auto* page =
      static_cast<volatile char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const auto faults = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, 0, 0};
  uffdio_register range{{reinterpret_cast<uintptr_t>(page), size}, UFFDIO_REGISTER_MODE_MISSING, 0};
  if (ioctl(faults, UFFDIO_API, &api) != 0 || ioctl(faults, UFFDIO_REGISTER, &range) != 0) return false;
  start("faulting", [=] { return *page; });
  return true;
}

void read_fifo(const std::string& path) {
  mkfifo(path.c_str(), 0600);
  read_byte(open(path.c_str(), O_RDWR));
}

}  // namespace

int main(int argc, char** argv) {
  start_child();
  sockaddr_in internet{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  start_connection(internet, AF_INET, "client", "server");
  sockaddr_un local{AF_UNIX, "service.sock"};
  start_connection(local, AF_UNIX, "local client", "local server");
  start("file", [] { read_fifo("\x1b[31m \"odd\" (in name)"); });
  mkdir("spool", 0700);
  for (int number = 0; number < 40; ++number)
    start("spooler", [=] { read_fifo("spool/" + std::to_string(number)); });
  start("condition", [] { wait_on(g_reply_ready); });
  auto* work_ready = new std::condition_variable;
  for (int number = 0; number < 3; ++number) start("pool", [=] { wait_on(*work_ready); });
  for (int number = 0; number < 3; ++number) start("future", [] { std::promise<int>().get_future().wait(); });
  start("unknown", [] { syscall(SYS_futex, new int(7), FUTEX_WAIT_PRIVATE, 7, nullptr); });
  start("joiner", [] {
    std::thread([] {
      pthread_setname_np(pthread_self(), "joined");
      pause();
    }).join();
  });
  start("loop", [] {
    epoll_event event{};
    epoll_wait(epoll_create1(0), &event, 1, -1);
  });
  const bool faults = start_fault();
  usleep(argc > 1 ? std::atoi(argv[1]) * 1000 : 0);
  std::printf(R"({"port": "%d", "faults": %s})", ntohs(internet.sin_port), faults ? "true" : "false");
  std::fflush(stdout);
  _exit(0);
}
