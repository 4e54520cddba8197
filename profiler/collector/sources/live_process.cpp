#include "profiler/collector/sources/live_process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

uint64_t next_serial() {
  static uint64_t serial = 0;
  return ++serial;
}

std::shared_ptr<ProcessInfo> describe(pid_t pid, const buffer::Hello& hello) {
  auto info = std::make_shared<ProcessInfo>();
  info->serial = next_serial();
  info->pid = pid;
  info->start = std::clamp<int64_t>(hello.time, 0, clock::now());
  return info;
}

// When the process began, which for one that was attached to is long before its hello.
int64_t birth_time(const ProcessInfo& process) {
  const auto age = proc::age(process.pid);
  return age ? clock::now() - *age : process.start - clock::kSecond;
}

}  // namespace

void LiveProcess::Unmap::operator()(char* memory) const { munmap(memory, size); }

std::unique_ptr<char, LiveProcess::Unmap> LiveProcess::map_channel(const std::vector<UniqueFd>& descriptors,
                                                                   size_t ring_bytes) {
  const size_t size = buffer::Channel::size_for(ring_bytes);
  const int memory = descriptors.empty() ? -1 : descriptors.front().get();
  // Unless it is sealed, the process could shrink it and kill this one with SIGBUS.
  const int seals = fcntl(memory, F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory, &status) != 0 ||
      static_cast<size_t>(status.st_size) != size) {
    fail("a process sent no sealed buffer of the agreed size");
  }
  void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (mapping == MAP_FAILED) fail_errno("cannot map a process's buffer");
  return {static_cast<char*>(mapping), Unmap{size}};
}

LiveProcess::LiveProcess(const Settings& settings, ModuleCache& cache, pid_t pid, const buffer::Hello& hello,
                         std::vector<UniqueFd> descriptors)
    : settings_(settings),
      clock_shift_(hello.clock_shift),
      memory_(map_channel(descriptors, settings.ring_bytes)),
      info(describe(pid, hello)),
      own_pid(static_cast<pid_t>(hello.own_pid)),
      channel(memory_.get(), settings.ring_bytes),
      ring_reader(channel.buffer().ring()),
      ledger_reader(channel.ledger().ring()),
      files(cache, pid, descriptors.size() > 1 ? std::move(descriptors[1]) : UniqueFd()) {}

pid_t LiveProcess::outer_id(pid_t own_tid) {
  if (own_pid == pid()) return own_tid;
  if (own_tid == own_pid) return pid();
  const std::vector<pid_t> all = proc::threads(pid());
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [&](pid_t tid) { return proc::own_id(pid(), tid) == own_tid; });
  return found == all.rend() ? own_tid : *found;
}

LiveThread& LiveProcess::thread(pid_t own_tid, int64_t time) {
  const auto [place, is_new] = threads.try_emplace(own_tid);
  LiveThread& thread = place->second;
  if (is_new) {
    thread.info = std::make_shared<ThreadInfo>(
        ThreadInfo{next_serial(), outer_id(own_tid), "", time, 0, own_tid == own_pid, info});
    rename(thread, info->name);
  }
  return thread;
}

void LiveProcess::rename(LiveThread& thread, std::string name) const {
  thread.is_wanted = settings_.wants_thread(name);
  if (thread.info->is_main) info->name = name;
  thread.info->name = std::move(name);
}

const PlacedModule* LiveProcess::module(uint16_t id) {
  if (id >= modules_.size() || modules_[id].module == nullptr) {
    LoadedModule loaded;
    std::string_view path;
    if (!channel.header().modules.find(id, loaded, path)) return nullptr;
    modules_.resize(std::max<size_t>(modules_.size(), id + 1));
    modules_[id] = files.place(loaded, std::string(path.substr(0, PATH_MAX)));
  }
  return &modules_[id];
}

const PlacedModule* LiveProcess::remote_module(uint16_t id) {
  remote_modules_.resize(std::max<size_t>(remote_modules_.size(), id + 1));
  if (remote_modules_[id].module == nullptr) {
    const RemoteUnwinder::Module& found = unwinder_->module(id);
    remote_modules_[id] = files.place(found.loaded, found.path);
  }
  return &remote_modules_[id];
}

RemoteUnwinder& LiveProcess::unwinder() {
  if (unwinder_ == nullptr) unwinder_ = std::make_unique<RemoteUnwinder>(pid());
  const uint32_t unloaded = channel.header().modules_unloaded;
  if (std::exchange(modules_unloaded_, unloaded) != unloaded) unwinder_->forget_modules();
  return *unwinder_;
}

GeneratedCode& LiveProcess::generated_code() {
  if (info->generated_code == nullptr)
    info->generated_code = std::make_shared<GeneratedCode>(pid(), own_pid, birth_time(*info), clock_shift_);
  return *info->generated_code;
}

void LiveProcess::prepare_ring(uint64_t words) {
  constexpr uint64_t kStep = (64 << 10) / sizeof(uint64_t);  // what one fault maps
  const auto ring = channel.buffer().ring().words();
  const uint64_t wanted = std::min(ring_reader.position(), ring.size()) + std::min(words, 16 * kStep);
  const uint64_t end = std::min((wanted / kStep + 1) * kStep, ring.size());
  if (wanted < kStep / 4 || end <= words_prepared_) return;  // a short process needs none
  madvise(&ring[words_prepared_], (end - words_prepared_) * sizeof(uint64_t), MADV_POPULATE_WRITE);
  words_prepared_ = end;
}

void LiveProcess::reply(uint64_t ticket, int error) const {
  std::atomic<uint32_t>& word = channel.header().replies[ticket % std::size(channel.header().replies)];
  word.store(static_cast<uint32_t>(ticket << 8 | error), std::memory_order_release);
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

}  // namespace gyre::collector
