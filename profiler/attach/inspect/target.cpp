#include "profiler/attach/inspect/target.h"

#include <pthread.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/trace/traced_thread.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

pid_t live_thread(pid_t pid) {
  const auto status = proc::read(pid, "status");
  if (!status) fail("there is no process {}", pid);
  // Tgid reads 0 for a process that is being reaped.
  if (const auto group = static_cast<pid_t>(proc::number_in(*status, "Tgid")); group != pid && group != 0)
    fail("{} is a thread of process {}: give that id", pid, group);
  if (cpu::shows_shadow_stack(*status))
    fail("process {} has a shadow stack, which attaching would break: start it under `gyre record`", pid);
  for (const pid_t tid : proc::threads(pid)) {
    const auto [state, is_ending, has_run_program] = proc::thread_stat(pid, tid);
    if (state == 'T') fail("process {} is stopped: let it go on first, with `kill -CONT {}`", pid, pid);
    if (state == 't') fail_to_trace(pid, tid, EPERM);
    if (!is_ending) return tid;
  }
  fail("process {} has ended", pid);
}

uint64_t auxiliary_value(const std::string& vector, uint64_t type) {
  for (size_t at = 0; const auto entry = symbols::load<Elf64_auxv_t>(vector, at);
       at += sizeof(Elf64_auxv_t)) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

[[noreturn]] void refuse_program(pid_t pid, std::string_view what) {
  fail("process {} {}, so it cannot load libgyre.so, and can be sampled only from outside", pid, what);
}

}  // namespace

std::optional<Target> Target::inspect(pid_t pid) {
  Target target;
  target.pid_ = pid;
  const pid_t tid = target.reader_ = live_thread(pid);
  const auto vector = proc::read(pid, tid, "auxv");
  // An exiting thread has no memory, and gives the same error as a process that we may not trace. In that
  // case return nothing, so that the caller retries with another thread.
  if (const int error = errno;
      !vector && (error == EACCES || error == EPERM) && !proc::thread_stat(pid, tid).is_ending)
    fail_to_trace(pid, tid, error);
  target.mappings_ = proc::mappings(pid);
  if (!vector || target.mappings_.empty()) return std::nullopt;
  if (char byte = 0; proc::read_memory(tid, target.mappings_[0].start, {&byte, 1}) == 0 && errno == EPERM)
    fail_to_trace(pid, tid, EPERM);
  if (target.mappings_.back().end <= UINT32_MAX) refuse_program(pid, "is a 32-bit program");
  target.random_address_ = auxiliary_value(*vector, AT_RANDOM);
  target.random_bytes_ = read_value<decltype(random_bytes_)>(tid, target.random_address_);
  try {
    // If the process calls exec or ends during these reads, its modules seem to be missing. So trust the
    // result, or an error, only if it still runs the same program.
    if (target.find_runtime(auxiliary_value(*vector, AT_ENTRY), auxiliary_value(*vector, AT_BASE)) &&
        target.is_current(tid))
      return target;
  } catch (const Error&) {
    if (target.is_current(tid)) throw;
  }
  return std::nullopt;
}

bool Target::find_runtime(uint64_t entry, uint64_t interpreter) {
  read_modules();
  const auto executable = module_with(entry);
  // A program that was started as `ld.so PROGRAM` has the loader for its executable.
  const auto loader = interpreter != 0 ? module_with(interpreter) : executable;
  if (!loader) return false;
  loader_ = *loader;
  if (!modules_[loader_].find("_rtld_global"))
    refuse_program(pid_, interpreter == 0 ? "is linked statically" : "uses musl, or another libc than glibc");

  // dlmopen may have loaded further copies of libc. Those are mapped lower, so the highest is the program's
  // own.
  const auto libc = std::ranges::find_if(modules_.rbegin(), modules_.rend(), [](const auto& module) {
    return module.file_name().starts_with("libc") && module.find("gnu_get_libc_version");
  });
  if (libc == modules_.rend()) return false;
  libc_ = modules_.rend() - libc - 1;
  if (!libc->find("statx")) refuse_program(pid_, "has a glibc older than 2.28");
  has_split_libc_ = !libc->find("dlopen");
  find_thread_library();
  has_only_glibcs_allocator_ = std::ranges::none_of(modules_, [&](const RemoteModule& module) {
    return &module != &this->libc() && module.find("malloc");
  });
  if (thread_library().find("pthread_mutex_timedlock")) find_loader_locks();
  place_stub(executable);
  find_library();
  return true;
}

void Target::use_library(const LibraryPlaces& places) {
  if (places.transfer_code != 0) stub_.prefer_transfer_code(places.transfer_code);
  sandbox_gate_ = places.sandbox_gate;
}

void Target::read_modules() {
  for (auto first = mappings_.begin(); first != mappings_.end(); ++first) {
    if (first->offset != 0 || !first->readable || first->shared || !first->path.starts_with('/')) continue;
    // Skip an ELF file that the program has mapped only to read it: none of its mappings is executable.
    const auto next_file = std::find_if(first + 1, mappings_.end(), [&](const proc::Mapping& mapping) {
      return mapping.inode != 0 &&
             (mapping.inode != first->inode || mapping.start - first->start > UINT32_MAX ||
              (mapping.offset == 0 && !mapping.executable));
    });
    if (std::none_of(first, next_file, [](const proc::Mapping& mapping) { return mapping.executable; }))
      continue;
    if (!modules_.empty() && modules_.back().contains(first->start)) continue;
    if (auto module = RemoteModule::at(reader_, *first)) modules_.push_back(std::move(*module));
  }
}

std::optional<size_t> Target::module_with(uint64_t address) const {
  const auto found =
      std::ranges::find_if(modules_, [&](const auto& module) { return module.contains(address); });
  return found == modules_.end() ? std::nullopt : std::optional<size_t>(found - modules_.begin());
}

void Target::find_thread_library() {
  thread_library_ = libc_;
  for (size_t i = 0; i < modules_.size() && has_split_libc_; ++i) {
    if (modules_[i].file_name().starts_with("libpthread") && modules_[i].find("pthread_mutex_timedlock"))
      thread_library_ = i;
  }
}

// The loader's locks have no symbols. They are found as recursive mutexes in a row in _rtld_global: the locks
// for loading, for the list of modules, and since glibc 2.35 for thread-local storage.
void Target::find_loader_locks() {
  using Mutex = pthread_mutex_t;
  const Range data = loader().find("_rtld_global").value_or(Range());
  const auto bytes = read_array<char>(reader_, data.start, data.end - data.start);
  const auto is_recursive_mutex = [](const Mutex& mutex) {
    return mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
           static_cast<unsigned>(mutex.__data.__lock) <= 2 && mutex.__data.__list.__prev == nullptr &&
           mutex.__data.__list.__next == nullptr;
  };
  std::array<Mutex, 3> locks{};
  for (size_t offset = 0; offset + sizeof locks <= bytes.size(); offset += alignof(Mutex)) {
    std::memcpy(locks.data(), &bytes[offset], sizeof locks);
    if (!is_recursive_mutex(locks[0]) || !is_recursive_mutex(locks[1])) continue;
    const uint64_t first = data.start + offset;
    loader_locks_ = {first, first + sizeof(Mutex)};
    if (is_recursive_mutex(locks[2]))
      loader_locks_.insert(loader_locks_.begin() + 1, first + 2 * sizeof(Mutex));
    return;
  }
}

// Finds room for the call stub in the padding after a module's code. Modules that are never unloaded come
// first.
void Target::place_stub(std::optional<size_t> executable) {
  std::vector<size_t> choices = {loader_, libc_, executable.value_or(libc_)};
  for (size_t i = modules_.size(); i-- > 0;) choices.push_back(i);
  for (const size_t choice : choices) {
    const Range room = modules_[choice].room_after_code();
    if (room.end - room.start < cpu::CallStub::size()) continue;
    const uint64_t loader_owner =
        loader_locks_.empty() ? 0 : loader_locks_.front() + offsetof(pthread_mutex_t, __data.__owner);
    stub_ = cpu::CallStub(room.end - cpu::CallStub::size(), loader_owner);
    return;
  }
  fail("process {} has no room for the code that loads libgyre.so: start it with `gyre record`", pid_);
}

void Target::find_library() {
  const auto found = std::ranges::find_if(modules_, [](const RemoteModule& module) {
    return module.file_name().find("libgyre") != std::string_view::npos && module.find("gyre_get_api");
  });
  if (found == modules_.end()) return;
  library_ = found - modules_.begin();
  use_library({found->find(buffer::kTransferCode).value_or(Range()).start,
               found->find(buffer::kSandboxGate).value_or(Range()).start});
}

uint64_t Target::libc_function(std::string_view name) const {
  auto place = libc().find(name);
  if (!place) place = thread_library().find(name);
  if (!place) fail("cannot find {} in the libc of process {}", name, pid_);
  return place->start;
}

bool Target::is_loader_busy() const {
  return std::ranges::any_of(loader_locks_, [&](uint64_t lock) {
    return read_value<pthread_mutex_t>(reader_, lock).__data.__lock != 0;
  });
}

bool Target::is_current(pid_t tid) const {
  const auto bytes = read_value<decltype(random_bytes_)>(tid, random_address_);
  return bytes == random_bytes_ && bytes != decltype(bytes){};
}

}  // namespace gyre::attach
