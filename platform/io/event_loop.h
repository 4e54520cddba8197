#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "platform/unique_fd.h"

namespace gyre {

using Task = std::function<void()>;

// Calls back when descriptors are readable, and runs tasks for other threads.
class EventLoop {
 public:
  EventLoop();

  void watch(int descriptor, Task on_readable);
  // Call before closing the descriptor. A callback may do so for its own.
  void forget(int descriptor);

  // From any thread. After `close`, tasks are destroyed without being run.
  void post(Task task);
  void close();

  // Waits for at most `timeout` nanoseconds, and runs what is due.
  void run_once(int64_t timeout);

 private:
  void run_posted();

  UniqueFd epoll_;
  UniqueFd wakeup_;
  std::unordered_map<int, Task> watchers_;
  std::mutex mutex_;
  std::deque<Task> posted_;
  bool closed_ = false;
};

// A thread that runs tasks in order. It starts at once, since there may be no room for its stack by the time
// that it is needed. Its destructor waits only for the task that has begun.
class Worker {
 public:
  void submit(Task task);
  int64_t cpu_time();

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Task> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace gyre
