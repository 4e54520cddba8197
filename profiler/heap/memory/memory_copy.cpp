#include "profiler/heap/memory/memory_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "platform/error.h"
#include "platform/unique_fd.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::heap {
namespace {

// Larger shared mappings are a database's buffers, and larger private ones a sanitizer's shadow.
constexpr uint64_t kLargestShared = uint64_t{64} << 20;
constexpr uint64_t kLargestPrivate = uint64_t{1} << 40;
// Runs are cut to this size, so that several threads can share the copy.
constexpr uint64_t kLargestRun = uint64_t{8} << 20;
constexpr unsigned kMostCopiers = 8;

// Bits of an entry of /proc/PID/pagemap.
constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kSwapped = uint64_t{1} << 62;
constexpr uint64_t kOfFile = uint64_t{1} << 61;

uint64_t available_memory() {
  const uint64_t kilobytes = proc::number_in(proc::read_file("/proc/meminfo").value_or(""), "MemAvailable");
  return kilobytes == 0 ? UINT64_MAX : kilobytes << 10;
}

// A page that cannot be read, or has gone meanwhile, becomes zeros.
void copy_range(pid_t tid, AddressRange range, char* into) {
  for (uint64_t done = 0; done < range.size(); done += kPage) {
    done += proc::read_memory(tid, range.start + done, {into + done, range.size() - done});
    if (done < range.size()) std::memset(into + done, 0, kPage);
  }
}

}  // namespace

bool may_hold_pointers(const proc::Mapping& mapping, const proc::Mapping* next) {
  const std::string& path = mapping.path;
  const uint64_t size = mapping.end - mapping.start;
  if (!mapping.readable || path.starts_with("[v") || path.starts_with("/memfd:gyre")) return false;
  if (mapping.shared) return mapping.deleted && mapping.writable && size <= kLargestShared;
  if (path.starts_with("/dev/") && path != "/dev/zero" && !path.starts_with("/dev/shm/")) return false;
  if (is_anonymous(mapping) || mapping.writable) return size <= kLargestPrivate;
  // What the loader has relocated and then protected lies just before a module's variables.
  return !mapping.executable && next != nullptr && next->writable && next->inode == mapping.inode;
}

MemoryCopy::~MemoryCopy() {
  if (pool_ != nullptr) munmap(pool_, capacity_);
}

std::vector<MemoryCopy::Run> MemoryCopy::written_runs(pid_t tid, const std::vector<proc::Mapping>& mappings) {
  const UniqueFd pagemap(open(fmt::format("/proc/{}/pagemap", tid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!pagemap) fail_errno("cannot read /proc/{}/pagemap", tid);
  std::vector<Run> runs;
  const auto add_page = [&](uint64_t page) {
    if (runs.empty() || runs.back().range.end != page || runs.back().range.size() == kLargestRun) {
      runs.push_back({{page, page}});
    }
    runs.back().range.end += kPage;
  };
  std::vector<uint64_t> entries(1 << 15);
  for (const proc::Mapping& mapping : mappings) {
    if (!may_hold_pointers(mapping, &mapping == &mappings.back() ? nullptr : &mapping + 1)) continue;
    const uint64_t unwritten = mapping.shared ? 0 : kOfFile;
    for (uint64_t page = mapping.start; page < mapping.end;) {
      const size_t count = std::min(entries.size(), (mapping.end - page) / kPage);
      const ssize_t bytes = pread(pagemap.get(), entries.data(), count * kWord, page / kPage * kWord);
      if (bytes != static_cast<ssize_t>(count * kWord)) fail("process {} has ended", tid);
      for (size_t i = 0; i < count; ++i, page += kPage) {
        if ((entries[i] & (kPresent | kSwapped)) != 0 && (entries[i] & unwritten) == 0) add_page(page);
      }
    }
  }
  return runs;
}

void MemoryCopy::reserve(uint64_t bytes) {
  if (bytes <= capacity_) return;
  // Running out would have the kernel kill the largest process, which may be the one under study.
  if (const uint64_t available = available_memory(); bytes - capacity_ > available) {
    fail("a snapshot needs a copy of {} MiB, and this machine has {} MiB to spare", bytes >> 20,
         available >> 20);
  }
  void* pool = pool_ == nullptr
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                   : mremap(pool_, capacity_, bytes, MREMAP_MAYMOVE);
  if (pool == MAP_FAILED) fail_errno("cannot make room for a copy of {} MiB", bytes >> 20);
  pool_ = static_cast<char*>(pool);
  capacity_ = bytes;
  madvise(pool_, capacity_, MADV_HUGEPAGE);
  madvise(pool_, capacity_, MADV_DONTDUMP);
}

// The runs lie one after another in the pool.
void MemoryCopy::place_runs() {
  char* place = pool_;
  for (Run& run : runs_)
    run.words = reinterpret_cast<uint64_t*>(std::exchange(place, place + run.range.size()));
}

void MemoryCopy::load(int file, std::span<const Saved> saved) {
  uint64_t used = 0;
  std::vector<char> buffer(kLargestRun / 8);
  const auto keep_page = [&](uint64_t page, const char* bytes) {
    if (used == capacity_) reserve(used + kLargestRun + align_up(used / 8, kPage));
    std::memcpy(pool_ + std::exchange(used, used + kPage), bytes, kPage);
    if (runs_.empty() || runs_.back().range.end != page) runs_.push_back({{page, page}});
    runs_.back().range.end += kPage;
  };
  for (const auto& [range, offset, is_anonymous] : saved) {
    if (range.size() > kLargestPrivate) continue;
    for (uint64_t done = 0; done < range.size();) {
      // The kernel leaves holes in the file for the pages that were never touched.
      const off_t data = is_anonymous ? lseek(file, static_cast<off_t>(offset + done), SEEK_DATA) : -1;
      if (data >= 0) done = std::min((data - offset) / kPage * kPage, range.size());
      const std::span bytes(buffer.data(), std::min(buffer.size(), range.size() - done));
      if (!bytes.empty() && !symbols::read_at(file, offset + done, bytes))
        fail("the core file cannot be read");
      for (const char* page = bytes.data(); page < bytes.data() + bytes.size();
           page += kPage, done += kPage) {
        const bool is_zeros = page[0] == 0 && std::memcmp(page, page + 1, kPage - 1) == 0;
        if (!is_anonymous || !is_zeros) keep_page(range.start + done, page);
      }
    }
  }
  place_runs();
}

void MemoryCopy::prepare(pid_t tid, const std::vector<proc::Mapping>& mappings) {
  uint64_t bytes = kPage;
  for (const Run& run : written_runs(tid, mappings)) bytes += run.range.size();
  reserve(align_up(bytes + bytes / 32, kPage));
  for (uint64_t offset = 0; offset < capacity_; offset += kPage) pool_[offset] = 0;
}

void MemoryCopy::take(pid_t tid, const std::vector<proc::Mapping>& mappings) {
  recent_ = nullptr;
  runs_ = written_runs(tid, mappings);
  uint64_t used = 0;
  for (const Run& run : runs_) used += run.range.size();
  reserve(used);
  place_runs();

  std::atomic<size_t> next = 0;
  const auto copy_runs = [&] {
    for (size_t i = next++; i < runs_.size(); i = next++) {
      copy_range(tid, runs_[i].range, reinterpret_cast<char*>(runs_[i].words));
    }
  };
  const uint64_t copiers =
      std::min<uint64_t>({std::thread::hardware_concurrency(), kMostCopiers, used / kLargestRun});
  std::vector<std::jthread> others;
  for (uint64_t i = 1; i < copiers; ++i) others.emplace_back(copy_runs);
  copy_runs();
}

}  // namespace gyre::heap
