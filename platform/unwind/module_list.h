#pragma once

#include <link.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace gyre {

// Where the loader has put a module of this process.
struct ModulePlace {
  link_map* record = nullptr;  // the loader's, or null if there is no module
  uintptr_t start = 0;         // for a library, the address of its ELF header
};

// A copy of the loader's list of modules, in which a signal handler can look up an address. It stands in for
// _dl_find_object where glibc is older than 2.35, and works as that does.
//
// There are two tables. A writer fills the one that is not in use, and then makes it the current one. A
// reader never waits, and touches nothing but the tables, so no dlclose can make it fault. If the tables were
// switched during its search, it searches again.
//
// The loader announces no change, so the list is copied whenever a library starts or dlclose returns, under
// the loader's lock. A library that starts unseen is found by `catch_up`. Zeroed memory is a valid list.
class ModuleList {
 public:
  // Signal-safe. The first call copies the list, and must come before the process has a second thread, or
  // while this one is in the loader.
  ModulePlace find(uintptr_t address);

  // Whether the record that `find` has given still describes that module, and so may be read. glibc unloads
  // some modules of its own, such as those of iconv, without a call of dlclose.
  bool is_current(uintptr_t address) const;

  // Copies the list under the loader's lock, so a signal handler must not call it.
  void update();

  // Copies the list without that lock, if it has grown and no module is being loaded or unloaded. Returns
  // whether it did. Signal-safe.
  bool catch_up();

  // Call these around dlclose.
  void begin_unload();
  void end_unload();

 private:
  static constexpr size_t kMostModules = 4096;

  struct Row {
    bool is_current() const;

    uintptr_t start;
    uintptr_t end;
    link_map* record;
    // These two are copied from the record, to tell it from another that is later allocated in its place.
    uintptr_t bias;
    const void* dynamic_section;
  };
  struct Table {
    const Row* search(uintptr_t address) const;

    size_t count;
    Row last_loaded;
    Row rows[kMostModules];  // by address
  };
  class WriterLock;

  Row row_at(uintptr_t address) const;
  static Row describe(link_map& record, const Table& earlier);
  bool copy_list(bool is_stable);

  std::atomic<uint64_t> version_ = 0;  // its low bit picks the current table
  std::atomic<pid_t> writer_ = 0;
  std::atomic<int> unloads_ = 0;  // under way
  Table tables_[2] = {};
};

}  // namespace gyre
