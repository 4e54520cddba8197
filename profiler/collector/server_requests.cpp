// The collector's answers: to the profiled processes, to the gyre command, and to scrapers.

#include <future>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/collector/block_list.h"
#include "profiler/collector/server.h"
#include "profiler/collector/sources/allocation_reader.h"
#include "profiler/collector/status.h"

namespace gyre::collector {

using buffer::EventKind;

void Server::handle(const Request& request) {
  const auto reply = [this, request] {
    buffer::ChannelHeader& header = request.channel->header();
    header.notice_size = std::exchange(undelivered_, "").copy(header.notice, sizeof header.notice);
    request.channel->reply(request.value, 0);
  };
  if (is_finishing_) {
    return request.kind == EventKind::kDump ? request.channel->reply(request.value, ESHUTDOWN)
                                            : schedule_.when_written(reply);
  }
  const bool asks_for_file = request.kind == EventKind::kExit || request.kind == EventKind::kLeave;
  if (asks_for_file && request.pid != first_pid_) return request.channel->reply(request.value, 0);
  switch (request.kind) {
    case EventKind::kStart:
      return schedule_.start(request.time);
    case EventKind::kReset:
      return schedule_.reset(request.time);
    case EventKind::kStop:
      schedule_.stop(request.time);
      return request.channel->reply(request.value, 0);
    case EventKind::kSignal:
      return handle_signal(request);
    case EventKind::kDump:
      return handle_dump(request);
    case EventKind::kExit:
      request.channel->process().info->end = request.channel->process().leaving_since = request.time;
      [[fallthrough]];
    case EventKind::kLeave:
      schedule_.write_so_far();
      file_is_current_ = request.kind == EventKind::kExit && alive_.size() == 1;
      return schedule_.when_written(reply);
    default:
      return;
  }
}

void Server::handle_signal(const Request& request) {
  // A signal to a process group reaches several of the processes, and means one thing.
  constexpr int64_t kSameSending = 50 * clock::kMillisecond;
  if (request.pid != last_signal_.pid && std::abs(request.time - last_signal_.time) < kSameSending) return;
  last_signal_ = {request.time, request.pid};
  const Trigger& awaited = schedule_.is_recording() ? settings_.stop : settings_.start;
  if (request.value != static_cast<uint64_t>(awaited.signal)) return;
  schedule_.is_recording() ? schedule_.stop(request.time) : schedule_.start(request.time);
}

void Server::handle_dump(const Request& request) {
  const auto reply = [request](const FileSchedule::Outcome& outcome) {
    request.channel->reply(request.value, outcome.error.empty() ? 0 : EIO);
  };
  try {
    schedule_.dump_for_process(request.pid, ProcessFile(request.pid, request.text), reply);
  } catch (const std::exception& error) {
    reply({error.what()});
  }
}

void Server::serve(const std::string& request, std::vector<UniqueFd> descriptors,
                   const Entrance::Client& client) {
  tree_.advance(clock::now());
  for (const Request& earlier : processes_.poll()) handle(earlier);
  const auto reply = promise_reply(client);
  const auto pass_on = [reply](const FileSchedule::Outcome& outcome) {
    outcome.error.empty() ? reply(control::kOk, outcome.path, outcome.memory.get())
                          : reply(control::kFailed, outcome.error, -1);
  };
  if (is_finishing_) return reply(control::kFailed, "the recording has ended", -1);
  if (request == "invitation") {
    reply(control::kOk, buffer::to_environment(invitation_).data(), -1);
  } else if (request == "status" || request == "status json") {
    reply(control::kOk, describe_status(settings_, processes_, schedule_, request != "status"), -1);
  } else if (request == "start") {
    const bool was_recording = schedule_.is_recording();
    schedule_.start(clock::now());
    reply(control::kOk, was_recording ? "it was recording already" : "recording", -1);
  } else if (request == "stop") {
    schedule_.is_recording() ? schedule_.stop(clock::now(), pass_on) : reply(control::kOk, "", -1);
  } else if (request.starts_with("dump ") && descriptors.size() == 1) {
    schedule_.dump(std::move(descriptors.front()), request.substr(request.find(' ') + 1), pass_on);
  } else if (request.starts_with("recent ") && descriptors.size() == 1) {
    const int64_t duration = parse_duration(request.substr(request.find(' ') + 1)).value_or(0);
    schedule_.dump(std::move(descriptors.front()), "the recent samples", pass_on, duration);
  } else if (request.starts_with("blocks ")) {
    pass_on(list_blocks(request.substr(request.find(' ') + 1)));
  } else if (request.starts_with("block stacks ")) {
    if (!listed_blocks_ || request != fmt::format("block stacks {}", listed_blocks_->stacks.serial))
      return reply(control::kFailed, "another snapshot has been taken meanwhile", -1);
    schedule_.in_background(
        [listed = std::exchange(listed_blocks_, nullptr)] {
          return FileSchedule::Outcome{"", "", write_block_stacks(*listed)};
        },
        pass_on);
  } else {
    reply(control::kFailed,
          fmt::format("the collector does not know the request '{}'", printable(request.substr(0, 64))), -1);
  }
}

FileSchedule::Outcome Server::list_blocks(const std::string& pid) try {
  for (const auto& [id, member] : processes_.all()) {
    AllocationReader* allocations = std::to_string(id) == pid ? member.find<AllocationReader>() : nullptr;
    if (allocations == nullptr) continue;
    listed_blocks_ = allocations->list_live_blocks();
    return {"", fmt::format("{:d}{}", allocations->has_every_block(), listed_blocks_->stacks.serial),
            write_blocks(*listed_blocks_)};
  }
  return {"the collector has no record of the process's allocations"};
} catch (const Error& error) {
  return {error.what()};
} catch (const std::bad_alloc&) {
  return {"the collector is out of memory"};
}

// On one of the listener's threads.
std::string Server::scrape(listen::ProfileKind kind, int64_t from, int64_t to) {
  auto taken =
      std::make_shared<std::packaged_task<std::pair<Snapshot, RecordingFacts>()>>([this, kind, from, to] {
        if (!schedule_.is_recording()) fail("nothing is being recorded; start it with `gyre start`");
        admit_callers();
        for (const Request& request : processes_.poll()) handle(request);
        const bool is_heap = kind == listen::ProfileKind::kHeap;
        return std::pair(schedule_.snapshot_of(is_heap ? to : from, to, is_heap), schedule_.facts());
      });
  auto result = taken->get_future();
  loop_.post([taken = std::move(taken)] { (*taken)(); });
  const auto [snapshot, facts] = result.get();
  return kind == listen::ProfileKind::kCpu ? cpu_scrape(snapshot, facts)
                                           : heap_scrape(snapshot, facts, processes_.allocation_totals());
}

}  // namespace gyre::collector
