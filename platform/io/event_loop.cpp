#include "platform/io/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <span>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"

namespace gyre {

EventLoop::EventLoop()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!epoll_ || !wakeup_) fail_errno("cannot wait for events");
  watch(wakeup_.get(), [this] { run_posted(); });
}

void EventLoop::watch(int descriptor, Task on_readable) {
  epoll_event event{EPOLLIN, {.fd = descriptor}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0)
    watchers_[descriptor] = std::move(on_readable);
}

void EventLoop::forget(int descriptor) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  watchers_.erase(descriptor);
}

void EventLoop::post(Task task) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  posted_.push_back(std::move(task));
  eventfd_write(wakeup_.get(), 1);
}

void EventLoop::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  posted_.clear();
}

// Takes the tasks one at a time, so that a task that throws does not take the others with it.
void EventLoop::run_posted() {
  std::unique_lock lock(mutex_);
  for (size_t due = posted_.size(); due > 0 && !posted_.empty(); --due) {
    const Task task = std::move(posted_.front());
    posted_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
  eventfd_t count = 0;
  if (posted_.empty()) eventfd_read(wakeup_.get(), &count);
}

void EventLoop::run_once(int64_t timeout) {
  using clock::kMillisecond;
  epoll_event events[256];
  const int count =
      epoll_wait(epoll_.get(), events, std::size(events),
                 static_cast<int>((std::max<int64_t>(timeout, 0) + kMillisecond - 1) / kMillisecond));
  for (const epoll_event& event : std::span(events, std::max(count, 0))) {
    const auto watcher = watchers_.find(event.data.fd);
    if (watcher != watchers_.end()) Task(watcher->second)();  // a copy, since it may forget itself
  }
}

int64_t Worker::cpu_time() {
  clockid_t clock = 0;
  timespec time{};
  if (pthread_getcpuclockid(thread_.native_handle(), &clock) == 0) clock_gettime(clock, &time);
  return clock::from_timespec(time);
}

void Worker::submit(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Worker::run(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return !tasks_.empty(); });
    if (stop.stop_requested()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace gyre
