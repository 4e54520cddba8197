#include "profiler/agent/startup/startup.h"

#include <sys/auxv.h>

#include "platform/signal_safe/clock.h"
#include "platform/unwind/loaded_modules.h"
#include "profiler/agent/allocations/allocations.h"
#include "profiler/agent/api/api.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/connection/launcher.h"
#include "profiler/agent/connection/library_files.h"
#include "profiler/agent/linking/libc_version.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/linking/other_copies.h"
#include "profiler/agent/processes/exit.h"
#include "profiler/agent/processes/sandboxing.h"
#include "profiler/agent/processes/spawn.h"
#include "profiler/agent/processes/statements.h"
#include "profiler/agent/sampling/stack_capture.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/startup/late_loading.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/threads.h"
#include "profiler/buffer/arrival.h"

namespace gyre::agent {
namespace {

using buffer::Invitation;
using buffer::RecordingState;

// Whether this process is the `gyre` command. Where LD_PRELOAD is set for a whole service or container, `gyre
// dump` must not start a recording that overwrites the profile.
bool is_gyre_command() {
  const auto* name = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return name != nullptr && (std::string_view(name).ends_with("/gyre") || std::string_view(name) == "gyre");
}

// `gyre record -p` loads the library on a thread that has this mask, and passes the invitation in a later
// call.
bool is_being_attached() { return change_signal_mask(SIG_BLOCK, 0) == buffer::kScriptMask; }

bool is_invited(const Invitation& invitation) {
  return invitation.follows_children != 0 || sys::process_id() == invitation.first_pid;
}

// Takes the invitation from the environment, or else starts a collector and puts its invitation there for
// child processes. If that fails, the environment tells them not to try again.
bool find_invitation(Invitation& invitation) {
  if (char* const* entry = find_variable(environ, Invitation::kVariable))
    return buffer::from_environment(*entry + Invitation::kVariable.size() + 1, invitation) &&
           is_invited(invitation);
  if (is_gyre_command()) return false;
  static buffer::EnvironmentEntry entry;
  remember_standard_error();
  const bool launched = launch_collector(invitation);
  entry = buffer::to_environment(invitation);
  char* const* original = environ;
  add_variable(launched ? entry.data() : no_invitation());
  // Go gives its children the original environment array, which has no room for another entry. A child that
  // had GYRE_OUTPUT and no invitation could overwrite this recording's file. So there the invitation takes
  // the place of GYRE_OUTPUT.
  char* const* output = find_variable(original, "GYRE_OUTPUT");
  if (launched && output != nullptr && original != environ) *const_cast<char**>(output) = entry.data();
  return launched && is_invited(invitation);
}

// The first process says so, and tells its descendants not to. A collector samples from outside instead.
void refuse_old_libc() {
  if (find_variable(environ, Invitation::kVariable) != nullptr) return;
  remember_standard_error();
  say("gyre: libgyre.so needs glibc 2.28 or later, so the program runs unprofiled; `gyre record` can sample "
      "it\n");
  add_variable(no_invitation());
}

void set_up_once() {
  static bool done = false;
  if (std::exchange(done, true)) return;
  clock::tick();
  prepare_for_threads();
  register_fork_handler();
  wrap_pidfd_spawn();
  bind_api();
}

[[gnu::constructor]] void on_load(int /*count*/, char** arguments) {
  start();
  if (connection.open && arguments != nullptr) state_arguments(arguments);
}

}  // namespace

void start() {
  static std::atomic<bool> started;
  if (started.load(std::memory_order_relaxed) || started.exchange(true)) return;
  const int saved_errno = errno;
  next::find_all();
  if (is_libc_older_than(kOldestLibc)) {
    refuse_old_libc();
  } else if (void* get_api = find_copy_in_charge()) {
    leave_api_to(get_api);
  } else if (Invitation invitation; !is_being_attached() && find_invitation(invitation) && join(invitation)) {
    register_exit_handler();
    instrument_running_process();
    offer_first_libraries();
    state_start(/*is_fork=*/false);
  }
  allocations::end_early_calls();
  errno = saved_errno;
}

bool join(const Invitation& invitation) {
  const bool is_first = sys::process_id() == invitation.first_pid;
  if (is_first) remember_standard_error();
  // A child process cannot know whether the recording has been started, so it assumes so. The collector
  // ignores what it records too early.
  if (!connect(invitation, is_first && invitation.starts_recording == 0 ? RecordingState::kStopped
                                                                        : RecordingState::kRecording)) {
    if (is_first) say("gyre: cannot share a buffer with the collector; the program runs unprofiled\n");
    return false;
  }
  set_up_once();
  intercept_signals();
  allocations::begin();
  if (own_thread_state() != nullptr) return register_thread(sys::thread_id());
  if (ThreadState* thread = reserve_thread_state()) {
    thread->own.is_pthread = true;
    begin_thread(*thread);
  }
  return true;
}

void register_fork_handler() {
  static std::atomic<bool> registered;
  if (!registered.exchange(true)) next::__register_atfork(nullptr, nullptr, after_fork, nullptr);
}

void after_fork() {
  ScopedGatePassage::after_fork();
  if (connection.pid == 0) return;  // the process has never joined a recording
  // A child inherits no pending signals, so it has none left to defer. One that was forked in a handler
  // seldom returns from it, so it takes the handler's mask for its own.
  if (this_thread != nullptr && (std::exchange(this_thread->own.mask.defers_programs_signal, false) ||
                                 this_thread->own.mask.added_by_handler != 0)) {
    virtualise_mask(*this_thread);
  }
  const ScopedSignalBlock block;
  const RecordingState state = recording_state();
  const Invitation invitation = connection.invitation();
  Unwinder::after_fork();
  restart_stack_capture_after_fork();
  ScopedTrueSignalState::after_fork();
  connection.pid = sys::process_id();
  if (state == RecordingState::kEnded || invitation.follows_children == 0) {
    disconnect();
  } else if (!connect(invitation, state)) {
    ++connection.channel().header().children_not_sampled;  // this is still the parent's channel
    disconnect();
  }
  keep_only_this_thread(this_thread);
  // The forking thread may have been registered but not yet set up, in which case it has no `this_thread`.
  if (this_thread == nullptr && connection.open && register_thread(connection.pid)) set_up_if_registered();
  allocations::after_fork();
  if (connection.open) state_start(/*is_fork=*/true);
}

}  // namespace gyre::agent

// The compiler's start files give every library an _init that calls this function if it is defined, which is
// how gprof starts. So gyre learns of a library before dlopen returns, without wrapping dlopen. A program
// that is built for gprof has its own definition, and goes on using that.
GYRE_EXPORT void __gmon_start__() {
  const uintptr_t caller = gyre::sys::to_word(__builtin_return_address(0));
  gyre::loaded_modules::note_new_library(caller);
  gyre::agent::offer_library_at(caller);
  gyre::agent::allocations::note_new_library(caller);
}
