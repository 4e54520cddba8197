// How the AccountBook turns the kernel's figures into CPU time in the history.
#include <thread>

#include "profiler/collector/accounts/account_book.h"
#include "profiler/collector/accounts/command_line.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// Less than this is rounding, and no sign of an unseen child.
constexpr int64_t kLeastUnseen = kMillisecond / 4;
constexpr size_t kMostUnsettledChildren = 256;
// A limit on walks up the tree, which a process that lies about its parent could make a ring.
constexpr int kMostGenerations = 256;

std::shared_ptr<ThreadInfo> make_stand_in(pid_t pid, pid_t parent, const std::string& name, int64_t start) {
  const auto process = std::make_shared<ProcessInfo>();
  const auto thread = std::make_shared<ThreadInfo>();
  process->serial = next_serial();
  process->parent = parent;
  thread->serial = next_serial();
  thread->tid = process->pid = pid;
  thread->name = process->name = name;
  thread->start = process->start = start;
  thread->is_main = true;
  thread->process = process;
  return thread;
}

void end_by(ThreadInfo& main_thread, int64_t time) {
  for (int64_t* end : {&main_thread.end, &main_thread.process->end})
    *end = std::max(main_thread.start, *end == 0 ? time : std::min(*end, time));
}

// The total of an account has changed, and so have those of the closed accounts that it is part of.
void pass_on(const Account& account, int64_t amount) {
  auto next = account.closed_into.lock();
  for (int i = 0; next != nullptr && i < kMostGenerations; ++i, next = next->closed_into.lock())
    next->children += amount;
}

int64_t most_cpu_time_in(int64_t duration) {
  static const int64_t cpus = std::thread::hardware_concurrency();
  return duration * cpus;
}

// A process may have run from its last reading to its end. Freeing its memory costs a fraction of what
// filling it did.
int64_t room_of(const Account& account) {
  const int64_t unread =
      account.gap == Gap::kExit ? 0 : std::max<int64_t>(account.end - account.last_read, 0);
  return kMillisecond + account.own / 8 + most_cpu_time_in(unread);
}

}  // namespace

void AccountBook::append(const std::shared_ptr<ThreadInfo>& main_thread, const CpuUse& use) {
  // A process's clock includes the threads that are to be left out.
  if (!context_.settings.wants_every_thread()) return;
  Segment& segment = context_.history.current();
  segment.append(segment.track(main_thread).process_cpu, use);
}

// A program that has not joined gets a stand-in.
const std::shared_ptr<ThreadInfo>& AccountBook::main_thread_of(Account& account) {
  if (account.main_thread != nullptr && !account.next_program) return account.main_thread;
  const NextProgram program = std::exchange(account.next_program, {}).value_or(NextProgram{account.start});
  const auto stand_in = make_stand_in(account.pid, account.parent, name_in(program.command), program.since);
  offer_command(context_, *stand_in->process, program.command);
  if (account.main_thread != nullptr) {
    end_by(*account.main_thread, program.since);
    account.main_thread->process->replaced = true;
    stand_in->process->wait_status = std::exchange(account.main_thread->process->wait_status, std::nullopt);
  }
  if (account.end != 0) end_by(*stand_in, account.end);
  context_.history.current().track(stand_in);
  account.gap = Gap::kOutOfReach;
  account.has_source = false;
  return account.main_thread = stand_in;
}

void AccountBook::add_own(Account& account, int64_t amount, int64_t time) {
  const std::shared_ptr<ThreadInfo>& main_thread = main_thread_of(account);
  CpuUse use{.start = account.last_read, .end = time, .amount = amount, .gap = account.gap};
  // Start-up counts whole, even where it began before the recording did. An exit is over before it is
  // noticed.
  if (use.gap == Gap::kStartUp) use.start = time;
  if (use.gap == Gap::kExit) use.end = std::min(use.end, use.start + std::abs(amount));
  use.start = std::min(use.start, use.end);
  append(main_thread, use);
  account.last_read = std::max(account.last_read, use.end);
  account.own += amount;
  pass_on(account, amount);
}

void AccountBook::book(Account& account, int64_t cpu_time, int64_t time, bool is_estimate) {
  if (cpu_time < 0) return;
  // The time of an estimate may be when the end was noticed, which can be after the parent's end.
  if (is_estimate && cpu_time <= account.own) return;
  if (account.end == 0 && !is_estimate) account.last_alive = std::max(account.last_alive, time);
  if (!is_estimate) account.certain_own = std::max(account.certain_own, cpu_time);
  if (cpu_time > account.own) {
    add_own(account, cpu_time - account.own, time);
  } else if (account.gap != Gap::kExit) {
    account.last_read = std::max(account.last_read, time);
  }
}

// Fills the accounts' room evenly, and returns what is left of `amount`.
int64_t AccountBook::share_among(std::deque<Handle>& accounts, int64_t amount) {
  int64_t room = 0;
  for (const Handle& account : accounts) room += account->room;
  for (const Handle& account : std::exchange(accounts, {})) {
    if (account->room == 0) continue;
    const auto share = std::min(account->room, static_cast<int64_t>(__int128{amount} * account->room / room));
    room -= std::exchange(account->room, 0);
    amount -= share;
    if (share > 0) add_own(*account, share, account->end);
  }
  return amount;
}

void AccountBook::close(const Handle& account) {
  if (account->has_source || std::exchange(account->is_closed, true)) return;
  if (account->main_thread != nullptr) end_by(*account->main_thread, account->end);
  account->room = room_of(*account);

  const Handle parent = find(account->reaper);
  if (parent == nullptr) {
    if (!is_first(*account) && account->reaper > 1 && !is_older(account->reaper, start_))
      unclaimed_ += account->total();
    return;
  }
  const int64_t parents_end = parent->gap == Gap::kExit ? parent->last_read : parent->end;
  if (parent == account || (parents_end != 0 && parents_end < account->last_alive)) return;  // an orphan
  account->closed_into = parent;
  pass_on(*account, account->total());
  parent->unsettled_children.push_back(account);
  if (parent->unsettled_children.size() > kMostUnsettledChildren) parent->unsettled_children.pop_front();
}

void AccountBook::settle_reaped(const Handle& parent, const Handle& child, int64_t total, int64_t time) {
  // The last reading of its own children may still be in the queue, and is part of the total.
  settle_children(child, child->children_read, time);
  child->end = child->end == 0 ? time : std::min(child->end, time);
  if (child->gone_since == 0) child->gone_since = time;
  end_by(*main_thread_of(*child), time);
  child->is_closed = true;
  child->room = 0;
  if (child->closed_into.expired() && child != parent) {
    child->closed_into = parent;
    pass_on(*child, child->total());
  }
  std::erase(parent->unsettled_children, child);

  int64_t surplus = total - child->total();
  if (surplus > 0) {
    // Unless it stated its children's sum as it exited, the ends of their lives are in the surplus too.
    if (!child->has_stated_exit) {
      surplus -= claim(*child, surplus);
      child->room = room_of(*child);
      child->unsettled_children.push_back(child);
      surplus = share_among(child->unsettled_children, surplus);
    }
    if (surplus > 0) add_own(*child, surplus, time);
  } else if (const int64_t excess = std::min(-surplus, child->own - child->certain_own); excess > 0) {
    add_own(*child, -excess, time);
  }
  // What differs still is the time of children that it never reaped. An ancestor may reap them yet.
  const int64_t rest = total - child->total();
  unclaimed_ += std::max<int64_t>(-rest, 0);
  child->children += rest;
  pass_on(*child, rest);
  child->unsettled_children.clear();
}

// Takes the part of `amount` that may be the time of descendants that have been booked already.
int64_t AccountBook::claim(Account& account, int64_t amount) {
  const int64_t claimed = std::min(amount, unclaimed_);
  unclaimed_ -= claimed;
  account.children += claimed;
  pass_on(account, claimed);
  return claimed;
}

void AccountBook::settle_children(const Handle& account, int64_t cpu_time, int64_t time) {
  const int64_t since =
      std::exchange(account->children_last_read, std::max(account->children_last_read, time));
  if (cpu_time - account->children < kLeastUnseen) return;
  // A child may have been reaped before its end was noticed.
  for (const auto& [pid, child] : accounts_) {
    if (child->reaper != account->pid || child->is_closed || child->last_alive > time) continue;
    if (child->end == 0 && clock::process_cpu_time(pid) >= 0) continue;
    if (child->end == 0) child->end = time;
    child->has_source = false;
    close(child);
  }
  if (cpu_time <= account->children) return;
  claim(*account, cpu_time - account->children);
  const int64_t rest = share_among(account->unsettled_children, cpu_time - account->children);
  if (rest < kLeastUnseen) return;
  account->children += rest;
  pass_on(*account, rest);

  const int64_t end = std::min(time, clock::now());
  std::shared_ptr<ThreadInfo>& stand_in = account->unseen_children;
  if (stand_in == nullptr) stand_in = make_stand_in(0, account->pid, "[unseen children]", since);
  stand_in->end = stand_in->process->end = std::max(end, stand_in->start);
  // A child of an older process may have used its time before the recording.
  const int64_t most = account->is_older_than_recording ? most_cpu_time_in(end - account->start) : rest;
  append(
      stand_in,
      {.start = std::min(since, end), .end = end, .amount = std::min(rest, most), .gap = Gap::kOutOfReach});
}

}  // namespace gyre::collector
