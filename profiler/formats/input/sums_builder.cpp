#include "profiler/formats/input/sums_builder.h"

#include <algorithm>

#include "json/limits.h"
#include "platform/error.h"
#include "platform/text.h"

namespace gyre {

SumsBuilder::SumsBuilder(Destination& destination, const std::string& name)
    : destination_(destination),
      profile_(destination.profile),
      file_(profile_.files.emplace_back()),
      first_thread_(profile_.threads.size()),
      first_stack_(profile_.stacks.size()) {
  file_.path = name;
  file_.interval = 0;
  file_.has_timeline = false;
}

uint32_t SumsBuilder::thread(const ThreadNames& names) {
  const auto [process, is_new_process] =
      processes_.try_emplace({names.process, names.pid}, profile_.processes.size());
  if (is_new_process)
    profile_.processes.push_back(
        {.name = names.process.empty() ? file_.product : names.process, .pid = names.pid});
  const auto [entry, is_new] =
      threads_.try_emplace({process->second, names.thread, names.tid}, profile_.threads.size());
  if (!is_new) return entry->second;
  if (threads_.size() > json::kMaxLabelledThreads)
    fail("{} has more threads than the limit of {}", file_.path, json::kMaxLabelledThreads);
  model::Thread& thread = profile_.threads.emplace_back();
  thread.file = profile_.files.size() - 1;
  thread.process = process->second;
  thread.name = names.thread.empty() && names.tid.empty() ? "[all threads]" : names.thread;
  thread.tid = names.tid;
  thread.is_main = names.tid == names.pid;
  thread.amounts.resize(file_.sample_types.size());
  return entry->second;
}

void SumsBuilder::extend(Path& path, uint32_t key, std::span<const uint32_t> frames) {
  path.depth += frames.size();
  if (path.depth > json::kMaxStackDepth)
    fail("{}: a stack is deeper than the limit of {} frames", file_.path, json::kMaxStackDepth);
  const auto [entry, is_new] = stacks_.try_emplace({path.stack, key}, path.stack);
  if (is_new) {
    if (profile_.stacks.size() - first_stack_ + frames.size() > json::kMaxCallTreeNodes)
      fail("{}: its call tree has more nodes than the limit of {}", file_.path, json::kMaxCallTreeNodes);
    for (const uint32_t frame : frames) entry->second = destination_.add_stack(entry->second, frame);
  }
  path.stack = entry->second;
}

void SumsBuilder::add(uint32_t thread, uint32_t type, model::Amount amount) {
  if (amount.value == 0) return;
  if (amount.stack == model::kNone) amount.stack = kNoStack;
  std::vector<model::Amount>& amounts = profile_.threads[thread].amounts[type];
  const auto [entry, is_new] = amounts_.try_emplace({thread, type, amount.stack}, amounts.size());
  model::Amount& sum = is_new ? amounts.emplace_back(model::Amount{amount.stack, 0}) : amounts[entry->second];
  sum.value += amount.value;
  sum.count += amount.count;
  sum.picks += amount.picks;
}

void SumsBuilder::finish() {
  for (size_t index = first_thread_; index < profile_.threads.size(); ++index) {
    model::Thread& thread = profile_.threads[index];
    for (size_t type = 0; type < thread.amounts.size(); ++type) {
      std::vector<model::Amount>& amounts = thread.amounts[type];
      std::erase_if(amounts, [](const model::Amount& amount) { return amount.value == 0; });
      file_.sample_types[type].is_difference |=
          std::ranges::any_of(amounts, [](const model::Amount& amount) { return amount.value < 0; });
      if (file_.sample_types[type].role != model::SampleType::kCpuTime) continue;
      model::Process& process = profile_.processes[thread.process];
      process.wall_ms = NAN;
      process.cpu_ms = process.cpu_ms.value_or(0);
      for (const model::Amount& amount : amounts) *process.cpu_ms += amount.value / 1e6;
    }
  }
  choose_default();
}

// Go's heap profile of a stretch of time has the change in what is in use, beside what was allocated.
void SumsBuilder::choose_default() {
  const std::vector<model::SampleType>& types = file_.sample_types;
  if (!types[file_.default_type].is_difference) return;
  const auto usable =
      std::find_if(types.rbegin(), types.rend(), [](const auto& type) { return !type.is_difference; });
  if (usable == types.rend()) return;
  file_.notes.push_back(
      fmt::format("The file's {} is a difference with negative values, which cannot be shown.",
                  printable(types[file_.default_type].name)));
  file_.default_type = types.rend() - usable - 1;
}

}  // namespace gyre
