#include "profiler/collector/accounts/account_source.h"

#include <sys/wait.h>

#include "platform/process/process_stat.h"
#include "profiler/collector/accounts/command_line.h"
#include "profiler/collector/accounts/thread_accounts.h"

namespace gyre::collector {
namespace {

using buffer::EventKind;
using clock::kMillisecond;

constexpr int64_t kTimeToFirstReading = 20 * kMillisecond;  // most processes are gone by then
// The process's clock is one system call. Its threads, its children's sum and its title are files in /proc.
constexpr int64_t kClockPeriod = 50 * kMillisecond;
constexpr int64_t kShortestFilesPeriod = 200 * kMillisecond;
constexpr int64_t kFilesPeriodForEachThread = 2 * kMillisecond;
// The most CPU time that the library's own child takes to start a collector.
constexpr int64_t kCostOfLaunch = 2 * kMillisecond;

int64_t time_of_ended_threads(pid_t pid) {
  int64_t time = clock::process_cpu_time(pid);
  for (const pid_t tid : proc::threads(pid)) time -= proc::schedstat(pid, tid).running;
  return std::max<int64_t>(time, 0);
}

class AccountSource : public Source {
 public:
  AccountSource(SourceContext& context, std::shared_ptr<LiveProcess> process, AccountBook& book)
      : Source(context, std::move(process)), book_(book) {}

  void drain() override;
  void poll(int64_t now) override;
  void flush(int64_t now) override;
  void follow_state() override;
  void end_thread(LiveThread& thread) override {
    if (account_ != nullptr && !thread.info->is_main) account_->has_had_threads = true;
    threads_.end(thread);
  }
  void end_process() override;

 private:
  void open();
  void apply(const LiveProcess::Statement& statement);
  void begin_program(const LiveProcess::Statement& statement);
  void end_program(const LiveProcess::Statement& statement);
  void read(int64_t now, bool reads_files);
  void inherit_command();
  Gap usual_gap();
  // Once the process has executed another program, its clock is no longer this one's.
  bool is_current() const {
    return account_ != nullptr && account_->main_thread->process == process_.info && !account_->next_program;
  }

  AccountBook& book_;
  AccountBook::Handle account_;
  ThreadAccounts threads_{context_, process_};
  CommandWatch command_{context_, process_};
  std::string next_command_;  // as far as its pieces have come
  int64_t own_at_start_ = 0;  // the process's clock when its threads' accounts began
  int64_t own_at_files_ = -1;
  int64_t next_clock_ = 0;
  int64_t next_files_ = 0;
  bool is_starting_ = false;  // the library has not said yet that it takes samples
  bool is_fork_ = false;
  int64_t earlier_threads_time_ = 0;  // of those that the process's earlier programs had beside the main one
};

void AccountSource::open() {
  account_ = book_.open(process_);
  const int64_t now = clock::now();
  if (account_->is_older_than_recording && account_->own == 0) {
    const auto stat = book_.can_read_proc() ? proc::stat(process_.pid()) : std::nullopt;
    account_->own = account_->certain_own = std::max<int64_t>(clock::process_cpu_time(process_.pid()), 0);
    account_->children = stat ? stat->children_time : 0;
    account_->last_read = account_->children_last_read = now;
    if (book_.can_read_proc()) threads_.leave_out_past(now);
  } else {
    is_starting_ = process_.has_channel;
    if (account_->has_had_threads && book_.can_read_proc())
      earlier_threads_time_ = time_of_ended_threads(process_.pid());
    threads_.begin_main_thread(account_->own - earlier_threads_time_, process_.info->start);
  }
  own_at_start_ = account_->own;
  account_->gap = usual_gap();
  next_clock_ = next_files_ = process_.info->start + kTimeToFirstReading;
  if (book_.can_read_proc() && !is_starting_) command_.read();
}

Gap AccountSource::usual_gap() {
  const bool is_sampled =
      process_.has_channel || (process_.is_sampled_outside && !process_.main_thread().refuses_stops);
  return is_starting_ ? Gap::kStartUp : is_sampled ? Gap::kBetweenSamples : Gap::kOutOfReach;
}

void AccountSource::drain() {
  command_.confirm();
  if (account_ == nullptr) open();
  if (account_->main_thread->process != process_.info) return process_.statements.clear();
  for (const LiveProcess::Statement& statement : std::exchange(process_.statements, {})) apply(statement);
  account_->has_had_threads |= process_.threads.size() > 1;
  if (!process_.is_leaving()) account_->next_program.reset();  // the exec has failed
}

void AccountSource::apply(const LiveProcess::Statement& statement) {
  switch (statement.kind) {
    case EventKind::kProgramStart:
      return begin_program(statement);
    case EventKind::kProgramEnd:
      return end_program(statement);
    case EventKind::kArguments:
      return command_.add_arguments(statement);
    case EventKind::kTitle:
      inherit_command();
      return command_.take_title(statement.text);
    case EventKind::kChildReaped:
      return book_.note_reaped(account_, statement.id, process_.believable(statement.value),
                               static_cast<int>(statement.size), statement.time);
    default:
      break;
  }
  if (!add_piece(next_command_, statement)) return;
  NextProgram program{process_.plausible(static_cast<int64_t>(statement.size), statement.time),
                      next_command_};
  if (statement.id != process_.own_pid) {
    if (statement.text.size() < buffer::kCommandPiece || next_command_.size() > buffer::kLongestCommand)
      book_.note_next_program(account_, statement.id, std::move(program), statement.time);
  } else if (account_->next_program) {
    account_->next_program->command = next_command_;
  }
}

void AccountSource::begin_program(const LiveProcess::Statement& statement) {
  book_.note_own_pid(process_);
  // A program that was found before it joined has seemed to be out of reach.
  Track& track = history_.current().track(process_.main_thread().info);
  for (std::vector<CpuUse>* uses : {&track.thread_cpu, &track.process_cpu}) {
    for (CpuUse& use : *uses) use.gap = use.gap == Gap::kOutOfReach ? Gap::kStartUp : use.gap;
  }
  account_->gap = Gap::kStartUp;
  book_.book(*account_, process_.believable(statement.value), statement.time);
  is_starting_ = false;
  account_->gap = usual_gap();
  threads_.begin_main_thread(account_->own - earlier_threads_time_, account_->last_read);
  own_at_start_ = account_->own - threads_.total();
  // The first process has reaped these before the recording, or to start the collector. Another has done the
  // latter if it inherited no invitation, as from a Go parent.
  const int64_t reaped = process_.believable(statement.size);
  if (!std::exchange(account_->has_stated_start, true) &&
      (book_.is_first(*account_) || reaped < kCostOfLaunch))
    account_->children = std::max(account_->children, reaped);
  is_fork_ = statement.id != 0;
  inherit_command();
}

void AccountSource::end_program(const LiveProcess::Statement& statement) {
  account_->next_program.reset();
  book_.book(*account_, process_.believable(statement.value), statement.time);
  book_.note_children(account_, process_.believable(statement.size), statement.time);
  if (static_cast<uint32_t>(statement.id) >= buffer::kNoExitCode) {
    account_->next_program = NextProgram{statement.time};
  } else {
    account_->gap = Gap::kExit;
    account_->has_stated_exit = true;
    process_.info->wait_status = W_EXITCODE(statement.id, 0);
  }
}

// The parent's command may not have come yet when the child's first statement does.
void AccountSource::inherit_command() {
  const auto parent = is_fork_ ? book_.find(account_->parent) : nullptr;
  if (parent != nullptr && parent->main_thread != nullptr) command_.inherit(*parent->main_thread->process);
}

void AccountSource::read(int64_t now, bool reads_files) {
  const int64_t cpu_time = clock::process_cpu_time(process_.pid());
  if (cpu_time < 0) return;
  const bool has_run = cpu_time > account_->certain_own;
  if (account_->gap != Gap::kExit) account_->gap = usual_gap();
  is_starting_ = false;
  book_.book(*account_, cpu_time, now);
  next_clock_ = now + (has_run ? kClockPeriod : kShortestFilesPeriod);
  if (!book_.can_read_proc()) return;
  if (!reads_files) return has_run ? threads_.read_unsampled(now) : void();
  next_files_ =
      now + std::max(kShortestFilesPeriod, kFilesPeriodForEachThread * std::ssize(process_.threads));
  if (std::exchange(own_at_files_, cpu_time) == cpu_time) return threads_.note_idle(now);
  threads_.read_all(now);
  book_.read_children(account_, now);
  inherit_command();
  command_.read();
}

void AccountSource::poll(int64_t now) {
  if (is_current() && now >= next_clock_) read(now, now >= next_files_);
}

void AccountSource::flush(int64_t now) {
  if (!is_current() || !context_.is_recording()) return;
  read(now, true);
  command_.confirm();
}

// What has run while the recording was stopped must lie apart from what follows.
void AccountSource::follow_state() {
  if (!is_current() || !context_.is_recording()) return;
  const int64_t now = clock::now();
  read(now, true);
  if (book_.can_read_proc()) threads_.leave_out_past(now);
}

void AccountSource::end_process() {
  // A program that has not joined may have taken over, and the book then watches the process itself.
  if (account_ == nullptr || account_->main_thread->process != process_.info) return;
  inherit_command();
  ProcessInfo& info = *process_.info;
  if (is_current() && !process_.has_channel) {
    // Whoever watches the process from outside may know each thread's time, though not what the exit took.
    for (auto& [tid, thread] : process_.threads) threads_.read_at_end(thread);
    account_->gap = usual_gap();
    book_.book(*account_, own_at_start_ + threads_.total(), info.end, /*is_estimate=*/true);
    if (!info.replaced && process_.main_thread().info->cpu_time != 0) account_->gap = Gap::kExit;
  }
  if (account_->next_program)
    info.end = std::clamp(account_->next_program->since, info.start, std::max(info.start, info.end));
  if (!info.replaced) book_.note_end(account_, clock::now());
}

}  // namespace

std::shared_ptr<Source> make_account_source(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                            AccountBook& book) {
  return std::make_shared<AccountSource>(context, std::move(process), book);
}

}  // namespace gyre::collector
