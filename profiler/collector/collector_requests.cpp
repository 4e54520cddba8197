// The collector's answers: to the profiled processes, to the gyre command, and to scrapers.

#include <future>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/collector/block_list.h"
#include "profiler/collector/collector.h"
#include "profiler/collector/sources/allocation_reader.h"
#include "profiler/collector/status.h"

namespace gyre::collector {

using buffer::EventKind;

void Collector::handle(const Request& request) {
  const auto reply = [this, request] {
    buffer::ChannelHeader& header = request.process->channel.header();
    header.notice_size = std::exchange(undelivered_, "").copy(header.notice, sizeof header.notice);
    request.process->reply(request.value, 0);
  };
  if (is_finishing_) {
    return request.kind == EventKind::kDump ? request.process->reply(request.value, ESHUTDOWN)
                                            : recording_.when_written(reply);
  }
  const bool asks_for_file = request.kind == EventKind::kExit || request.kind == EventKind::kLeave;
  if (asks_for_file && request.process->pid() != first_pid_) return request.process->reply(request.value, 0);
  switch (request.kind) {
    case EventKind::kStart:
      return recording_.start(request.time);
    case EventKind::kReset:
      return recording_.reset(request.time);
    case EventKind::kStop:
      recording_.stop(request.time);
      return request.process->reply(request.value, 0);
    case EventKind::kSignal:
      return handle_signal(request);
    case EventKind::kDump:
      return handle_dump(request);
    case EventKind::kExit:
      request.process->info->end = request.time;
      request.process->is_leaving = true;
      [[fallthrough]];
    case EventKind::kLeave:
      recording_.write_so_far();
      file_is_current_ = request.kind == EventKind::kExit && alive_.size() == 1;
      return recording_.when_written(reply);
    default:
      return;
  }
}

void Collector::handle_signal(const Request& request) {
  // A signal to a process group reaches several of the processes, and means one thing.
  constexpr int64_t kSameSending = 50 * clock::kMillisecond;
  if (request.process->pid() != last_signal_.pid && std::abs(request.time - last_signal_.time) < kSameSending)
    return;
  last_signal_ = {request.time, request.process->pid()};
  const Trigger& awaited = recording_.is_recording() ? settings_.stop : settings_.start;
  if (request.value != static_cast<uint64_t>(awaited.signal)) return;
  recording_.is_recording() ? recording_.stop(request.time) : recording_.start(request.time);
}

void Collector::handle_dump(const Request& request) {
  const auto reply = [request](const Recording::Outcome& outcome) {
    request.process->reply(request.value, outcome.error.empty() ? 0 : EIO);
  };
  try {
    recording_.dump_for_process(request.process->pid(), ProcessFile(request.process->pid(), request.text),
                                reply);
  } catch (const std::exception& error) {
    reply({error.what()});
  }
}

void Collector::serve(const std::string& request, std::vector<UniqueFd> descriptors,
                      const Entrance::Client& client) {
  for (const Request& earlier : recorder_.poll()) handle(earlier);
  const auto reply = promise_reply(client);
  const auto pass_on = [reply](const Recording::Outcome& outcome) {
    outcome.error.empty() ? reply(kOk, outcome.path, outcome.memory.get())
                          : reply(kFailed, outcome.error, -1);
  };
  if (is_finishing_) return reply(kFailed, "the recording has ended", -1);
  if (request == "invitation") {
    reply(kOk, buffer::to_environment(invitation_).data(), -1);
  } else if (request == "status" || request == "status json") {
    reply(kOk, describe_status(settings_, recorder_, recording_, request != "status"), -1);
  } else if (request == "start") {
    const bool was_recording = recording_.is_recording();
    recording_.start(clock::now());
    reply(kOk, was_recording ? "it was recording already" : "recording", -1);
  } else if (request == "stop") {
    recording_.is_recording() ? recording_.stop(clock::now(), pass_on) : reply(kOk, "", -1);
  } else if (request.starts_with("dump ") && descriptors.size() == 1) {
    recording_.dump(std::move(descriptors.front()), request.substr(request.find(' ') + 1), pass_on);
  } else if (request.starts_with("blocks ")) {
    pass_on(list_blocks(request.substr(request.find(' ') + 1)));
  } else if (request.starts_with("block stacks ")) {
    if (!listed_blocks_ || request != fmt::format("block stacks {}", listed_blocks_->stacks.serial))
      return reply(kFailed, "another snapshot has been taken meanwhile", -1);
    recording_.in_background(
        [listed = std::exchange(listed_blocks_, nullptr)] {
          return Recording::Outcome{"", "", write_block_stacks(*listed)};
        },
        pass_on);
  } else {
    reply(kFailed,
          fmt::format("the collector does not know the request '{}'", printable(request.substr(0, 64))), -1);
  }
}

Recording::Outcome Collector::list_blocks(const std::string& pid) try {
  for (const auto& [id, process] : recorder_.processes()) {
    if (std::to_string(id) != pid || !process->allocations) continue;
    listed_blocks_ = process->allocations->list_live_blocks(recorder_.decoder());
    return {"", fmt::format("{:d}{}", process->allocations->has_every_block(), listed_blocks_->stacks.serial),
            write_blocks(*listed_blocks_)};
  }
  return {"the collector has no record of the process's allocations"};
} catch (const Error& error) {
  return {error.what()};
}

// On one of the listener's threads.
std::string Collector::scrape(listen::ProfileKind kind, int64_t from, int64_t to) {
  auto taken =
      std::make_shared<std::packaged_task<std::pair<Snapshot, RecordingFacts>()>>([this, kind, from, to] {
        if (!recording_.is_recording()) fail("nothing is being recorded; start it with `gyre start`");
        for (const Request& request : recorder_.poll()) handle(request);
        const bool is_heap = kind == listen::ProfileKind::kHeap;
        return std::pair(recording_.snapshot_of(is_heap ? to : from, to, is_heap), recording_.facts());
      });
  auto result = taken->get_future();
  loop_.post([taken = std::move(taken)] { (*taken)(); });
  const auto [snapshot, facts] = result.get();
  return kind == listen::ProfileKind::kCpu ? cpu_scrape(snapshot, facts)
                                           : heap_scrape(snapshot, facts, recorder_.allocation_totals());
}

}  // namespace gyre::collector
