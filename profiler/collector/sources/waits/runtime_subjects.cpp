// The part of WaitSubjects that deals with the locks and joins of a language's runtime.
#include <fmt/format.h>

#include "profiler/buffer/function_table.h"
#include "profiler/collector/sources/waits/wait_subjects.h"
#include "profiler/model/provenance.h"
#include "profiler/runtimes/languages.h"

namespace gyre::collector {
namespace {

constexpr size_t kMostScriptLocks = 4096;

// After the innermost frame of the user's own code, if there is any.
std::string name_of_script_lock(std::span<const ScriptFrame> frames) {
  if (frames.empty()) return "lock";
  const auto own = std::ranges::find_if(frames, [](const ScriptFrame& frame) {
    const runtimes::Language* language =
        runtimes::language_of(buffer::FunctionRow::language_of(frame.function));
    const runtimes::Function function = buffer::FunctionRow::unpack(frame.function);
    return language != nullptr && model::is_own_script(language->name, {function.name, {}, function.file});
  });
  const ScriptFrame& frame = own != frames.end() ? *own : frames.front();
  const runtimes::Function function = buffer::FunctionRow::unpack(frame.function);
  return fmt::format("lock first waited for in {} at {}:{}", function.name,
                     function.file.substr(function.file.rfind('/') + 1), frame.line);
}

}  // namespace

void WaitSubjects::describe_wait_of_runtime(const LiveProcess& process, const FutexWait& futex,
                                            SeenWait& wait) {
  wait.has_final_name = true;
  if (futex.kind == FutexWait::kGlobalLock) {
    wait.subject = {WaitKind::kGlobalLock, std::string(name_of(WaitKind::kGlobalLock))};
  } else if (futex.kind == FutexWait::kScriptJoin) {
    wait.subject = {WaitKind::kJoin, "a thread"};
    if (!futex.joined_thread.empty())
      wait.subject.name = names_.admit("thread " + futex.joined_thread, "a thread", "a thread");
  } else {
    if (script_locks_.size() > kMostScriptLocks) script_locks_.clear();
    const auto [known, is_new] = script_locks_.try_emplace({process.info->serial, futex.object});
    if (is_new) {
      const std::string name = name_of_script_lock(wait.stack.scripts);
      known->second = names_.admit(name, name, "lock");
    }
    wait.subject = {WaitKind::kLock, known->second};
  }
}

}  // namespace gyre::collector
