#pragma once

#include <array>
#include <optional>

#include "platform/cpu/trace/call_stub.h"
#include "profiler/attach/inspect/remote_module.h"

namespace gyre::attach {

// The addresses in the target of two parts of libgyre.so that every stop of a thread uses.
struct LibraryPlaces {
  uint64_t transfer_code = 0;
  uint64_t sandbox_gate = 0;
};

// What an attach needs to know of the program that a process is running: its modules, libc, the dynamic
// loader and its locks, and where the call stub goes. All of it is read from the process's memory.
class Target {
 public:
  // Returns nothing if it is too early, because libc is not loaded yet. Throws an Error if the process can
  // never load libgyre.so.
  static std::optional<Target> inspect(pid_t pid);

  pid_t pid() const { return pid_; }
  // A live thread through which to read the process's memory. The main thread may have ended.
  pid_t reader() const { return reader_; }
  const std::vector<proc::Mapping>& mappings() const { return mappings_; }
  const std::vector<RemoteModule>& modules() const { return modules_; }
  const RemoteModule& libc() const { return modules_[libc_]; }
  // Whether glibc is older than 2.34, and so keeps the functions for threads and dlopen in other libraries.
  bool has_split_libc() const { return has_split_libc_; }
  // The module with glibc's functions for threads. It is libc itself, unless the process has a libpthread
  // that is more than an empty shell.
  const RemoteModule& thread_library() const { return modules_[thread_library_]; }
  bool is_in_libc(uint64_t address) const {
    return libc().contains(address) || thread_library().contains(address);
  }
  const RemoteModule& loader() const { return modules_[loader_]; }
  // Null if the process did not have libgyre.so when it was inspected.
  const RemoteModule* library() const { return library_ ? &modules_[*library_] : nullptr; }

  bool has_only_glibcs_allocator() const { return has_only_glibcs_allocator_; }
  uint64_t libc_function(std::string_view name) const;
  // The loader's recursive mutexes, in the order in which dlopen takes them. Empty if they are not found,
  // or if the process has no thread library, without which the loader does not lock them.
  const std::vector<uint64_t>& loader_locks() const { return loader_locks_; }
  // Whether any thread holds one of the loader's locks right now.
  bool is_loader_busy() const;
  const cpu::CallStub& stub() const { return stub_; }
  // The address of libgyre.so's buffer::SandboxGate, or 0 if the library is not loaded.
  uint64_t sandbox_gate() const { return sandbox_gate_; }
  void use_library(const LibraryPlaces& places);

  // Whether the process still runs the program that was inspected. False after it has ended or called exec.
  bool is_current(pid_t tid) const;

 private:
  Target() = default;
  std::optional<size_t> module_with(uint64_t address) const;
  bool find_runtime(uint64_t entry, uint64_t interpreter);
  void read_modules();
  void find_thread_library();
  void find_loader_locks();
  void find_library();
  void place_stub(std::optional<size_t> executable);

  pid_t pid_ = 0;
  pid_t reader_ = 0;
  uint64_t random_address_ = 0;
  std::array<uint64_t, 2> random_bytes_{};  // AT_RANDOM's bytes, which the kernel draws anew at each exec
  std::vector<proc::Mapping> mappings_;
  std::vector<RemoteModule> modules_;
  size_t libc_ = 0;
  size_t thread_library_ = 0;
  size_t loader_ = 0;
  std::optional<size_t> library_;
  bool has_split_libc_ = false;
  bool has_only_glibcs_allocator_ = false;
  std::vector<uint64_t> loader_locks_;
  cpu::CallStub stub_;
  uint64_t sandbox_gate_ = 0;
};

}  // namespace gyre::attach
