#include "profiler/collector/sources/ledger_events.h"

#include "profiler/collector/sources/census.h"

namespace gyre::collector {
namespace {

using buffer::EventKind;

void add_generated_code(LiveProcess& process, const buffer::Event& event, int64_t time) {
  const size_t split = std::min(event.text.find('\0'), event.text.size());
  symbols::JitFunction function;
  function.name = event.text.substr(0, split);
  function.tier = event.text.substr(std::min(split + 1, event.text.size()));
  process.generated_code().with_symbols([&](symbols::JitSymbols& symbols) {
    event.kind == EventKind::kJitAdd ? symbols.add(event.value, event.size, function, time)
                                     : symbols.retire(event.value, time);
  });
}

}  // namespace

bool apply_event(LiveProcess& process, const buffer::Event& event, int64_t time, History& history,
                 WaitSampler& waits) {
  const auto thread = [&]() -> LiveThread& { return process.thread(static_cast<pid_t>(event.tid), time); };
  switch (event.kind) {
    case EventKind::kThreadStart:
      thread().has_clock = true;
      thread().label_stack = event.value;
      thread().info->start = std::min(thread().info->start, time);
      thread().info->end = 0;
      // Its creator may have named it before it ran. A thread that was there before gyre sends no name.
      if (!thread().is_named && !event.text.empty()) process.rename(thread(), std::string(event.text));
      if (event.text.empty()) read_thread_name(process, thread());
      history.current().track(thread().info);
      break;
    case EventKind::kThreadEnd:
      thread().info->end = time;
      [[fallthrough]];
    case EventKind::kThreadName:
      thread().is_named = true;
      if (!event.text.empty()) process.rename(thread(), std::string(event.text));
      break;
    case EventKind::kJitAdd:
    case EventKind::kJitRetire:
      add_generated_code(process, event, time);
      break;
    case EventKind::kExec:
      if (static_cast<pid_t>(event.tid) != process.own_pid) break;
      process.is_leaving = event.value != 0;
      for (auto& [tid, other] : process.threads) {
        waits.flush(process, other, time);
        other.wait.is_blocked = false;
      }
      break;
    case EventKind::kDropPerf:
      thread().perf_is_barred = true;
      thread().perf_clock = nullptr;
      process.reply(event.value, 0);
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace gyre::collector
