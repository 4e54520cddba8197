// Threads that contend for locks.
//
// usage: locks holders KIND ROUNDS MS   Two threads take turns to hold one lock while a third waits for it.
// One
//                                       sleeps for MS, and the other is busy for twice that. Prints the
//                                       waits.
//        locks deadlock                 Three threads deadlock, by two locks and a join, until the input
//        ends. locks contend KIND COUNT       Four threads take one lock COUNT times each.
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

// A lock with no owner, whose memory is that of a pthread mutex which names a thread that never takes it.
struct BareLock {
  void lock() {
    if (int free = 0; word().compare_exchange_strong(free, 1)) return;
    while (word().exchange(2) != 0) syscall(SYS_futex, &decoy, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
  void unlock() {
    if (word().exchange(0) == 2) syscall(SYS_futex, &decoy, FUTEX_WAKE_PRIVATE, 1);
  }
  std::atomic_ref<int> word() { return std::atomic_ref(decoy.__data.__lock); }

  pthread_mutex_t decoy;
};

struct Cache {
  long entries[5];
  pthread_mutex_t mutex;
};

Cache g_cache;
pthread_rwlock_t g_table = PTHREAD_RWLOCK_INITIALIZER;
BareLock g_bare;
std::mutex g_left, g_right;

namespace {

struct Lock {
  std::function<void()> take, release;
  std::function<void()> wait = take;
};

struct Turns {
  pthread_mutex_t mutex;
  sem_t to_hold[2], to_wait;
  double released_at;
};

double now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

[[gnu::always_inline]] inline void spin_for(double ms) {
  for (const double end = now_ms() + ms; now_ms() < end;) {
    for (int i = 0; i < 10'000; ++i) asm volatile("");
  }
}

// The empty statements keep these from being tail calls.
extern "C" [[gnu::noinline]] void hold_asleep(const Lock& lock, Turns& turns, double ms) {
  lock.take();
  sem_post(&turns.to_wait);
  usleep(static_cast<useconds_t>(ms * 1000));
  turns.released_at = now_ms();
  lock.release();
  asm volatile("");
}

extern "C" [[gnu::noinline]] void hold_busy(const Lock& lock, Turns& turns, double ms) {
  lock.take();
  sem_post(&turns.to_wait);
  spin_for(2 * ms);
  turns.released_at = now_ms();
  lock.release();
  asm volatile("");
}

extern "C" [[gnu::noinline]] void work_unlocked(double ms) { spin_for(ms); }

extern "C" [[gnu::noinline]] void wait_for_lock(const Lock& lock) {
  lock.wait();
  asm volatile("");
}

extern "C" [[gnu::noinline]] pthread_mutex_t* make_mutex() { return &(new Cache())->mutex; }

Lock make_lock(const std::string& kind, Turns& turns) {
  if (kind == "bare") {
    g_bare.decoy.__data.__owner = getpid();
    g_bare.decoy.__data.__nusers = 1;
    return {[] { g_bare.lock(); }, [] { g_bare.unlock(); }};
  }
  if (kind == "stdio") return {[] { flockfile(stderr); }, [] { funlockfile(stderr); }};
  if (kind == "writer" || kind == "reader") {
    return {[] { pthread_rwlock_wrlock(&g_table); }, [] { pthread_rwlock_unlock(&g_table); },
            [=] { kind == "reader" ? pthread_rwlock_rdlock(&g_table) : pthread_rwlock_wrlock(&g_table); }};
  }
  const bool is_shared = kind == "shared" || kind == "namespace";
  pthread_mutex_t* mutex = is_shared ? &turns.mutex : kind == "heap" ? make_mutex() : &g_cache.mutex;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (is_shared) pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  if (kind == "recursive") pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  if (kind == "robust") pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (kind == "inheriting") pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(mutex, &attributes);
  Lock lock{[=] { pthread_mutex_lock(mutex); }, [=] { pthread_mutex_unlock(mutex); }};
  const timespec distant{time(nullptr) + 1000, 0};
  if (kind == "timed") lock.wait = [=] { pthread_mutex_timedlock(mutex, &distant); };
  return lock;
}

void run_holders(const Lock& lock, Turns& turns, int rounds, double ms) {
  const auto hold = [&](int holder) {
    pthread_setname_np(pthread_self(), holder == 0 ? "sleeper" : "burner");
    for (int round = 0; round < rounds; ++round) {
      sem_wait(&turns.to_hold[holder]);
      work_unlocked(2);
      (holder == 0 ? hold_asleep : hold_busy)(lock, turns, ms);
      work_unlocked(2);
    }
  };
  const std::jthread sleeper(hold, 0), burner(hold, 1);
}

// After its wait a thread may have to wait for a CPU, so each holder has two figures.
void run_waiter(const Lock& lock, Turns& turns, int rounds) {
  pthread_setname_np(pthread_self(), "waiter");
  double until_released[2] = {}, until_running[2] = {};
  for (int turn = 0; turn < 2 * rounds; ++turn) {
    sem_post(&turns.to_hold[turn % 2]);
    sem_wait(&turns.to_wait);
    const double start = now_ms();
    wait_for_lock(lock);
    until_running[turn % 2] += now_ms() - start;
    until_released[turn % 2] += std::max(turns.released_at - start, 0.0);
    lock.release();
  }
  std::printf(R"({"hold_asleep": [%f, %f], "hold_busy": [%f, %f]})", until_released[0], until_running[0],
              until_released[1], until_running[1]);
}

int holders(const std::string& kind, int rounds, double ms) {
  auto& turns = *static_cast<Turns*>(
      mmap(nullptr, sizeof(Turns), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (sem_t* semaphore : {&turns.to_hold[0], &turns.to_hold[1], &turns.to_wait}) sem_init(semaphore, 1, 0);
  const Lock lock = make_lock(kind, turns);
  const bool forks = kind == "shared" || kind == "namespace";
  if (forks && fork() == 0) {
    if (kind == "namespace" && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) {
      std::perror("unshare");
      kill(getppid(), SIGTERM);
    } else if (kind == "shared" || fork() == 0) {
      run_holders(lock, turns, rounds, ms);
    }
    wait(nullptr);
    return 0;
  }
  const std::jthread waiter([&] { run_waiter(lock, turns, rounds); });
  forks ? void(wait(nullptr)) : run_holders(lock, turns, rounds, ms);
  return 0;
}

extern "C" [[gnu::noinline]] void take_both(const char* name, std::mutex& first, std::mutex& second,
                                            pthread_barrier_t& barrier) {
  pthread_setname_np(pthread_self(), name);
  first.lock();
  pthread_barrier_wait(&barrier);
  second.lock();
  asm volatile("");
}

[[noreturn]] void deadlock() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 3);
  std::thread([&] { take_both("left", g_left, g_right, barrier); }).detach();
  std::thread([&] {
    pthread_setname_np(pthread_self(), "right");
    g_right.lock();
    std::mutex own;
    std::thread([&] { take_both("helper", own, g_left, barrier); }).join();
  }).detach();
  pthread_barrier_wait(&barrier);
  // It waits for a lock of the cycle, and is no part of that.
  std::thread([] {
    pthread_setname_np(pthread_self(), "bystander");
    g_left.lock();
  }).detach();
  std::puts("stuck");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  _exit(0);
}

int contend(const std::string& kind, int count) {
  Turns turns{};
  const Lock lock = make_lock(kind, turns);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int done = 0; done < count; ++done) {
        lock.take();
        for (int i = 0; i < 200; ++i) asm volatile("");
        lock.release();
      }
    });
  }
  threads.clear();
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  std::printf(R"({"cpu_ms": %f})", used.tv_sec * 1e3 + used.tv_nsec / 1e6);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "holders" && argc == 5) return holders(argv[2], std::atoi(argv[3]), std::atof(argv[4]));
  if (mode == "contend" && argc == 4) return contend(argv[2], std::atoi(argv[3]));
  if (mode == "deadlock") deadlock();
  std::fputs("usage: see the top of tests/workloads/locks.cpp\n", stderr);
  return 2;
}
