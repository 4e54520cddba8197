#pragma once

#include <array>
#include <optional>

#include "platform/x86_64/call_stub.h"
#include "profiler/attach/remote_module.h"

namespace gyre::attach {

// What is needed of libgyre.so whenever a thread is borrowed.
struct LibraryPlaces {
  uint64_t transfer_code = 0;
  uint64_t sandbox_gate = 0;
};

// The program that a process is running, as far as loading a library into it needs.
class Target {
 public:
  // Empty while its loader has not got as far as libc. Throws an Error if it can never load the library.
  static std::optional<Target> inspect(pid_t pid);

  pid_t pid() const { return pid_; }
  // A thread that was alive, through which to read: the first may have ended.
  pid_t reader() const { return reader_; }
  const std::vector<proc::Mapping>& mappings() const { return mappings_; }
  const std::vector<RemoteModule>& modules() const { return modules_; }
  const RemoteModule& libc() const { return modules_[libc_]; }
  const RemoteModule& loader() const { return modules_[loader_]; }
  // Null if the process did not have libgyre.so when it was inspected.
  const RemoteModule* library() const { return library_ ? &modules_[*library_] : nullptr; }

  bool has_only_glibcs_allocator() const { return has_only_glibcs_allocator_; }
  uint64_t libc_function(std::string_view name) const;
  // The loader's recursive mutexes, in the order in which dlopen takes them. Empty if they are not found.
  const std::vector<uint64_t>& loader_locks() const { return loader_locks_; }
  // Whether some thread holds one of them just now.
  bool is_loader_busy() const;
  const cpu::CallStub& stub() const { return stub_; }
  // 0 without the library.
  uint64_t sandbox_gate() const { return sandbox_gate_; }
  void use_library(const LibraryPlaces& places);

  // False once the process has ended, or has run another program.
  bool is_current(pid_t tid) const;

 private:
  Target() = default;
  std::optional<size_t> module_with(uint64_t address) const;
  bool find_runtime(uint64_t entry, uint64_t interpreter);
  void read_modules();
  void check_libc() const;
  void find_loader_locks();
  void find_library();
  void place_stub(std::optional<size_t> executable);

  pid_t pid_ = 0;
  pid_t reader_ = 0;
  uint64_t random_address_ = 0;
  std::array<uint64_t, 2> random_bytes_{};  // which the kernel gives each new program
  std::vector<proc::Mapping> mappings_;
  std::vector<RemoteModule> modules_;
  size_t libc_ = 0;
  size_t loader_ = 0;
  std::optional<size_t> library_;
  bool has_only_glibcs_allocator_ = false;
  std::vector<uint64_t> loader_locks_;
  cpu::CallStub stub_;
  uint64_t sandbox_gate_ = 0;
};

}  // namespace gyre::attach
