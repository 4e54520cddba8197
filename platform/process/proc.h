#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What /proc tells of another process. A process may end at any moment, so nothing here throws:
// what cannot be read is empty, and `errno` says why.
namespace gyre::proc {

std::optional<std::string> read_file(const std::string& path);

// /proc/PID/NAME, and /proc/PID/task/TID/NAME.
std::optional<std::string> read(pid_t pid, std::string_view name);
std::optional<std::string> read(pid_t pid, pid_t tid, std::string_view name);
// The thread's status file, or an empty string if the thread has gone.
inline std::string status(pid_t pid, pid_t tid) { return read(pid, tid, "status").value_or(""); }

// The value of the line "KEY: value" in a file such as status.
std::optional<std::string_view> field(std::string_view text, std::string_view key);

// The numbers in `text`, up to the first word that is not one. "0x" makes one hexadecimal.
std::vector<uint64_t> numbers(std::string_view text);

// The first number on the line "KEY: ...", or 0.
uint64_t number_in(std::string_view text, std::string_view key);
// The hexadecimal bit set on such a line, as for "SigBlk" or "CapEff".
uint64_t bits_in(std::string_view text, std::string_view key);

// A row of the file limits, such as "Max open files". Empty if there is no limit.
std::optional<uint64_t> soft_limit(pid_t pid, std::string_view row);

// The state letter, such as 'S', in the text of a status file. 'X' if the text is empty.
inline char state_in(std::string_view status) { return field(status, "State").value_or("X").front(); }
inline bool has_ended(char state) { return state == 'Z' || state == 'X'; }

struct ThreadStat {
  char state;            // such as 'S'; 'X' if the thread has gone
  bool is_ending;        // it has ended, is exiting or has been killed; `state` shows only the first
  bool has_run_program;  // it has called exec since it was forked
};
ThreadStat thread_stat(pid_t pid, pid_t tid);

// Whether all its threads have ended or are ending. Its main thread may end long before the others.
bool is_ending(pid_t pid);

// The contents of /proc/PID/task/TID/schedstat. They do not change while the thread sleeps.
struct SchedulerCounts {
  int64_t running = 0;  // nanoseconds on a CPU; up to a tick behind while the thread runs
  int64_t queued = 0;   // nanoseconds in the run queue; a wait is added only when it ends
  int64_t slices = 0;   // how often it has been given a CPU

  bool operator==(const SchedulerCounts&) const = default;
};
// All zeros for empty text, which is also what a kernel that keeps no counts reports.
SchedulerCounts parse_schedstat(std::string_view text);
inline SchedulerCounts schedstat(pid_t pid, pid_t tid) {
  return parse_schedstat(read(pid, tid, "schedstat").value_or(""));
}

// The nanoseconds since the process was forked, to a hundredth of a second.
std::optional<int64_t> age(pid_t pid);

// When it was forked, in the kernel's units. With the pid, this names one process for ever.
std::optional<uint64_t> start_ticks(pid_t pid);

std::vector<pid_t> threads(pid_t pid);
// Much cheaper than the list.
size_t thread_count(pid_t pid);
// Those that the given threads of the process have forked, or have adopted as orphans.
std::vector<pid_t> children(pid_t pid, const std::vector<pid_t>& threads);

// The id by which a thread knows itself, which differs inside a pid namespace.
std::optional<pid_t> own_id(pid_t pid, pid_t tid);

// The kernel adds " (deleted)" to the path of a file that has been unlinked. Returns whether it was there.
bool remove_deleted_mark(std::string& path);

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  dev_t device = 0;
  ino_t inode = 0;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  bool deleted = false;
  std::string path;  // without " (deleted)"; or "[heap]", "[stack]", or empty

  bool contains(uint64_t address) const { return address >= start && address < end; }
};

// In order of address. Works after the main thread has exited.
std::vector<Mapping> mappings(pid_t pid);
const Mapping* find_mapping(const std::vector<Mapping>& mappings, uint64_t address);

// Copies from the memory of the process that `tid` belongs to. Returns the number of bytes copied,
// which stops short at the first page that cannot be read.
size_t read_memory(pid_t tid, uint64_t address, std::span<char> buffer);
// One value from there. What cannot be read of it is zero.
template <class T>
T read_value(pid_t tid, uint64_t address) {
  T value{};
  read_memory(tid, address, {reinterpret_cast<char*>(&value), sizeof value});
  return value;
}
// Gives 0 for a word that cannot be read.
struct WordReader {
  uint64_t word(uint64_t address) const { return read_value<uint64_t>(tid, address); }
  pid_t tid;
};
// Returns whether all was written. Pass `may_be_protected` unless the pages are known to be writable: the
// fallback through /proc/PID/mem ignores their protection, so it is then checked first.
bool write_memory(pid_t tid, uint64_t address, std::span<const char> bytes, bool may_be_protected = false);

}  // namespace gyre::proc
