#include "platform/process/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/unique_fd.h"

namespace gyre::proc {
namespace {

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string_view without_indent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

// The stat file from its third field on. The second is the thread's name, which may hold any character.
std::string stat_after_name(pid_t pid, pid_t tid) {
  const std::string stat = read(pid, tid, "stat").value_or("");
  const size_t name_end = stat.rfind(") ");
  return name_end == std::string::npos ? "" : stat.substr(name_end + 2);
}

// `place` counts from 1, as proc(5) does.
std::optional<uint64_t> stat_number(const std::string& after_name, int place) {
  size_t space = 0;
  for (int i = 3; i < place && space != std::string::npos; ++i) space = after_name.find(' ', space + 1);
  if (space == std::string::npos) return std::nullopt;
  return std::strtoull(&after_name[space], nullptr, 10);
}

// Takes a number and the separator after it. sscanf would add half to the cost of reading maps.
template <class Number>
bool take_number(std::string_view& text, Number& number, int base) {
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  text.remove_prefix(std::min<size_t>(rest - text.data() + 1, text.size()));
  return error == std::errc();
}

std::optional<Mapping> parse_mapping(std::string_view line) {
  constexpr size_t kPermissionsSize = 5;  // with the space
  Mapping mapping;
  if (!take_number(line, mapping.start, 16) || !take_number(line, mapping.end, 16) ||
      line.size() < kPermissionsSize)
    return std::nullopt;
  mapping.readable = line[0] == 'r';
  mapping.writable = line[1] == 'w';
  mapping.executable = line[2] == 'x';
  mapping.shared = line[3] == 's';
  line.remove_prefix(kPermissionsSize);
  unsigned major = 0;
  unsigned minor = 0;
  if (!take_number(line, mapping.offset, 16) || !take_number(line, major, 16) ||
      !take_number(line, minor, 16) || !take_number(line, mapping.inode, 10))
    return std::nullopt;
  mapping.device = makedev(major, minor);
  mapping.path = without_indent(line);
  // The kernel escapes line feeds, and nothing else.
  for (size_t at = 0; (at = mapping.path.find("\\012", at)) != std::string::npos;)
    mapping.path.replace(at, 4, 1, '\n');
  mapping.deleted = remove_deleted_mark(mapping.path);
  return mapping;
}

// Some containers' filters refuse process_vm_readv and process_vm_writev, and allow ptrace.
bool is_refused(ssize_t result) { return result < 0 && (errno == EPERM || errno == ENOSYS); }

// Copies through /proc/PID/mem, and sets errno as those two calls would. This ignores the pages' protection.
template <class Copy>
ssize_t copy_through_file(pid_t tid, int flags, Copy copy) {
  const UniqueFd file(open(fmt::format("/proc/{}/mem", tid).c_str(), flags | O_CLOEXEC));
  const ssize_t count = file ? copy(file.get()) : -1;
  errno = count > 0 ? 0 : count == 0 || errno == ENOENT || errno == ESRCH ? ESRCH : file ? EFAULT : EPERM;
  return count > 0 ? count : -1;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  char chunk[8192];
  for (;;) {
    const ssize_t count = ::read(file.get(), chunk, sizeof chunk);
    if (count < 0) return std::nullopt;
    if (count == 0) return text;
    text.append(chunk, count);
  }
}

std::optional<std::string> read(pid_t pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name));
}

std::optional<std::string> read(pid_t pid, pid_t tid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/task/{}/{}", pid, tid, name));
}

std::optional<std::string_view> field(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':')) {
      return without_indent(line.substr(key.size() + 1));
    }
  }
  return std::nullopt;
}

std::vector<uint64_t> numbers(std::string_view text) {
  std::vector<uint64_t> found;
  for (;;) {
    text = without_indent(text);
    const bool hex = text.starts_with("0x");
    const char* end = text.data() + text.size();
    uint64_t number = 0;
    const auto [rest, error] = std::from_chars(text.data() + (hex ? 2 : 0), end, number, hex ? 16 : 10);
    if (error != std::errc()) return found;
    found.push_back(number);
    text = {rest, end};
  }
}

uint64_t number_in(std::string_view text, std::string_view key) {
  const auto found = numbers(field(text, key).value_or(""));
  return found.empty() ? 0 : found[0];
}

uint64_t bits_in(std::string_view text, std::string_view key) {
  const std::string_view digits = field(text, key).value_or("");
  uint64_t bits = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  return bits;
}

std::optional<uint64_t> soft_limit(pid_t pid, std::string_view row) {
  const std::string limits = read(pid, "limits").value_or("");
  const size_t start = limits.find(row);
  const auto found = numbers(start == std::string::npos ? "" : limits.substr(start + row.size()));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

ThreadStat thread_stat(pid_t pid, pid_t tid) {
  constexpr int kFlags = 9, kPendingSignals = 31;
  // The kernel's PF_EXITING, PF_FORKNOEXEC and PF_SIGNALED.
  constexpr uint64_t kExiting = 0x4, kOnlyForked = 0x40, kSignaled = 0x400;
  const std::string stat = stat_after_name(pid, tid);
  const uint64_t flags = stat_number(stat, kFlags).value_or(kExiting | kOnlyForked);
  return {stat.empty() ? 'X' : stat[0],
          (flags & (kExiting | kSignaled)) != 0 ||
              (stat_number(stat, kPendingSignals).value_or(0) & signal_bit(SIGKILL)) != 0,
          (flags & kOnlyForked) == 0};
}

bool is_ending(pid_t pid) {
  return std::ranges::all_of(threads(pid), [&](pid_t tid) { return thread_stat(pid, tid).is_ending; });
}

SchedulerCounts parse_schedstat(std::string_view text) {
  SchedulerCounts counts;
  for (int64_t* count : {&counts.running, &counts.queued, &counts.slices}) {
    text = without_indent(text);
    text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), *count).ptr - text.data());
  }
  return counts;
}

std::optional<uint64_t> start_ticks(pid_t pid) {
  constexpr int kStartTime = 22;
  return stat_number(stat_after_name(pid, pid), kStartTime);
}

std::optional<int64_t> age(pid_t pid) {
  const auto ticks = start_ticks(pid);
  timespec now{};
  if (!ticks || clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return clock::from_timespec(now) - static_cast<int64_t>(*ticks) * (clock::kSecond / sysconf(_SC_CLK_TCK));
}

std::vector<pid_t> threads(pid_t pid) {
  std::vector<pid_t> found;
  DIR* directory = opendir(fmt::format("/proc/{}/task", pid).c_str());
  if (directory == nullptr) return found;
  while (const dirent* entry = readdir(directory)) {
    for (const uint64_t tid : numbers(entry->d_name)) found.push_back(static_cast<pid_t>(tid));
  }
  closedir(directory);
  return found;
}

size_t thread_count(pid_t pid) {
  struct stat folder {};
  return stat(fmt::format("/proc/{}/task", pid).c_str(), &folder) == 0 ? folder.st_nlink - 2 : 0;
}

std::vector<pid_t> children(pid_t pid, const std::vector<pid_t>& threads) {
  std::vector<pid_t> found;
  for (const pid_t tid : threads) {
    for (const uint64_t child : numbers(read(pid, tid, "children").value_or("")))
      found.push_back(static_cast<pid_t>(child));
  }
  return found;
}

std::optional<pid_t> own_id(pid_t pid, pid_t tid) {
  const auto status = read(pid, tid, "status");
  if (!status) return std::nullopt;
  const auto ids = numbers(field(*status, "NSpid").value_or(""));
  return ids.empty() ? tid : static_cast<pid_t>(ids.back());
}

bool remove_deleted_mark(std::string& path) {
  constexpr std::string_view kMark = " (deleted)";
  const bool is_marked = path.ends_with(kMark);
  if (is_marked) path.resize(path.size() - kMark.size());
  return is_marked;
}

std::vector<Mapping> mappings(pid_t pid) {
  std::string maps = read(pid, "maps").value_or("");
  if (maps.empty()) {
    for (const pid_t tid : threads(pid)) {
      maps = read(pid, tid, "maps").value_or("");
      if (!maps.empty()) break;
    }
  }
  std::vector<Mapping> found;
  for (std::string_view text = maps; !text.empty();) {
    if (auto mapping = parse_mapping(take_line(text))) found.push_back(std::move(*mapping));
  }
  return found;
}

const Mapping* find_mapping(const std::vector<Mapping>& mappings, uint64_t address) {
  const auto after = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return after != mappings.end() && after->contains(address) ? &*after : nullptr;
}

size_t read_memory(pid_t tid, uint64_t address, std::span<char> buffer) {
  size_t copied = 0;
  while (copied < buffer.size()) {  // one call copies under 2 GiB
    const iovec local{buffer.data() + copied, buffer.size() - copied};
    const iovec remote{reinterpret_cast<void*>(address + copied), local.iov_len};
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    if (is_refused(count)) {
      count = copy_through_file(tid, O_RDONLY, [&](int file) {
        return pread(file, local.iov_base, local.iov_len, static_cast<off_t>(address + copied));
      });
    }
    if (count <= 0) break;
    copied += count;
  }
  return copied;
}

bool write_memory(pid_t tid, uint64_t address, std::span<const char> bytes, bool may_be_protected) {
  const iovec local{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
  const ssize_t count = process_vm_writev(tid, &local, 1, &remote, 1, 0);
  if (!is_refused(count)) return count == std::ssize(bytes);
  const auto is_in_the_way = [&](const Mapping& mapping) {
    return !mapping.writable && mapping.start < address + bytes.size() && mapping.end > address;
  };
  if (may_be_protected && std::ranges::any_of(mappings(tid), is_in_the_way)) return false;
  return copy_through_file(tid, O_WRONLY, [&](int file) {
           return pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(address));
         }) == std::ssize(bytes);
}

}  // namespace gyre::proc
