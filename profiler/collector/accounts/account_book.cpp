// Which process is which, and what is learned of them. settlement.cpp has what follows from that.
#include "profiler/collector/accounts/account_book.h"

#include "platform/process/process_stat.h"
#include "profiler/collector/accounts/command_line.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;
using clock::kSecond;

// News of a process arrives within this time, unless the collector is held up.
constexpr int64_t kDelayOfNews = 100 * kMillisecond;
// The account of a process that is gone is kept for so long, for a parent that is slow to state its end.
constexpr int64_t kTimeToForget = 2 * kSecond;
// A program that has not joined after so long is taken to run without the library.
constexpr int64_t kTimeToJoin = 5 * kSecond, kTimeToJoinForFile = 250 * kMillisecond;
// The first process may have run other programs for long before the one that loads the library.
constexpr int64_t kLongestFirstStartUp = 5 * kSecond;

}  // namespace

AccountBook::AccountBook(SourceContext& context, bool can_read_proc)
    : context_(context), can_read_proc_(can_read_proc), start_(context.history.oldest_time()) {}

AccountBook::Handle AccountBook::find(pid_t pid) const {
  const auto found = accounts_.find(pid);
  return found == accounts_.end() ? nullptr : found->second;
}

AccountBook::Handle AccountBook::add_account(pid_t pid, pid_t parent, int64_t start) {
  const auto account = std::make_shared<Account>();
  account->pid = pid;
  account->parent = account->reaper = parent;
  account->start = account->last_alive = account->last_read = account->children_last_read = start;
  own_pids_.erase(pid);
  return accounts_[pid] = account;
}

bool AccountBook::is_older(pid_t pid, int64_t time) const {
  const auto age = can_read_proc_ ? proc::age(pid) : std::nullopt;
  return age && clock::now() - *age < time;
}

pid_t AccountBook::parent_of(const LiveProcess& process) const {
  if (process.info->parent > 0) return process.info->parent;
  // A hello from another pid namespace names the parent as the process sees it, and that is kept negated.
  if (const auto stat = can_read_proc_ ? proc::stat(process.pid()) : std::nullopt) return stat->parent;
  const auto outer = outer_pids_.find(static_cast<pid_t>(0U - process.info->parent));
  return outer == outer_pids_.end() ? 0 : outer->second;
}

void AccountBook::note_own_pid(const LiveProcess& process) {
  if (process.own_pid == process.pid()) return;
  own_pids_[process.pid()] = process.own_pid;
  outer_pids_[process.own_pid] = process.pid();
}

AccountBook::Handle AccountBook::open(LiveProcess& process) {
  ProcessInfo& info = *process.info;
  Handle account = find(info.pid);
  // A collector that was held up can hear of a process's end before it hears of its last program.
  if (account == nullptr || (account->end != 0 && info.start > account->end)) {
    account = add_account(info.pid, parent_of(process), info.start);
    const Handle parent = find(account->parent);
    if (is_first(*account)) {
      account->is_older_than_recording = is_older(info.pid, start_ - kLongestFirstStartUp);
    } else if (parent == nullptr || parent->is_older_than_recording) {
      account->is_older_than_recording = !can_read_proc_ || is_older(info.pid, start_);
    }
  }
  note_own_pid(process);
  if (account->main_thread != nullptr) {
    ProcessInfo& earlier = *account->main_thread->process;
    earlier.replaced = true;
    if (earlier.end == 0) earlier.end = account->main_thread->end = info.start;
    if (earlier.wait_status) info.wait_status = std::exchange(earlier.wait_status, std::nullopt);
  }
  if (const auto announced = std::exchange(account->next_program, std::nullopt);
      announced && !process.has_channel)
    offer_command(context_, info, announced->command);
  info.parent = account->parent;
  account->main_thread = process.main_thread().info;
  account->has_source = true;
  return account;
}

bool AccountBook::is_in_own_namespace(const Account& account) const {
  return own_pids_.contains(account.pid);
}

// Null if the child has no account.
AccountBook::Handle AccountBook::child_of(const Account& parent, pid_t id, int64_t time) const {
  if (is_in_own_namespace(parent)) {
    const auto outer = outer_pids_.find(id);
    const Handle child = outer == outer_pids_.end() ? nullptr : find(outer->second);
    return child != nullptr && child->reaper == parent.pid ? child : nullptr;
  }
  // The pid may have been another process's.
  const Handle child = find(id);
  return child != nullptr && (child->gone_since == 0 || child->gone_since + kTimeToForget / 2 > time)
             ? child
             : nullptr;
}

void AccountBook::read_children(const Handle& account, int64_t now) {
  const auto stat = can_read_proc_ ? proc::stat(account->pid) : std::nullopt;
  if (!stat) return;
  account->reaper = stat->parent;
  // A parent states a child's total just after the sum has grown by it, and the statement has to come first.
  if (stat->children_time > account->children)
    note_children(account, stat->children_time, now + (account->has_source ? kDelayOfNews / 2 : 0));
  if (stat->wait_status) note_status(account->pid, *stat->wait_status);
}

void AccountBook::note_children(const Handle& account, int64_t cpu_time, int64_t time) {
  if (!context_.settings.children || cpu_time <= 0) return;
  account->children_read = std::max(account->children_read, cpu_time);
  queue_.emplace(time, [=, this] { settle_children(account, cpu_time, time); });
}

void AccountBook::note_next_program(const Handle& parent, pid_t child, NextProgram program, int64_t time) {
  if (!context_.settings.children || child <= 0) return;
  queue_.emplace(time, [this, parent, child, program = std::move(program)] {
    Handle account = child_of(*parent, child, program.since);
    if (account == nullptr && is_in_own_namespace(*parent)) return;
    if (account == nullptr || (account->end != 0 && account->end < program.since))
      account = add_account(child, parent->pid, program.since);
    if (account->main_thread == nullptr) {
      account->next_program = program;
    } else {
      offer_command(context_, *account->main_thread->process, program.command);
    }
  });
}

void AccountBook::note_reaped(const Handle& parent, pid_t child, int64_t total, int wait_status,
                              int64_t time) {
  if (!context_.settings.children) return;
  queue_.emplace(time, [=, this] {
    if (const Handle account = child_of(*parent, child, time)) {
      settle_reaped(parent, account, total, time);
      main_thread_of(*account)->process->wait_status = wait_status;
    } else if (parent->is_older_than_recording && !is_in_own_namespace(*parent)) {
      parent->children += total;  // the child may have used it all before the recording
    } else if (!is_in_own_namespace(*parent)) {
      settle_children(parent, parent->children + total, time);
    }
  });
}

void AccountBook::note_end(const Handle& account, int64_t now) {
  account->has_source = false;
  account->end = now;
  // Until it is reaped, it can still be read.
  const int64_t cpu_time = clock::process_cpu_time(account->pid);
  if (cpu_time >= 0 && !account->next_program) book(*account, cpu_time, now);
  if (cpu_time >= 0) read_children(account, now);
  queue_.emplace(cpu_time >= 0 ? now : account->last_read, [=, this] {
    if (account->next_program) main_thread_of(*account);
    settle_children(account, account->children_read, now);
    if (cpu_time >= 0) book(*account, cpu_time, now);
    close(account);
  });
}

void AccountBook::note_status(pid_t pid, int wait_status) const {
  const Handle account = find(pid);
  if (account != nullptr && account->main_thread != nullptr)
    account->main_thread->process->wait_status = wait_status;
}

void AccountBook::poll(int64_t drained) {
  settle(std::min(std::exchange(last_poll_, drained), drained - kDelayOfNews));
  if (drained < next_sweep_) return;
  next_sweep_ = drained + kSecond / 2;
  sweep(drained, kTimeToJoin);
}

void AccountBook::flush(int64_t drained) {
  settle(drained);
  sweep(drained, kTimeToJoinForFile);
  settle(drained);
}

void AccountBook::settle(int64_t until) {
  while (!queue_.empty() && queue_.begin()->first <= until) queue_.extract(queue_.begin()).mapped()();
}

// Reads the processes whose programs have not joined, and forgets those that are long gone.
void AccountBook::sweep(int64_t now, int64_t patience) {
  for (const auto& [pid, account] : accounts_) {
    const auto& next = account->next_program;
    if (account->gone_since != 0 || (account->has_source && !next)) continue;
    const int64_t cpu_time = clock::process_cpu_time(pid);
    if (account->end != 0) {
      if (cpu_time < 0) account->gone_since = now;
    } else if (!account->has_source && (cpu_time < 0 || !is_older(pid, account->start + kSecond))) {
      // It has ended unnoticed, and its pid may be a stranger's by now.
      account->end = account->gone_since = now;
      queue_.emplace(now, [this, ended = account] {
        main_thread_of(*ended);
        close(ended);
      });
    } else if (!next || now - next->since > patience) {
      main_thread_of(*account);
      book(*account, cpu_time, now);
      read_children(account, now);
      if (account->main_thread->process->wait_status) note_end(account, now);
    }
  }
  absl::erase_if(accounts_, [&](const auto& entry) {
    const auto& [pid, account] = entry;
    if (account->gone_since == 0 || account->has_source || account->gone_since + kTimeToForget > last_poll_)
      return false;
    if (const auto own_pid = own_pids_.extract(pid)) {
      const auto outer = outer_pids_.find(own_pid.mapped());
      if (outer != outer_pids_.end() && outer->second == pid) outer_pids_.erase(outer);
    }
    return true;
  });
}

}  // namespace gyre::collector
