#pragma once

#include "profiler/collector/sources/waits/descriptor_names.h"
#include "profiler/collector/sources/waits/futex_wait.h"

namespace gyre::collector {

// Finds out what blocked threads wait for. There is one for all the processes of a recording, since they can
// share locks and pipes.
class WaitSubjects {
 public:
  explicit WaitSubjects(SourceContext& context) : context_(context), descriptors_(context, names_) {}

  // Fills in the wait's subject and blocker.
  void describe(LiveProcess& process, const LiveThread& thread, SeenWait& wait);
  // Names the subjects of long waits once more. A child or a thread often takes its own name just after the
  // wait for it has begun.
  void poll(int64_t now);

 private:
  // A process's serial and an address in it, or a place in shared memory.
  using ObjectId = std::pair<uint64_t, SharedAddress>;
  struct Origin {
    std::vector<ModuleAddress> site;
    bool is_allocation_site = false;
  };
  struct Condition {
    uint64_t first_waiter = 0;  // a thread's serial
    bool is_of_pool = false;
  };

  void describe_futex(LiveProcess& process, const LiveThread& thread, const FutexWait& futex, SeenWait& wait);
  void describe_wait_of_runtime(const LiveProcess& process, const FutexWait& futex, SeenWait& wait);
  void name_lock(LiveProcess& process, const FutexWait& futex, SeenWait& wait);
  bool waits_for_work(const LiveProcess& process, const LiveThread& thread, uintptr_t condition,
                      const SeenWait& wait);
  void describe_call(const LiveProcess& process, const LiveThread& thread, SeenWait& wait);
  void describe_event_wait(const LiveThread& thread, SeenWait& wait);
  std::string name_child(const LiveProcess& process, const LiveThread& thread, const BlockedCall& call);

  SourceContext& context_;
  BoundedNames names_;
  int64_t names_since_ = 0;
  DescriptorNames descriptors_;
  FutexInspector futexes_;
  SearchBudget allocation_searches_;
  std::map<ObjectId, Origin> origins_;
  // Their names, by a process's serial and an address in it.
  absl::flat_hash_map<std::pair<uint64_t, uintptr_t>, std::string> script_locks_;
  absl::flat_hash_map<std::tuple<uint64_t, uintptr_t, size_t>, Condition> conditions_;
};

}  // namespace gyre::collector
