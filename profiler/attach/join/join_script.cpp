#include "profiler/attach/join/join_script.h"

#include <dlfcn.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"

namespace gyre::attach {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;

constexpr size_t kErrorSize = 512;

uint64_t entry_point(const Target& target, const char* name) {
  if (target.library() == nullptr)
    fail("cannot find libgyre.so in process {}, which has loaded it", target.pid());
  const auto function = target.library()->find(name);
  if (!function)
    fail("process {} has another version of libgyre.so: use the gyre that came with it", target.pid());
  return function->start;
}

}  // namespace

JoinScript::JoinScript(const Target& target, const std::string& library, Delivery::Way way,
                       const buffer::Invitation& invitation, const Filters& filters,
                       const std::vector<SurveyedThread>& threads)
    : target_(target), thread_count_(threads.size()), error_(script_.reserve(kErrorSize)) {
  const Script::Place arrival = add_arrival(invitation, filters, threads);
  begin();
  if (target.library() != nullptr) {
    setup_function_ = script_.word_for(entry_point(target, buffer::kSetUpFunction));
    result_ = script_.call(entry_point(target, buffer::kArriveFunction), {arrival, script_.mask_address()});
  } else {
    delivery_ = std::make_unique<Delivery>(target, way, library);
    const Script::Word arrive = load_library(arrival, way == Delivery::Way::kOwnPath ? "" : library);
    result_ = script_.call(arrive, {arrival, script_.mask_address()});
    script_.skip_rest_if(busy_);
    if (way == Delivery::Way::kHandOver) {
      script_.intercept_failed_calls(
          [delivery = delivery_.get()](pid_t tid, uint64_t script, TracedRegisters& call) {
            return !delivery->hand_over(tid, script, call);
          });
    }
  }
  end();
}

JoinScript::JoinScript(const Target& target) : target_(target), error_(script_.reserve(kErrorSize)) {
  begin();
  result_ = script_.call(entry_point(target, buffer::kCatchUpFunction), {script_.mask_address()});
  end();
}

void JoinScript::begin() {
  const Script::Word own_errno = call_libc("__errno_location", {});
  save_and_clear(own_errno, sizeof(int));
  // Save the thread's dlerror message too, which any call into the loader would free. Its thread-local
  // variable is found by its distance from errno.
  const auto error_number = target_.libc().find("errno");
  const auto loader_error = target_.libc().find("__libc_dlerror_result");
  if (error_number && loader_error) {
    const uint64_t distance = loader_error->start - error_number->start;
    save_and_clear(script_.call(target_.stub().add_function(), {own_errno, distance}), sizeof(void*));
  }
  busy_ = script_.word_for(uint64_t{0});
  if (target_.library() == nullptr) probe_allocator();
  lock_loader();
}

void JoinScript::end() {
  // Clear any error that our own calls have left: the first dlerror returns it, and the second frees it.
  for (int i = 0; i < 2 && !target_.has_split_libc(); ++i) call_libc("dlerror", {});
  unlock_loader();
  for (const SavedVariable& saved : saved_) call_libc("bcopy", {saved.copy, saved.variable, saved.size});
}

void JoinScript::save_and_clear(Script::Word variable, size_t size) {
  const Script::Place copy = script_.reserve(size);
  call_libc("bcopy", {variable, copy, size});
  call_libc("bcopy", {script_.reserve(size), variable, size});
  saved_.push_back({variable, copy, size});
}

Script::Word JoinScript::call_libc(std::string_view function,
                                   std::initializer_list<Script::Argument> arguments) {
  return script_.call(target_.libc_function(function), arguments);
}

Script::Place JoinScript::add_arrival(const buffer::Invitation& invitation, const Filters& filters,
                                      const std::vector<SurveyedThread>& threads) {
  Arrival arrival{};
  arrival.invitation = invitation;
  arrival.invitation.first_pid =
      0;  // no process counts as the first, so none prints gyre's messages on its standard error
  arrival.thread_count = threads.size();
  arrival.filter_count = filters.size();
  const Script::Place place = script_.add<Arrival>({&arrival, 1});

  std::vector<ArrivingThread> arriving;
  arriving.reserve(threads.size());
  for (const SurveyedThread& thread : threads) arriving.push_back({thread.own_id, thread.status()});
  threads_ = script_.add<ArrivingThread>(arriving);
  script_.point(place, offsetof(Arrival, threads), threads_);

  std::vector<sock_fprog> programs;
  for (const auto& filter : filters) programs.push_back({static_cast<uint16_t>(filter.size()), nullptr});
  const Script::Place list = script_.add<sock_fprog>(programs);
  script_.point(place, offsetof(Arrival, filters), list);
  for (size_t i = 0; i < filters.size(); ++i)
    script_.point(list, i * sizeof(sock_fprog) + offsetof(sock_fprog, filter),
                  script_.add<sock_filter>(filters[i]));
  return place;
}

// Tests that the allocator's lock is free, by one allocation. The stopped thread may itself have suspended
// the lock's holder, as a garbage collector does. dlopen would then hang and could not be abandoned, but a
// bare allocation can be: glibc's malloc holds no lock while it waits for one. Another allocator might, so
// its probe is abandoned only after a long wait.
void JoinScript::probe_allocator() {
  constexpr size_t kBeyondThreadsCache = 2000;
  // strdup and freeifaddrs call whichever malloc and free the program uses, which may not be libc's.
  call_libc("freeifaddrs", {call_libc("strdup", {script_.add_text(std::string(kBeyondThreadsCache, ' '))})});
  busy_ = script_.call(target_.stub().add_function(), {});
  script_.end_probe(busy_, target_.has_only_glibcs_allocator() ? 4 * clock::kMillisecond : clock::kSecond);
  script_.skip_rest_if(busy_);
}

// Takes all the dynamic loader's locks before dlopen, each with a time limit. Another thread may hold one
// while it waits for the stopped thread, as a library's constructor might, and dlopen would then deadlock.
//
// The child of a fork during the loading would inherit a held lock and a half-loaded library. So this also
// registers a fork handler that waits until the first lock is free. Registering it waits for any fork that is
// already under way.
void JoinScript::lock_loader() {
  for (const uint64_t lock : target_.loader_locks()) {
    busy_ = lock_failures_.emplace_back(call_libc("pthread_mutex_timedlock", {lock, script_.deadline()}));
    script_.skip_rest_if(busy_);
    if (lock_failures_.size() > 1) continue;
    constexpr uint64_t kNone = 0;
    call_libc("__register_atfork",
              {target_.stub().hold_fork_function(), kNone, kNone, target_.stub().address()});
  }
}

void JoinScript::unlock_loader() {
  for (size_t i = lock_failures_.size(); i-- > 0;) {
    script_.skip_rest_if(lock_failures_[i]);
    call_libc("pthread_mutex_unlock", {target_.loader_locks()[i]});
    // __cxa_finalize removes the fork handlers registered under this handle, as when a library is unloaded.
    if (i == 0) call_libc("__cxa_finalize", {target_.stub().address()});
  }
  script_.stop_skipping();
}

// These two return the library's handle, and have the calls after them skipped if it cannot be loaded.
// RTLD_GLOBAL lets libraries that are loaded later find gyre's API.
Script::Word JoinScript::open_library() {
  const Script::Word library = call_libc("dlopen", {delivery_->begin(script_), RTLD_NOW | RTLD_GLOBAL});
  const Script::Word error = call_libc("dlerror", {});
  call_libc("snprintf", {error_, kErrorSize, script_.add_text("%s"), error});
  delivery_->end(script_);
  // A script can test only an int, and ffsl makes one of the pointer.
  script_.skip_rest_if(call_libc("ffsl", {error}));
  return library;
}

// libc's own way of loading modules leaves the program's dlerror message alone, and gives none.
Script::Word JoinScript::open_library_without_libdl() {
  constexpr uint64_t kAsByDlopen = 0x80000000;  // glibc's __RTLD_DLOPEN
  const Script::Word library =
      call_libc("__libc_dlopen_mode", {delivery_->begin(script_), kAsByDlopen | RTLD_NOW | RTLD_GLOBAL});
  call_libc("snprintf", {error_, kErrorSize, script_.add_text("its glibc is too old to say why")});
  delivery_->end(script_);
  // A script has no negation. ffsl gives 0 only for a null handle, and only then is this sum in ASCII.
  constexpr uint64_t kLastAscii = 127;
  const Script::Word sum =
      script_.call(target_.stub().add_function(), {call_libc("ffsl", {library}), kLastAscii});
  script_.skip_rest_if(call_libc("isascii", {sum}));
  return library;
}

// Adds the calls that load libgyre.so, and returns the word that will hold its entry function. If that fails,
// the lookups are skipped, since dlsym with a null handle crashes when its caller is the stub.
Script::Word JoinScript::load_library(Script::Place arrival, const std::string& name) {
  if (!name.empty()) script_.point(arrival, offsetof(Arrival, library_name), script_.add_text(name));
  const Script::Word library = target_.has_split_libc() ? open_library_without_libdl() : open_library();
  const auto look_up = [&](const char* symbol) {
    return call_libc(target_.has_split_libc() ? "__libc_dlsym" : "dlsym",
                     {library, script_.add_text(symbol)});
  };
  setup_function_ = look_up(buffer::kSetUpFunction);
  transfer_code_ = look_up(buffer::kTransferCode);
  sandbox_gate_ = look_up(buffer::kSandboxGate);
  return look_up(buffer::kArriveFunction);
}

std::optional<Arrival::Result> JoinScript::result() const {
  const int result = script_.int_result(result_);
  return result == Script::kSkipped ? std::nullopt : std::optional(static_cast<Arrival::Result>(result));
}

std::optional<LibraryPlaces> JoinScript::loaded_library() const {
  if (!delivery_ || !result()) return std::nullopt;
  return {{script_.get<uint64_t>(transfer_code_.offset), script_.get<uint64_t>(sandbox_gate_.offset)}};
}

}  // namespace gyre::attach
