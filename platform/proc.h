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

// The value of the line "KEY: value" in a file such as status.
std::optional<std::string_view> field(std::string_view text, std::string_view key);

// The numbers in `text`, up to the first word that is not one. "0x" makes one hexadecimal.
std::vector<uint64_t> numbers(std::string_view text);

// The first number of such a line, or 0.
uint64_t number_in(std::string_view text, std::string_view key);
// The same for a set in hexadecimal, such as "SigBlk" or "CapEff".
uint64_t bits_in(std::string_view text, std::string_view key);

// A row of the file limits, such as "Max open files". Empty if there is no limit.
std::optional<uint64_t> soft_limit(pid_t pid, std::string_view row);

// Such as 'S'; 'X' if the thread has gone.
char thread_state(pid_t pid, pid_t tid);
inline bool has_ended(char state) { return state == 'Z' || state == 'X'; }
// Whether the thread has ended, is exiting, or has been killed. Its state shows only the first.
bool is_ending(pid_t pid, pid_t tid);

// In nanoseconds, up to a tick behind for a thread that is running. 0 if it has gone.
int64_t cpu_time(pid_t pid, pid_t tid);

// The nanoseconds since the process was forked, to a hundredth of a second.
std::optional<int64_t> age(pid_t pid);

std::vector<pid_t> threads(pid_t pid);

// The id by which a thread knows itself, which differs inside a pid namespace.
std::optional<pid_t> own_id(pid_t pid, pid_t tid);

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
// Whether all was written. Unless `may_be_protected`, the caller knows that the process may write there
// itself.
bool write_memory(pid_t tid, uint64_t address, std::span<const char> bytes, bool may_be_protected = false);

}  // namespace gyre::proc
