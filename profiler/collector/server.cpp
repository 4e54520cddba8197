#include "profiler/collector/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <csignal>

#include "platform/error.h"
#include "platform/process/process_stat.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A child that was started just before its parent ended needs a moment to load the library and call.
constexpr int64_t kLinger = 300 * kMillisecond;

buffer::Invitation invite(const Settings& settings, pid_t first_pid, Owner owner, int perf_descriptor) {
  const auto signal_of = [](const Trigger& trigger) { return static_cast<uint8_t>(trigger.signal); };
  buffer::Invitation invitation{
      .perf_descriptor = perf_descriptor,
      .collector_pid = getpid(),
      .collector_uid = geteuid(),
      .first_pid = first_pid,
      .start_signal = signal_of(settings.start),
      .stop_signal = signal_of(settings.stop),
      .follows_children = settings.children,
      .waits_at_exit = owner == Owner::kLibrary,
      .starts_recording = settings.start.kind == Trigger::kAfter && settings.start.delay == 0,
      .runtimes = settings.runtimes,
      .ring_bytes = settings.ring_bytes,
      .interval = settings.interval,
      .allocation_distance = settings.allocation_distance,
      .clock_epoch = clock::epoch(),
      .clock_offset = clock::namespace_offset().value_or(0),
      .output_hash = settings.output_hash};
  if (getentropy(&invitation.name, sizeof invitation.name) != 0 ||
      getentropy(&invitation.secret, sizeof invitation.secret) != 0) {
    fail_errno("cannot make a secret");
  }
  return invitation;
}

}  // namespace

Server::Server(std::vector<pid_t> roots, Owner owner, Settings settings)
    : roots_(std::move(roots)),
      owner_(owner),
      program_stderr_(owner != Owner::kLibrary),
      settings_(std::move(settings)),
      notes_([this](const std::string& text) { say_note(text); }),
      processes_(settings_, notes_),
      schedule_(settings_, processes_, loop_, first_pid_, [this](const std::string& text) { say(text); }),
      invitation_(invite(settings_, first_pid_, owner, processes_.perf_clocks().signal_descriptor())),
      entrance_(
          invitation_,
          {[this](pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
             join(pid, hello, std::move(descriptors));
           },
           [this](const std::string& request, std::vector<UniqueFd> descriptors,
                  const Entrance::Client& client) { serve(request, std::move(descriptors), client); }}) {
  processes_.library_inbox().listen(invitation_);
  if (!settings_.listen_address.empty()) {
    listener_.emplace(settings_.listen_address, [this](listen::ProfileKind kind, int64_t from, int64_t to) {
      return scrape(kind, from, to);
    });
    // With port 0 there is no other way to know it.
    if (settings_.listen_address == "0" || settings_.listen_address.ends_with(":0")) {
      program_stderr_.write(fmt::format("gyre: listening on {}/debug/pprof/\n", listener_->url()));
    }
  }
  // SIGURG is a process's doorbell.
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int signal : {SIGURG, SIGTERM, SIGINT}) sigaddset(&wanted, signal);
  signals_.reset(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
  loop_.watch(signals_.get(), [this] {
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) == sizeof signal && signal.ssi_signo != SIGURG) finish();
    next_turn_ = 0;
  });
  loop_.watch(entrance_.descriptor(), [this] { turn_for_news(0); });
  for (const pid_t root : roots_) watch_process(root);
  // That is `gyre record`, or a process that only waits for this one.
  tree_.ignore(getppid());
  if (owner != Owner::kAttach) processes_.accounts().count_from_birth(first_pid_);
  tree_.set_collector_name(buffer::channel_name(invitation_.name));
  if (owner == Owner::kRecord) {
    processes_.expected_programs().expect(first_pid_, clock::now(), clock::now());
    tree_.expect_command(first_pid_);
  } else if (owner == Owner::kAttach) {
    // Without perf, threads are sampled by stopping them, and a thread can have only one tracer.
    if (processes_.can_sample_outside() && processes_.perf().is_refused())
      processes_.context().may_sample_outside = false;
  }
}

void Server::run() {
  // Set-up takes a while under `gyre record -p`, whose recording starts when the process joins.
  if (owner_ != Owner::kAttach) schedule_.keep_schedule(clock::now());
  owner_link_ = std::make_shared<UniqueFd>(control::kOwnerDescriptor);
  leave_program();
  control::send_invitation(invitation_);
  if (owner_ == Owner::kLibrary) owner_link_ = nullptr;
  if (owner_ == Owner::kAttach) loop_.watch(control::kOwnerDescriptor, [this] { hear_owner(); });
  for (int64_t now = clock::now(); !is_finished(now); now = clock::now()) {
    try {
      if (now >= next_turn_) {
        turn();
        rest();
      }
      loop_.run_once(next_turn_ - clock::now());
    } catch (const std::bad_alloc&) {
      processes_.memory().shed();
      notes_.add("out of memory", "the recording has ended early: the collector ran out of memory");
      finish();
    }
  }
  // Those that have asked at the last moment hear that the recording has ended.
  is_finishing_ = true;
  serve_processes();
  loop_.close();
  listener_.reset();
}

void Server::leave_program() {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != STDOUT_FILENO || settings_.output != "-") null ? dup2(null.get(), stream) : close(stream);
  }
  if (chdir("/") != 0) say("cannot leave the program's directory");
}

void Server::turn() {
  find_dead_processes();
  admit_callers();
  keep_hellos_few();
  serve_processes();
  end_dead_processes();
  write_for_dead_processes();
  if (schedule_.has_used_up_output()) finish();
  const int64_t now = clock::now();
  const bool keeps_schedule =
      !is_finishing_ && !alive_.empty() && (owner_ != Owner::kAttach || attach_has_begun_);
  const int64_t due = keeps_schedule ? schedule_.keep_schedule(now) : INT64_MAX;
  if (owner_ == Owner::kAttach && settings_.stop.kind == Trigger::kAfter && schedule_.has_started() &&
      !schedule_.is_recording())
    finish();
  if (now >= next_sign_of_life_) show_life(now);
  processes_.expected_programs().give_up_on_overdue(processes_.history(), now);
  const int64_t period = processes_.next_poll_period();
  next_turn_ = std::min(due, now + (entrance_.is_empty() ? period : 2 * kMillisecond));
  watch_perf();
}

void Server::turn_for_news(int64_t time) {
  if (!std::exchange(has_news_, true)) processes_.context().pace.note_news(clock::now());
  next_turn_ = std::min(next_turn_, time);
}

// A hello that waits has descriptors in flight, which count against the limit of each process that sends one.
void Server::keep_hellos_few() {
  constexpr double kMostWaiting = 32;
  const double fill = std::exchange(hellos_, 0) / kMostWaiting;
  if (fill >= 0.25) processes_.context().pace.note_fill(fill, clock::now());
}

// Lets news gather, if there has been much. Only the doorbell ends that early.
void Server::rest() {
  has_news_ = false;
  const int64_t now = clock::now();
  const int64_t time = std::min(processes_.context().pace.rest_from_news(now), next_turn_ - now);
  if (time <= 0 || is_finishing_) return;
  pollfd doorbell{signals_.get(), POLLIN, 0};
  const timespec timeout = clock::to_timespec(time);
  ppoll(&doorbell, 1, &timeout, nullptr);
}

// A new program should be looked at soon, and once it has had a moment to load the library. But every new
// thread would bring a turn too, so after a turn without a new program, perf may not wake the next.
void Server::watch_perf() {
  const bool has_news = tree_.take_news();
  const bool was_in_vain = std::exchange(perf_has_woken_, false) && !has_news;
  if (was_in_vain || std::exchange(watches_perf_, true)) return;
  const PerfWatcher& watcher = processes_.perf().watcher;
  loop_.watch(watcher.descriptor(), [this, &watcher] {
    loop_.forget(watcher.descriptor());
    watcher.clear_wakeups();
    watches_perf_ = false;
    perf_has_woken_ = true;
    turn_for_news(clock::now() + kMillisecond);
  });
}

// After the collector has been held up, thousands may be waiting, most of them dead by now. Those are ended
// batch by batch, to free their channels.
void Server::admit_callers() {
  const int64_t start = clock::now();
  for (int batch = 0; batch < Entrance::kBatchesInQueue; ++batch) {
    if (!entrance_.admit(clock::now())) break;
    find_dead_processes();
    const auto kept = std::ranges::partition(dead_, [&](pid_t pid) { return !tree_.awaits_records(pid); });
    std::vector<pid_t> later(kept.begin(), kept.end());
    dead_.erase(kept.begin(), kept.end());
    end_dead_processes();
    dead_ = std::move(later);
  }
  tree_.advance(start);
  tree_.poll(clock::now());
}

// A child that called before its parent asked for a file belongs in that file.
void Server::serve_processes() {
  const std::vector<Request> requests = processes_.poll();
  if (!requests.empty() || is_finishing_) admit_callers();
  // One that its parent has waited for is no reason to write the file again.
  const auto ends_first = [&](const Request& request) {
    return request.kind == buffer::EventKind::kExit && request.pid == first_pid_;
  };
  if (std::ranges::any_of(requests, ends_first)) end_reaped_processes();
  for (const Request& request : requests) handle(request);
}

void Server::show_life(int64_t now) {
  next_sign_of_life_ = now + 500 * kMillisecond;
  const int64_t work_done = schedule_.is_writing() ? schedule_.writing_time() + processes_.naming_time() : 0;
  const bool has_advanced = work_done > std::exchange(work_done_, work_done);
  processes_.show_life(has_advanced);
  for (const Entrance::Client& client : awaiting_reply_)
    send_message(client->get(), {has_advanced ? &control::kAdvancing : &control::kNotAdvancing, 1});
}

bool Server::is_finished(int64_t now) const {
  return !schedule_.is_writing() && (is_finishing_ || (alive_.empty() && now > last_death_ + kLinger));
}

// A line that cannot be delivered is left for the first process's exit.
void Server::say(const std::string& text) {
  if (summary_is_due_) return;  // which will have it
  const std::string line = fmt::format("gyre: {}\n", printable(text));
  if (!program_stderr_.write(line) && owner_ == Owner::kLibrary &&
      undelivered_.size() < sizeof(buffer::ChannelHeader::notice))
    undelivered_ += line;
}

// `gyre record` has the notes in its summary.
void Server::say_note(const std::string& text) {
  if (owner_ == Owner::kLibrary) say(text);
}

void Server::join(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors) {
  file_is_current_ = false;
  ++hellos_;
  // Without /proc, a process in a time namespace does not know the collector's time.
  const bool knows_time =
      std::abs(static_cast<double>(clock::epoch()) - hello.clock_epoch) < 10 * kMillisecond;
  tree_.prepare_for_hello(pid, hello.program, knows_time ? std::min(hello.time, clock::now()) : clock::now());
  // An attached process records from its hello on, however late the collector reads that.
  const bool begins_attach = owner_ == Owner::kAttach && !attach_has_begun_;
  if (begins_attach) begin_attach(std::clamp(hello.time, processes_.history().oldest_time(), clock::now()));
  processes_.add_process(pid, hello, std::move(descriptors));
  if (begins_attach)
    for (const pid_t root : roots_) tree_.add_root(root);
  watch_process(pid);
}

void Server::begin_attach(int64_t time) {
  attach_has_begun_ = true;
  invitation_.starts_recording != 0 ? schedule_.start(time) : schedule_.schedule_start();
}

// `gyre record -p` says when it has loaded the library wherever it could, and hangs up to end the recording.
void Server::hear_owner() {
  const auto message = receive_message(control::kOwnerDescriptor);
  if (!message) return;
  if (message->bytes.empty()) {
    loop_.forget(control::kOwnerDescriptor);
    return finish();
  }
  admit_callers();
  if (!attach_has_begun_) begin_attach(clock::now());
  processes_.context().may_sample_outside = processes_.can_sample_outside();
  for (const pid_t root : roots_) tree_.add_root(root);
  tree_.poll(clock::now());
  serve_processes();
  if (owner_link_ != nullptr) send_message(control::kOwnerDescriptor, {&control::kAttached, 1});
  next_turn_ = 0;
}

void Server::watch_process(pid_t pid) {
  if (alive_.contains(pid)) return;
  file_is_current_ = false;
  const int pidfd = static_cast<int>(syscall(SYS_pidfd_open, pid, 0));
  alive_[pid].reset(pidfd);
  loop_.watch(pidfd, [this, pid, pidfd] {
    loop_.forget(pidfd);
    dead_.push_back(pid);
    turn_for_news(0);
  });
}

// A process has no pidfd if it was gone before it was heard of, or the system has none.
void Server::find_dead_processes() {
  for (const auto& [pid, pidfd] : alive_) {
    if (!pidfd && kill(pid, 0) != 0 && errno == ESRCH) dead_.push_back(pid);
  }
}

void Server::end_dead_processes() {
  for (const pid_t pid : std::exchange(dead_, {})) {
    tree_.note_end(pid);
    processes_.end_process(pid);
    if (const auto entry = alive_.find(pid); entry != alive_.end()) {
      if (const auto status = proc::wait_status_of(entry->second.get()))
        processes_.accounts().note_status(pid, *status);
      loop_.forget(entry->second.get());
      alive_.erase(entry);
    }
    const bool has_root = std::ranges::any_of(roots_, [&](pid_t root) { return alive_.contains(root); });
    file_is_due_ |= (!has_root && !std::exchange(roots_have_ended_, true)) || alive_.empty();
    last_death_ = clock::now();
  }
}

// For when it matters exactly who is left. The main loop may not have heard from their pidfds yet.
void Server::end_reaped_processes() {
  for (const auto& [pid, pidfd] : alive_) {
    if (kill(pid, 0) != 0 && errno == ESRCH) dead_.push_back(pid);
  }
  admit_callers();  // for what they did last
  end_dead_processes();
}

void Server::write_for_dead_processes() {
  if (!std::exchange(file_is_due_, false)) return;
  end_reaped_processes();
  file_is_due_ = false;
  serve_processes();  // their last words
  if (!file_is_current_) schedule_.write_so_far();
  file_is_current_ = alive_.empty();
  if (roots_have_ended_) report_to_owner();
}

void Server::finish() {
  if (is_finishing_) return;
  try {
    admit_callers();  // one that has just called must hear of the end too
    serve_processes();
    if (!file_is_current_) schedule_.stop(clock::now());
  } catch (const std::bad_alloc&) {
    say("the profile is lost: the collector is out of memory");
  }
  is_finishing_ = true;
  processes_.set_state(buffer::RecordingState::kEnded, clock::now());
  report_to_owner();
}

void Server::report_to_owner() {
  if (owner_link_ == nullptr) return;
  loop_.forget(control::kOwnerDescriptor);
  summary_is_due_ = true;
  schedule_.when_written([this, reply = promise_reply(std::exchange(owner_link_, nullptr))] {
    std::string text = schedule_.last_report();
    if (text.empty()) text = "gyre: no file was written, as the recording was never started\n";
    if (!alive_.empty() && !is_finishing_ && schedule_.is_recording()) {
      text += fmt::format("  it leaves {} running: the file is written again when the last one ends\n",
                          count_text(alive_.size(), "process"));
    }
    summary_is_due_ = false;
    program_stderr_.let_go();
    reply(control::kOk, text + '\0' + schedule_.last_path(), -1);
  });
}

std::function<void(char, const std::string&, int)> Server::promise_reply(const Entrance::Client& client) {
  awaiting_reply_.push_back(client);
  return [this, client](char status, const std::string& text, int descriptor) {
    send_message(client->get(), status + text, descriptor);
    std::erase(awaiting_reply_, client);
  };
}

}  // namespace gyre::collector
