#include "profiler/collector/history/segment.h"

namespace gyre::collector {
namespace {

constexpr size_t kMallocOverhead = 16;

size_t heap_bytes(const std::string& text) {
  return text.size() > std::string().capacity() ? text.size() + kMallocOverhead : 0;
}

}  // namespace

uint32_t Segment::intern_subject(const WaitSubject& subject) {
  const uint32_t count = subjects.size();
  const uint32_t index = subjects.intern(subject);
  if (index == count)
    owned_bytes_ += 2 * (heap_bytes(subject.name) +
                         (subject.origin.size() + subject.site.size()) * sizeof(ModuleAddress));
  return index;
}

Track& Segment::track(const std::shared_ptr<ThreadInfo>& thread) {
  const auto [place, is_new] = tracks.try_emplace(thread->serial);
  if (is_new) {
    place->second.thread = thread;
    owned_bytes_ += sizeof(Track) + sizeof(ThreadInfo) + sizeof(ProcessInfo) + 8 * kMallocOverhead;
  }
  return place->second;
}

void Segment::freeze(int64_t now) {
  end = now;
  strings.freeze();
  modules.freeze();
  subjects.freeze();
  holders.freeze();
  frames.freeze();
  stacks.freeze();
  const auto shrink = [&](auto& list) {
    owned_bytes_ -= (list.capacity() - list.size()) * sizeof list[0];
    list.shrink_to_fit();
  };
  shrink(fields);
  shrink(losses);
  for (auto& [serial, track] : tracks) {
    shrink(track.spans);
    shrink(track.absences);
    shrink(track.markers);
    shrink(track.holds);
    shrink(track.stalls);
    shrink(track.levels);
    shrink(track.thread_cpu);
    shrink(track.process_cpu);
  }
}

// The number can be an argument of the function that makes the call, as in syscall() and in all of glibc's
// cancellable calls from 2.41 on. It is then followed out through the callers until one passes a constant.
std::optional<std::string> system_call_at(const Segment& segment, uint32_t stack) {
  const symbols::CallSite* callee = nullptr;
  uint32_t callee_module = kNone;
  for (; stack != kNone; stack = segment.stacks[stack].first) {
    const Frame& frame = segment.frames[segment.stacks[stack].second];
    if (frame.kind == Frame::kLabel || frame.kind == Frame::kRuntimeFramesLost) continue;
    if (frame.kind != Frame::kNative) break;
    Module& module = *segment.modules[frame.owner];
    // A caller's address is the last byte of its call instruction.
    const symbols::CallSite* site = callee == nullptr
                                        ? module.call_before(frame.value, kSystemCallNumber)
                                        : module.call_before(frame.value + 1, callee->call.value);
    if (site == nullptr) break;
    // A function that ends in a tail call leaves no frame, and may have changed the arguments.
    const bool is_direct =
        callee == nullptr ? site->call.is_system_call
                          : (frame.owner == callee_module && site->call.target == callee->function_start) ||
                                (!callee->function.empty() && site->imported_callee == callee->function);
    if (!is_direct) break;
    const TracedValue value = site->call.value;
    if (value.kind == TracedValue::kConstant) return symbols::system_call_name(value.number);
    if (!value.is_argument()) break;
    callee = site;
    callee_module = frame.owner;
  }
  return std::nullopt;
}

}  // namespace gyre::collector
