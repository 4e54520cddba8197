#pragma once

#include <memory>

#include "platform/signal_safe/signal_mask.h"
#include "platform/traced_thread.h"
#include "profiler/attach/script.h"
#include "profiler/attach/target.h"

namespace gyre::attach {

// A thread of the target, stopped for as long as this lives. Every change to it is made in one step, after
// which it finds its own way back: the program comes to no harm if this process dies at any point.
class BorrowedThread {
 public:
  // `thread` has been interrupted, or is null. `area` is where scripts run. It passes from thread to thread,
  // since to map or unmap it takes as many turns between the two processes as all the rest.
  BorrowedThread(const Target& target, std::unique_ptr<TracedThread> thread, cpu::StubArea& area);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  ~BorrowedThread();

  // False if the thread has ended, does not stop, or belongs to another program by now.
  bool is_stopped() const { return is_stopped_; }
  const TracedThread& thread() const { return *thread_; }

  // Has the thread make the calls, and brings back their results. If it is false, the calls may or may not
  // have been made, and another moment may be better. `on_delay` is called now and then if they take long.
  bool run(Script& script, const std::function<void()>& on_delay = nullptr);
  void unmap_area();

 private:
  // The thread's own state, while it is away.
  struct Home {
    TracedRegisters registers;
    SignalMask mask = 0;
    uint64_t mask_address = 0;  // the lowest word in use on its stack
  };

  template <size_t Words>
  bool take(const cpu::Detour<Words>& detour);
  void finish_transfer();
  bool leave_home(const cpu::Detour<16>& detour);
  void return_home();
  bool await_script(const cpu::StubArea& area, const Script& script, const std::function<void()>& on_delay);
  bool abandon_trial(const cpu::StubArea& area, const Script& script, int64_t waited);
  bool is_in_call_of_script(const cpu::StubArea& area) const;
  void break_deadlock(const cpu::StubArea& area, int64_t waited);
  void take_signals(SignalMask signals);
  void free_module_list();
  bool keeps_others_from_module_list() const;

  const Target& target_;
  cpu::StubArea& area_;
  std::unique_ptr<TracedThread> thread_;
  Home home_;
  bool is_stopped_ = false;
  bool has_abandoned_trial_ = false;
  bool has_freed_module_list_ = false;
};

}  // namespace gyre::attach
