#include "profiler/attach/arrival_script.h"

#include <dlfcn.h>

#include "platform/error.h"

namespace gyre::attach {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;

constexpr size_t kErrorSize = 512;

uint64_t entry_point(const Target& target, const char* name) {
  const auto function = target.library()->find(name);
  if (!function)
    fail("process {} has another version of libgyre.so: use the gyre that came with it", target.pid());
  return function->start;
}

}  // namespace

ArrivalScript::ArrivalScript(const Target& target, const Libraries& libraries, Delivery::Way way,
                             const buffer::Invitation& invitation, const Filters& filters,
                             const std::vector<SurveyedThread>& threads)
    : target_(target), thread_count_(threads.size()), error_(script_.reserve(kErrorSize)) {
  const Script::Place arrival = add_arrival(invitation, filters, threads);
  const Script::Place saved_errno = script_.reserve(sizeof(int));
  const Script::Word own_errno = call_libc("__errno_location", {});
  const auto copy_int = [&](Script::Argument from, Script::Argument to) {
    call_libc("bcopy", {from, to, sizeof(int)});
  };
  copy_int(own_errno, saved_errno);

  const std::vector<Script::Word> failures = lock_loader();
  if (target.library() != nullptr) {
    settle_function_ = script_.word_for(entry_point(target, buffer::kSettleFunction));
    result_ = script_.call(entry_point(target, buffer::kArriveFunction), {arrival, script_.mask_address()});
  } else {
    gyre_ = std::make_unique<Delivery>(target, way, libraries.gyre);
    unwind_ = std::make_unique<Delivery>(target, way, libraries.unwind);
    const Script::Word arrive = load_library(arrival, way == Delivery::Way::kOwnPath ? "" : libraries.gyre);
    script_.point(arrival, offsetof(Arrival, libunwind_path), unwind_->begin(script_));
    result_ = script_.call(arrive, {arrival, script_.mask_address()});
    unwind_->end(script_);
  }
  unlock_loader(failures);
  copy_int(saved_errno, own_errno);
}

Script::Word ArrivalScript::call_libc(std::string_view function,
                                      std::initializer_list<Script::Argument> arguments) {
  return script_.call(target_.libc_function(function), arguments);
}

Script::Place ArrivalScript::add_arrival(const buffer::Invitation& invitation, const Filters& filters,
                                         const std::vector<SurveyedThread>& threads) {
  Arrival arrival{};
  arrival.invitation = invitation;
  arrival.invitation.first_pid = 0;  // the first process would report on its own standard error
  arrival.thread_count = threads.size();
  arrival.filter_count = filters.size();
  const Script::Place place = script_.add<Arrival>({&arrival, 1});

  std::vector<ArrivingThread> arriving;
  arriving.reserve(threads.size());
  for (const SurveyedThread& thread : threads)
    arriving.push_back(
        {thread.own_id, thread.needs_visit ? ArrivingThread::kToVisit : ArrivingThread::kToAdopt});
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

// Another thread may hold one of them while it waits for this one, as a library's constructor might. So they
// are taken beforehand, with a time limit. The last is let go at once, since a fork would leave it locked.
std::vector<Script::Word> ArrivalScript::lock_loader() {
  std::vector<Script::Word> failures;
  busy_ = script_.word_for(uint64_t{0});
  for (const uint64_t lock : target_.loader_locks()) {
    busy_ = failures.emplace_back(call_libc("pthread_mutex_timedlock", {lock, script_.deadline()}));
    script_.go_on_unless(busy_);
  }
  if (!failures.empty()) {
    call_libc("pthread_mutex_unlock", {target_.loader_locks().back()});
    failures.pop_back();
  }
  return failures;
}

void ArrivalScript::unlock_loader(const std::vector<Script::Word>& failures) {
  for (size_t i = failures.size(); i-- > 0;) {
    script_.go_on_unless(failures[i]);
    call_libc("pthread_mutex_unlock", {target_.loader_locks()[i]});
  }
  script_.go_on_always();
}

// Returns the function to call. Modules that come later find the API in the global scope.
Script::Word ArrivalScript::load_library(Script::Place arrival, const std::string& name) {
  if (!name.empty()) script_.point(arrival, offsetof(Arrival, library_name), script_.add_text(name));
  const Script::Word library = call_libc("dlopen", {gyre_->begin(script_), RTLD_NOW | RTLD_GLOBAL});
  call_libc("snprintf", {error_, kErrorSize, script_.add_text("%s"), call_libc("dlerror", {})});
  gyre_->end(script_);
  settle_function_ = call_libc("dlsym", {library, script_.add_text(buffer::kSettleFunction)});
  const Script::Word arrive = call_libc("dlsym", {library, script_.add_text(buffer::kArriveFunction)});
  call_libc("dlerror", {});  // leaves no error for the program to find
  return arrive;
}

std::optional<Arrival::Result> ArrivalScript::result() const {
  const int result = script_.int_result(result_);
  return result == Script::kLeftOut ? std::nullopt : std::optional(static_cast<Arrival::Result>(result));
}

uint64_t ArrivalScript::settle_function() const { return script_.get<uint64_t>(settle_function_.offset); }

}  // namespace gyre::attach
