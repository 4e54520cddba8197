#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>

#include "profiler/collector/accounts/account.h"
#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// The accounts of all the processes of a recording.
//
// A process's clock can be read only while it exists, so the end of its life is known from its parent. A
// parent that has the library states each child's total as it reaps it. Of any other, only the sum over its
// children is known. What that has beyond the children's accounts is shared among those that ended lately,
// and the rest goes to a stand-in for the children that nobody saw.
//
// News of parents and children comes by different ways and in any order. So it is queued, and settled a
// little later in order of time.
class AccountBook {
 public:
  using Handle = std::shared_ptr<Account>;

  AccountBook(SourceContext& context, bool can_read_proc);

  bool can_read_proc() const { return can_read_proc_; }
  // The recording is of this process's whole life, though the collector is younger.
  void count_from_birth(pid_t pid) { first_pid_ = pid; }
  bool is_first(const Account& account) const { return account.pid == first_pid_; }

  // The process's account, which is new unless it has run another program before.
  Handle open(LiveProcess& process);
  Handle find(pid_t pid) const;
  // A program may join after it has been found, and only then tells the pid that it has in its namespace.
  void note_own_pid(const LiveProcess& process);

  // The process's clock showed `cpu_time` at `time`. An estimate may be corrected later.
  void book(Account& account, int64_t cpu_time, int64_t time, bool is_estimate = false);
  // Reads the sum over the process's reaped children, and who its parent is by now.
  void read_children(const Handle& account, int64_t now);

  void note_children(const Handle& account, int64_t cpu_time, int64_t time);
  // Children are known by the pids that their parent sees.
  void note_next_program(const Handle& parent, pid_t child, NextProgram program, int64_t time);
  void note_reaped(const Handle& parent, pid_t child, int64_t total, int wait_status, int64_t time);
  void note_end(const Handle& account, int64_t now);
  void note_status(pid_t pid, int wait_status) const;

  // Call it when all the channels have been drained since `drained`.
  void poll(int64_t drained);
  // The same, and settles all that is queued, for a file.
  void flush(int64_t drained);

 private:
  Handle add_account(pid_t pid, pid_t parent, int64_t start);
  pid_t parent_of(const LiveProcess& process) const;
  bool is_older(pid_t pid, int64_t time) const;
  Handle child_of(const Account& parent, pid_t id, int64_t time) const;
  bool is_in_own_namespace(const Account& account) const;

  void settle(int64_t until);
  void settle_reaped(const Handle& parent, const Handle& child, int64_t total, int64_t time);
  void settle_children(const Handle& account, int64_t cpu_time, int64_t time);
  void close(const Handle& account);
  int64_t share_among(std::deque<Handle>& accounts, int64_t amount);
  int64_t claim(Account& account, int64_t amount);
  void sweep(int64_t now, int64_t patience);

  void add_own(Account& account, int64_t amount, int64_t time);
  const std::shared_ptr<ThreadInfo>& main_thread_of(Account& account);
  void append(const std::shared_ptr<ThreadInfo>& main_thread, const CpuUse& use);

  SourceContext& context_;
  const bool can_read_proc_;
  const int64_t start_;
  pid_t first_pid_ = 0;
  absl::flat_hash_map<pid_t, Handle> accounts_;
  absl::flat_hash_map<pid_t, pid_t> own_pids_, outer_pids_;  // of processes in other pid namespaces
  std::multimap<int64_t, std::function<void()>> queue_;
  int64_t last_poll_ = 0;
  int64_t next_sweep_ = 0;
  // The totals of ended processes whose parents nobody saw. They are part of some ancestor's sum.
  int64_t unclaimed_ = 0;
};

}  // namespace gyre::collector
