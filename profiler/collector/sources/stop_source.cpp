#include "profiler/collector/sources/stop_source.h"

#include <fmt/format.h>
#include <spawn.h>

#include <cstring>

#include "platform/io/unix_socket.h"

namespace gyre::collector {
namespace {

using stopper::Report;

// What the socket is asked to hold. The kernel's default limit allows this much.
constexpr int kQueueBytes = 200 << 10;

}  // namespace

// The stopper inherits the collector's mask, which blocks every signal.
void StopperLink::start() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
  UniqueFd own(ends[0]);
  const UniqueFd theirs(ends[1]);
  setsockopt(theirs.get(), SOL_SOCKET, SO_SNDBUF, &kQueueBytes, sizeof kQueueBytes);
  const std::string interval = std::to_string(context_.settings.interval);
  const char* arguments[] = {"gyre", "stopper", interval.c_str(), nullptr};
  char* no_variables[] = {nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = theirs ? posix_spawn_file_actions_adddup2(&actions, theirs.get(), stopper::kDescriptor) : errno;
  if (error == 0)
    error = posix_spawn(nullptr, "/proc/self/exe", &actions, nullptr, const_cast<char**>(arguments),
                        no_variables);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) {
    socket_ = std::move(own);
  } else {
    context_.notes.add("stopper",
                       fmt::format("nothing is sampled from outside: perf is refused, and the process that "
                                   "would stop threads cannot be started: {}",
                                   std::strerror(error)));
  }
}

void StopperLink::watch(StopSource& source, LiveThread& thread, uint32_t stack_bytes) {
  const int64_t cpu_time = thread.scheduler_counts().value_or(proc::SchedulerCounts()).running;
  if (!std::exchange(was_started_, true)) start();
  watched_[thread.info->serial] = {&source, &thread};
  orders_.push_back({thread.info->serial, source.process().pid(), thread.info->tid, cpu_time, stack_bytes});
  send_orders();
}

void StopperLink::forget(const StopSource& source, const LiveThread& thread) {
  watched_.erase(thread.info->serial);
  orders_.push_back({thread.info->serial, source.process().pid(), thread.info->tid, 0, 0});
  send_orders();
}

void StopperLink::send_orders() {
  if (!socket_) orders_.clear();
  while (!orders_.empty() && send_message(socket_.get(), {reinterpret_cast<const char*>(&orders_.front()),
                                                          sizeof orders_.front()})) {
    orders_.pop_front();
  }
}

void StopperLink::exchange() {
  send_orders();
  size_t bytes = 0;
  while (socket_ && bytes < size_t{2} * kQueueBytes) {
    const std::optional<Message> message = receive_message(socket_.get());
    if (!message) break;
    Report report{};
    if (message->bytes.size() < sizeof report) {
      socket_.reset();
      return context_.notes.add("stopper",
                                "sampling from outside has ended: perf is refused, and the process that "
                                "stops threads has been killed, as by a sandbox that forbids ptrace");
    }
    bytes += message->bytes.size();
    std::memcpy(&report, message->bytes.data(), sizeof report);
    if (const auto found = watched_.find(report.serial); found != watched_.end()) {
      const auto [source, thread] = found->second;
      source->add(*thread, report, std::string_view(message->bytes).substr(sizeof report));
    }
  }
  if (bytes > 0) context_.pace.note_fill(static_cast<double>(bytes) / kQueueBytes, clock::now());
}

void StopSource::drain() {
  if (!watched_.empty()) link_.exchange();
}

void StopSource::poll(int64_t /*now*/) {
  if (!process_.has_sampled_outside || !perf_.is_refused()) return;
  const bool was_idle = watched_.empty();
  for (auto& [id, thread] : process_.threads) {
    if (!thread.is_sampled_outside || !thread.is_wanted || thread.info->end != 0 || process_.is_leaving() ||
        !context_.may_sample_outside) {
      end_thread(thread);
    } else if (std::exchange(watched_[&thread], stack_bytes_) != stack_bytes_) {
      link_.watch(*this, thread, stack_bytes_);
    }
  }
  // The process may have ended by the time that its first samples are read.
  if (was_idle && !watched_.empty()) process_.code.read_mappings();
}

void StopSource::end_thread(LiveThread& thread) {
  if (watched_.erase(&thread) != 0) link_.forget(*this, thread);
}

void StopSource::forget_all() {
  for (const auto& [thread, stack_bytes] : std::exchange(watched_, {})) link_.forget(*this, *thread);
}

void StopSource::add(LiveThread& thread, const Report& report, std::string_view extra) {
  thread.refuses_stops = report.kind == Report::kRefusal;
  if (thread.refuses_stops) {
    context_.count_as_unsampled(thread, clock::now());
    return context_.notes.add(
        "ptrace",
        fmt::format("{} is not sampled, since perf is refused and its threads cannot be stopped: {}",
                    process_.info->name, extra));
  }
  if (!thread.is_sampled_outside) return;
  context_.notes.add("stops", fmt::format("perf is refused here, so {} is sampled by stopping its running "
                                          "threads for a moment, at most 250 times a second",
                                          process_.info->name));
  thread.last_sampled = clock::now();
  process_.sampled_cpu_time += report.cpu_time;
  auto memory = stacks::StackMemory::of_copy(report.registers.sp(), extra, thread.info->tid);
  memory.set_chain(report.registers.fp(), std::span(report.chain).first(report.chain_size));
  process_.code.walk(report.registers, memory, stack_);
  process_.add_script_frames(thread, memory, stack_, ProcessRuntimes::Moment::kLater);
  if (stack_.end == stacks::WalkEnd::kCut && extra.size() == stack_bytes_)
    stack_bytes_ = stopper::kMostStackBytes;

  Segment& segment = history_.current();
  uint32_t stack = context_.stacks.intern(segment, process_, stack_);
  const bool is_call = report.kind == Report::kSystemCall;
  if (is_call) stack = segment.push(stack, {Frame::kSystemCall, 0, stack});
  segment.append(segment.track(thread.info).spans,
                 {report.time, report.cpu_time, stack, 0, is_call ? Span::kKernel : Span::kUser});
}

}  // namespace gyre::collector
