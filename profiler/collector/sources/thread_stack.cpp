#include "profiler/collector/sources/thread_stack.h"

#include "profiler/buffer/label_stack.h"

namespace gyre::collector {

void read_labels(const LiveThread& thread, WalkedStack& stack) {
  static buffer::LabelStack labels;
  const auto read = [&](size_t size) {
    return proc::read_memory(thread.info->tid, thread.label_stack,
                             {reinterpret_cast<char*>(&labels), size}) == size;
  };
  stack.labels.clear();
  if (thread.label_stack == 0 || !read(buffer::LabelStack::kHeadBytes) || labels.size() == 0 ||
      !read(sizeof labels))
    return;
  for (uint32_t index = labels.size(); index-- > 0;) {
    const buffer::LabelStack::Label label = labels[index];
    stack.labels.push_back({label.anchor, std::string(label.name.substr(0, buffer::kMaxDynamicString)),
                            std::string(label.category.substr(0, buffer::kMaxDynamicString)), label.line});
  }
}

int take_blocked_stack(LiveProcess& process, LiveThread& thread, const BlockedCall& call,
                       WalkedStack& stack) {
  const auto arguments = std::span(call.arguments).first(call.number < 0 ? 0 : call.arguments.size());
  auto memory = stacks::StackMemory::of_thread(thread.info->tid);
  stack.end = stacks::walk(cpu::Registers::of_system_call(call.pc, call.sp, arguments), memory, process.code,
                           stack.frames);
  read_labels(thread, stack);
  const int error = memory.error();
  process.add_script_frames(thread, memory, stack, ProcessRuntimes::Moment::kSame);
  return error;
}

}  // namespace gyre::collector
