#pragma once

#include <memory>

#include "platform/signal_safe/signal_mask.h"
#include "platform/trace/traced_thread.h"
#include "profiler/attach/inspect/target.h"
#include "profiler/attach/remote_call/script.h"

namespace gyre::attach {

// A thread of the target that stays stopped under ptrace while this object lives, and can run scripts.
//
// Each change to the thread is a single write of its registers, which sends it into the call stub. The stub
// restores the thread by itself, so the program is unharmed if gyre dies at any point.
class StoppedThread {
 public:
  // `thread` has been asked to stop, or is null. `area` is the script area, which is reused from thread to
  // thread: mapping and unmapping it would double the number of ptrace stops for each.
  StoppedThread(const Target& target, std::unique_ptr<TracedThread> thread, cpu::StubArea& area);
  ~StoppedThread();

  // False if the thread has ended or does not stop, or if the process has called exec.
  bool is_stopped() const { return is_stopped_; }
  const TracedThread& thread() const { return *thread_; }

  // Makes the thread run the script, and copies the results back into `script`. After false the calls may or
  // may not have been made, and a later try may succeed. `on_delay` is called repeatedly if they are slow.
  bool run(Script& script, const std::function<void()>& on_delay = nullptr);
  void unmap_area();

 private:
  // The thread's own registers and signal mask, saved while it runs a script.
  struct SavedState {
    TracedRegisters registers;
    SignalMask mask = 0;
    uint64_t mask_address = 0;  // in the area, or on the thread's stack with nothing in use below it
  };

  bool has_room() const { return cpu::CallStub::has_room(thread_->tid(), thread_->registers()); }
  bool take(const cpu::Detour& detour);
  void finish_transfer();
  bool enter_stub(const TracedRegisters& from, const cpu::Detour& detour);
  void restore();
  bool await_script(const cpu::StubArea& area, const Script& script, const std::function<void()>& on_delay);
  bool abandon_probe(const cpu::StubArea& area, const Script& script, int64_t waited);
  bool is_in_call_of_script(const cpu::StubArea& area) const;
  void break_deadlock(const cpu::StubArea& area, int64_t waited);
  void take_signals(const cpu::StubArea& area, SignalMask signals);
  void free_module_list();
  bool keeps_others_from_module_list() const;

  const Target& target_;
  cpu::StubArea& area_;
  std::unique_ptr<TracedThread> thread_;
  SavedState saved_;
  bool is_stopped_ = false;
  bool has_abandoned_probe_ = false;
  bool has_freed_module_list_ = false;
};

}  // namespace gyre::attach
